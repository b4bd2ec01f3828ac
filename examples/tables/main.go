// Tables lists a database's tables, shows what one of them holds, and drops tables and measurements.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
)

func main() {
	program := cli.New("tables", "[NAME]", "List the tables, or show the measurements, agents and history of the table NAME.")
	drop := program.Bool("drop", false, "remove the table NAME, or only one measurement from it")
	measurement := program.String("measurement", "", "with --drop, the `ID` of the measurement to remove")
	database := program.ReadFlags()

	program.Main(func(ctx context.Context, args []string) error {
		if *drop && len(args) == 0 || program.Changed("measurement") && (!*drop || *measurement == "") {
			return cli.Usagef("--drop needs NAME, and --measurement needs an ID and --drop")
		}
		return database.Use(ctx, func(db *store.Store) (err error) {
			switch {
			case len(args) == 0:
				return cli.PrintTables(ctx, os.Stdout, db)
			case !*drop:
				return cli.PrintTable(ctx, os.Stdout, db, args[0])
			case *measurement != "":
				rows, err := db.DropMeasurement(ctx, args[0], *measurement)
				if err == nil {
					fmt.Printf("%d rows of measurement %s removed from %s\n", rows, *measurement, args[0])
				}
				return err
			}
			if err = db.Drop(ctx, args[0]); err == nil {
				fmt.Printf("%s dropped\n", args[0])
			}
			return err
		})
	})
}
