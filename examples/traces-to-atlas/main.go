// Traces-to-atlas writes a table of replies as RIPE Atlas results, for ark-bin and ark-to-kafka.
package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/store"
)

func main() {
	options := traces.ExportOptions{PublicAddrs: map[netip.Addr]netip.Addr{}}
	program := cli.New("traces-to-atlas", "TABLE OUT_DIR",
		"Write the replies in TABLE, from any platform, to OUT_DIR/TABLE.json.gz as one Atlas result for each flow.\n"+
			"An existing file is replaced atomically.")
	program.StringVar(&options.Where, "where", "", "SQL `condition` for the replies to take, such as \"agent_name = 'ams-nl'\"")
	program.Func("public-address", "`SOURCE=PUBLIC`, such as 10.0.4.2=34.1.2.3, gives the public address of an agent whose rows have none; may be repeated", func(pair string) error {
		left, right, _ := strings.Cut(pair, "=")
		source, leftErr := netip.ParseAddr(strings.TrimSpace(left))
		public, rightErr := netip.ParseAddr(strings.TrimSpace(right))
		options.PublicAddrs[source.Unmap()] = public.Unmap()
		return cmp.Or(leftErr, rightErr)
	})
	program.BoolVar(&options.MergeMeasurements, "merge-measurements", false, "treat rows without a measurement_id as one measurement, even if they are known to come from several")
	database := program.ReadFlags()

	program.Main(func(ctx context.Context, args []string) error {
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := traces.Export(ctx, db, args[0], args[1], options)
			if err == nil {
				fmt.Printf("%d results written to %s\n", stats.Written, traces.ExportPath(args[0], args[1]))
			}
			return err
		})
	})
}
