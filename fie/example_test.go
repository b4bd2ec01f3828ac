package fie_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func Example() {
	ctx := context.Background()
	must(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	must(err)
	defer db.Close()

	// One flow, in which TTL 3 did not reply. Real rows come from package iris.
	must(db.Conn().Exec(ctx, schema.ResultsLite().DDL("results")))
	must(db.Conn().Exec(ctx, `INSERT INTO results (probe_protocol, probe_dst_addr, probe_ttl, reply_src_addr, rtt) VALUES
		(1, '203.0.113.9', 1, '192.0.2.1', 12), (1, '203.0.113.9', 2, '192.0.2.2', 34), (1, '203.0.113.9', 4, '192.0.2.4', 56)`))

	_, err = fie.Compute(ctx, db, "results", store.Destination{Table: "fies"}, fie.Options{})
	must(err)
	fies, err := mpat.Collect(ctx, fie.Codec.Source(db, "fies"))
	must(err)
	for _, f := range fies {
		fmt.Println(f.Near.Addr, "forwards to", f.Far.Addr, "for", f.Destination, "in", f.Far.RTT)
	}
	// Output: 192.0.2.1 forwards to 192.0.2.2 for 203.0.113.9 in 3.4ms
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
