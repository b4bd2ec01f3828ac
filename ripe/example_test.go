package ripe_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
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
	server := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{3356: {"4.0.0.0/9"}, 174: {"4.0.0.0/9", "38.0.0.0/8"}}})
	defer server.Close()

	client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL})
	check(err)
	query := client.ASNs(3356, 174).On(time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), ripe.Dawn)
	stats, err := query.Fetch(ctx, db, store.Destination{Table: "prefixes"})
	check(err)

	dictionary, err := ripe.NewDictionary(ctx, db, "prefixes", ripe.DictionaryOptions{})
	check(err)
	var origins []uint32
	check(db.Conn().QueryRow(ctx, "SELECT "+dictionary.Origins("'4.2.2.2'")).Scan(&origins))
	fmt.Println(stats.Written, "prefixes; 4.2.2.2 is in", origins)
	// Output: 3 prefixes; 4.2.2.2 is in [174 3356]
}
