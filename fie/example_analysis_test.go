package fie_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/local"
)

func ExampleAnalysis() {
	ctx := context.Background()
	must(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	must(err)
	defer db.Close()

	must(db.Conn().Exec(ctx, schema.FIEs().DDL("fies")))
	must(db.Conn().Exec(ctx, `INSERT INTO fies (destination_address, near_reply_address, far_reply_address) VALUES
		('198.51.100.1', '192.0.2.1', '192.0.2.2'), ('198.51.100.2', '192.0.2.1', '192.0.2.2'), ('203.0.113.1', '192.0.2.1', '192.0.2.3')`))

	_, err = fie.RouteScores("fies", fie.AnalysisOptions{}).Run(ctx, db, store.Destination{Table: "scores"})
	must(err)
	_, err = export.Write(ctx, db, "SELECT * FROM scores", os.Stdout, export.Table)
	must(err)

	graph, _, err := fie.Paths(ctx, db, "fies", netip.MustParsePrefix("198.51.100.0/24"), fie.PathsOptions{})
	must(err)
	fmt.Println(graph.Links)
	// Output:
	// router_address  prefix_count  next_hop_count  next_hops
	// 192.0.2.1                  2               2  ["192.0.2.2","192.0.2.3"]
	// [{192.0.2.1 192.0.2.2 2}]
}

func ExampleRouteChanges() {
	ctx := context.Background()
	must(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	must(err)
	defer db.Close()

	must(db.Conn().Exec(ctx, schema.FIEs().DDL("fies")))
	must(db.Conn().Exec(ctx, `INSERT INTO fies (measurement_id, far_received_timestamp, destination_address, near_reply_address, far_reply_address) VALUES
		('monday', 1780300800, '198.51.100.1', '192.0.2.1', '192.0.2.2'),
		('tuesday', 1780387200, '198.51.100.1', '192.0.2.1', '192.0.2.3'),
		('wednesday', 1780473600, '198.51.100.1', '192.0.2.1', '192.0.2.2')`))

	_, err = fie.RouteChanges("fies", 0, fie.AnalysisOptions{PoolAgents: true}).Run(ctx, db, store.Destination{Table: "changes"})
	must(err)
	_, err = export.Write(ctx, db, "SELECT new_measurement_id, old_next_hops, new_next_hops, seen_before FROM changes ORDER BY new_first_seen",
		os.Stdout, export.CSV)
	must(err)
	// Output:
	// new_measurement_id,old_next_hops,new_next_hops,seen_before
	// tuesday,"[""192.0.2.2""]","[""192.0.2.3""]",false
	// wednesday,"[""192.0.2.3""]","[""192.0.2.2""]",true
}

func ExampleASPaths() {
	ctx := context.Background()
	must(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	must(err)
	defer db.Close()

	for _, statement := range []string{
		schema.Traces().DDL("traces"), schema.RIPEPrefixes().DDL("routes"), schema.Exchanges().DDL("exchanges"),
		`INSERT INTO traces (probe_protocol, probe_dst_addr, probe_ttl, reply_src_addr) VALUES
			(1, '4.0.0.9', 1, '193.51.0.1'), (1, '4.0.0.9', 2, '80.81.192.1'), (1, '4.0.0.9', 3, '4.0.0.1')`,
		"INSERT INTO routes (asn, network, prefix_len, query_time) VALUES (2200, '193.51.0.0', 16, 1780300800), (3356, '4.0.0.0', 9, 1780300800)",
		"INSERT INTO exchanges (name, network, prefix_len, query_time) VALUES ('DE-CIX Frankfurt', '80.81.192.0', 21, 1780300800)",
	} {
		must(db.Conn().Exec(ctx, statement))
	}

	_, err = fie.ASPaths(ctx, db, "traces", store.Destination{Table: "paths"}, fie.ASPathOptions{Prefixes: "routes", Exchanges: "exchanges"})
	must(err)
	_, err = fie.ASLinks(ctx, db, "paths", store.Destination{Table: "as_links"}, fie.ASLinkOptions{})
	must(err)
	_, err = export.Write(ctx, db, "SELECT near_asn, far_asn, exchanges[1] AS exchange FROM as_links", os.Stdout, export.CSV)
	must(err)
	// Output:
	// near_asn,far_asn,exchange
	// 2200,3356,DE-CIX Frankfurt
}
