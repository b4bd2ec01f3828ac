package export_test

import (
	"context"
	"log"
	"os"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/local"
)

func ExampleWrite() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	const query = "SELECT toIPv6('192.0.2.1') AS router, toDateTime(1700000000) AS seen, [64496, 64497] AS asns"
	if _, err := export.Write(ctx, db, query, os.Stdout, export.JSONLines); err != nil {
		log.Print(err)
	}
	// Output: {"router":"192.0.2.1","seen":"2023-11-14T22:13:20Z","asns":[64496,64497]}
}
