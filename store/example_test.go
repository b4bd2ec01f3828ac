package store_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

type Router struct {
	Addr netip.Addr
	Name string
}

var routerCodec = store.NewCodec(
	schema.Table{
		Name: "routers", Engine: "MergeTree", OrderBy: []string{"address"},
		Columns: []schema.Column{{Name: "address", Type: "IPv6"}, {Name: "name", Type: "String"}},
	},
	store.Column("address", func(r *Router) *netip.Addr { return &r.Addr }),
	store.Column("name", func(r *Router) *string { return &r.Name }),
)

// A table of your own, written from a pipeline and read back.
func Example() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	routers := mpat.From(mpat.Items(Router{netip.MustParseAddr("192.0.2.1"), "core-1"}))
	for range 2 {
		_, err := routers.Run(ctx, routerCodec.Sink(db, store.Destination{Table: "routers", Policy: store.Fail}))
		fmt.Println(err)
	}
	fmt.Println(mpat.Collect(ctx, routerCodec.Source(db, "routers")))
	// Output:
	// <nil>
	// writing `routers`: it already has rows; choose the policy append, truncate or replace
	// [{192.0.2.1 core-1}] <nil>
}
