package retina_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	check(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	check(err)
	defer func() { check(db.Close()) }()
	fies := retinatest.Generate(1, 300)
	server := retinatest.NewServer(
		retinatest.Script{retinatest.Send(fies[:100]...), retinatest.Cut()},
		retinatest.Script{retinatest.Send(fies[100:]...)},
	)
	defer server.Close()

	client, err := retina.NewClient(retina.Options{Endpoint: server.URL})
	check(err)
	stats, err := client.Fetch(ctx, db, store.Destination{Table: "fies"}, nil)
	check(err)
	fmt.Println(stats.Written, stats.Counts)
	// Output: 300 map[reconnects:1]
}
