// As-paths infers the AS path of each trace or flow in a table of replies.
package main

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

func main() {
	var options fie.ASPathOptions
	program := cli.New("as-paths", "REPLIES DEST", "Write the AS path of each trace or flow in the table REPLIES to the table DEST.")
	lookups := program.LookupFlags()
	program.Lookup("locations").Hidden = true
	program.WorkersFlag(&options.Workers)
	program.BoolVar(&options.MergeMeasurements, "merge-measurements", false, "treat rows without a measurement_id as one measurement, even if they are known to come from several")
	printSQL := program.Bool("print-sql", false, "print the query and write no table")
	database := program.DeriveFlags(store.Append)

	program.Main(func(ctx context.Context, args []string) error {
		options.Prefixes, options.Exchanges, options.Lookup = lookups.Tables.Prefixes, lookups.Tables.Exchanges, lookups.Options
		switch {
		case options.Prefixes == "":
			return cli.Usagef("--prefixes is needed; load-prefixes makes such a table")
		case lookups.Tables.Locations != "":
			return cli.Usagef("AS paths have no use for --locations")
		}
		return database.Use(ctx, func(db *store.Store) error {
			if *printSQL {
				return printQuery(ctx, db, args[0], lookups)
			}
			stats, err := fie.ASPaths(ctx, db, args[0], database.Destination(args[1]), options)
			if err == nil {
				fmt.Printf("%d AS paths written to %s\n", stats.Written, args[1])
			}
			return err
		})
	})
}

func printQuery(ctx context.Context, db *store.Store, name string, lookups *cli.Lookups) error {
	replies, err := db.Describe(ctx, name)
	if err != nil {
		return err
	}
	return lookups.Use(ctx, db, lookup.Study{Table: name}, true, func(set *lookup.Set) error {
		query, err := fie.ASPathsSQL(replies, set)
		if err == nil {
			fmt.Println(query)
		}
		return err
	})
}
