package fie_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

// An analysis of your own: each router's mean round-trip time on each day.
func ExampleNewAnalysis() {
	ctx := context.Background()
	must(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	must(err)
	defer db.Close()

	must(db.Conn().Exec(ctx, schema.FIEs().DDL("fies")))
	must(db.Conn().Exec(ctx, `INSERT INTO fies (far_received_timestamp, destination_address, near_reply_address, far_reply_address, near_rtt_us) VALUES
		(1780300800, '9.9.9.9', '4.69.0.1', '4.69.0.2', 1000), (1780300801, '8.8.8.8', '4.69.0.1', '4.69.0.3', 2000),
		(1780387200, '9.9.9.9', '4.69.0.1', '4.69.0.2', 7000), (1780387200, '9.9.9.9', '10.0.0.1', '4.69.0.1', 100)`))

	analysis := fie.NewAnalysis(fie.Definition{
		Inputs: []string{"fies"},
		Layout: schema.Table{
			Name:    "router days",
			Columns: []schema.Column{{Name: "router", Type: "IPv6"}, {Name: "day", Type: "Date"}, {Name: "millis", Type: "Float64"}},
			OrderBy: []string{"router", "day"}, PartitionBy: "toYYYYMM(day)",
		},
		Key: "near",
		Query: func(in []fie.Input) string {
			return "SELECT near AS router, date AS day, avg(near_rtt_us) / 1000 AS millis FROM " +
				in[0].FIEs("near", "date", "near_rtt_us") + " GROUP BY near, date"
		},
	}, fie.AnalysisOptions{Filter: fie.NoPrivate})
	_, err = analysis.Run(ctx, db, store.Destination{Table: "days"})
	must(err)

	type routerDay struct {
		Router netip.Addr
		Day    time.Time
		Millis float64
	}
	days, err := mpat.Collect(ctx, store.Query[routerDay](db, "SELECT * FROM days ORDER BY day", nil))
	must(err)
	for _, d := range days {
		fmt.Println(d.Router, d.Day.Format(time.DateOnly), d.Millis)
	}
	// Output:
	// 4.69.0.1 2026-06-01 1.5
	// 4.69.0.1 2026-06-02 7
}
