// Custom-analysis is an analysis to copy and edit. It finds each router's next hops and mean
// round-trip time on each day.
package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

func routerDays(fies string, options fie.AnalysisOptions) fie.Analysis {
	return fie.NewAnalysis(fie.Definition{
		Inputs: []string{fies},
		Layout: schema.Table{
			Name: "router days",
			Columns: []schema.Column{
				{Name: "router", Type: "IPv6"},
				{Name: "day", Type: "Date"},
				{Name: "next_hops", Type: "Array(IPv6)"},
				{Name: "mean_rtt_ms", Type: "Float64"},
			},
			OrderBy:     []string{"router", "day"},
			PartitionBy: "toYYYYMM(day)",
		},
		Key: "near", // the query groups by near, so no group is split between two chunks
		Query: func(in []fie.Input) string {
			return `SELECT near AS router, date AS day, arraySort(groupUniqArray(far)) AS next_hops, avg(near_rtt_us) / 1000 AS mean_rtt_ms
FROM ` + in[0].FIEs("near", "far", "date", "near_rtt_us") + `
GROUP BY near, date`
		},
	}, options)
}

type routerDay struct {
	Router    netip.Addr
	Day       time.Time
	NextHops  []netip.Addr
	MeanRTTMs float64
}

func main() {
	program := cli.New("custom-analysis", "FIES DEST", "Write each router's next hops and mean round-trip time on each day to the table DEST, and print the slowest.")
	analyzer := program.AnalysisFlags()

	program.Main(func(ctx context.Context, args []string) error {
		return analyzer.Use(ctx, func(db *store.Store) error {
			if err := analyzer.Run(ctx, db, routerDays(args[0], analyzer.Options), args[1], "router days"); err != nil || analyzer.PrintSQL {
				return err
			}
			slowest, err := mpat.Collect(ctx, store.Query[routerDay](db,
				"SELECT * FROM {answer:Identifier} ORDER BY mean_rtt_ms DESC, router, day LIMIT 3", store.Params{"answer": args[1]}))
			for _, r := range slowest {
				fmt.Printf("%v on %s: %.1f ms, next hops %v\n", r.Router, r.Day.Format(time.DateOnly), r.MeanRTTMs, r.NextHops)
			}
			return err
		})
	})
}
