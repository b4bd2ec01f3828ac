// Graph draws the paths towards a prefix, as DOT for Graphviz.
package main

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

func main() {
	var options fie.PathsOptions
	program := cli.New("graph", "TABLE PREFIX",
		"Print the paths towards PREFIX as DOT. TABLE holds FIEs or, with --as-level, AS paths. An address stands for its /24 or /64.")
	lookups := program.LookupFlags()
	program.FIESelectionFlags(&options.Selection)
	program.FilterFlag(&options.Filter)
	program.IntVar(&options.MaxLinks, "max-links", fie.DefaultMaxLinks, "draw at most this many links, the busiest first")
	asLevel := program.Bool("as-level", false, "draw ASes in place of addresses, with exchanges on the edges")
	printSQL := program.Bool("print-sql", false, "print the query for the links in place of the graph")
	database := program.ReadFlags()

	program.Main(func(ctx context.Context, args []string) error {
		prefix, err := parsePrefix(args[1])
		if err != nil {
			return cli.Usagef("%q is not a prefix like 192.0.2.0/24, nor an address", args[1])
		} else if options.MaxLinks <= 0 {
			return cli.Usagef("--max-links must be positive")
		}
		return database.Use(ctx, func(db *store.Store) error {
			// If Describe fails, the graph reports the same error.
			if table, err := db.Describe(ctx, args[0]); err == nil && !*asLevel && schema.CheckReadable(schema.ASPaths(), table) == nil {
				return cli.Usagef("table %s holds AS paths; add --as-level to draw them", schema.Quote(args[0]))
			}
			return lookups.Use(ctx, db, options.Selection.Study(args[0]), *printSQL, func(set *lookup.Set) error {
				switch options.Origins = set; {
				case *printSQL:
					return printQuery(ctx, db, args[0], prefix, options, *asLevel)
				case *asLevel:
					return draw(fie.ASLevel(ctx, db, args[0], prefix, options))
				}
				return draw(fie.Paths(ctx, db, args[0], prefix, options))
			})
		})
	})
}

func draw(graph interface{ WriteDOT(io.Writer) error }, _ mpat.Stats, err error) error {
	if err != nil {
		return err
	}
	return graph.WriteDOT(os.Stdout)
}

func parsePrefix(text string) (netip.Prefix, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil {
		return netip.ParsePrefix(strings.TrimSpace(text))
	} else if addr = addr.Unmap(); addr.Is4() {
		return addr.Prefix(24)
	}
	return addr.Prefix(64)
}

func printQuery(ctx context.Context, db *store.Store, name string, prefix netip.Prefix, options fie.PathsOptions, asLevel bool) error {
	table, err := db.Describe(ctx, name)
	if err != nil {
		return err
	}
	write := fie.PathsSQL
	if asLevel {
		write = fie.ASLevelSQL
	}
	query, err := write(table, prefix, options)
	if err == nil {
		fmt.Println(query)
	}
	return err
}
