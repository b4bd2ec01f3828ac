package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func Example() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	db, err := local.Open(ctx, local.Temporary, store.Options{}) // or a directory to keep
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	var sum uint64
	err = db.Conn().QueryRow(ctx, "SELECT sum(number) FROM numbers(10)").Scan(&sum)
	fmt.Println(sum, err)
	// Output: 45 <nil>
}
