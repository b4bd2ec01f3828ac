// Compute-fies derives forwarding info elements from a table of replies.
package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

func main() {
	var options fie.Options
	program := cli.New("compute-fies", "INPUT OUTPUT", "Derive FIEs from the replies in the table INPUT into the table OUTPUT.")
	program.TextVar(&options.Cardinality, "cardinality", fie.OneToOne, "`policy` for how many addresses the near and far hops may have: one_to_one, many_to_one, one_to_many or all")
	program.TextVar(&options.Nullity, "nullity", fie.BothSome, "`policy` for whether the far hop must have replied: both_some, far_none or any")
	program.IntVar(&options.ChunkPrefixes, "chunk-size", fie.DefaultChunkPrefixes, "maximum number of destination prefixes in a chunk")
	program.IntVar(&options.Workers, "workers", 0, "number of chunks to compute at once; default the server's cores, up to 6")
	resolution := program.Float64("rtt-resolution", 0.1, "the unit of the column rtt, in milliseconds")
	program.BoolVar(&options.MergeMeasurements, "merge-measurements", false, "treat rows without a measurement_id as one measurement, even if they are known to come from several")
	printSQL := program.Bool("print-sql", false, "print the query and write nothing")
	database := program.DeriveFlags(store.Append)

	program.Main(func(ctx context.Context, args []string) error {
		options.RTTResolution = time.Duration(math.Round(*resolution * float64(time.Millisecond)))
		if options.ChunkPrefixes <= 0 || options.RTTResolution <= 0 {
			return cli.Usagef("--chunk-size and --rtt-resolution must be positive")
		}
		if err := options.Validate(); err != nil {
			return cli.Usagef("%w", err)
		}
		return database.Use(ctx, func(db *store.Store) error {
			if *printSQL {
				return printQuery(ctx, db, args[0], options)
			}
			stats, err := fie.Compute(ctx, db, args[0], database.Destination(args[1]), options)
			if err == nil {
				fmt.Printf("%d FIEs written to %s\n", stats.Written, args[1])
			}
			return err
		})
	})
}

func printQuery(ctx context.Context, db *store.Store, name string, options fie.Options) error {
	input, err := db.Describe(ctx, name)
	if errors.Is(err, store.ErrNoTable) {
		fmt.Fprintf(os.Stderr, "%v; this is the query for Iris results\n", err)
		input = schema.ResultsLite()
		input.Name = name
	} else if err != nil {
		return err
	}
	query, err := fie.SQL(input, options)
	if err == nil {
		fmt.Println(query)
	}
	return err
}
