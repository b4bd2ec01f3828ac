package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/store"
)

// PrintTables lists the database's tables, with their layouts, rows, sizes and time spans.
func PrintTables(ctx context.Context, out io.Writer, db *store.Store) error {
	summaries, err := db.Tables(ctx)
	if err != nil {
		return err
	}
	return printSummaries(out, summaries...)
}

func printSummaries(out io.Writer, summaries ...store.Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TABLE\tLAYOUT\tSIZE\tROWS\tFIRST\tLAST")
	for _, s := range summaries {
		if s.Err != nil {
			fmt.Fprintf(table, "%s\tcannot be read: %.200s\n", printable(s.Name), printable(s.Err.Error()))
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable(s.Name), cmp.Or(s.Layout, "other ("+s.Engine+")"), size(s.Bytes), extent(s.Extent))
		}
	}
	return table.Flush()
}

// PrintTable shows one table: its summary, its measurements with their agents, and its history.
func PrintTable(ctx context.Context, out io.Writer, db *store.Store, name string) error {
	summary, err := db.Summarize(ctx, name)
	if err != nil {
		return err
	}
	measurements, err := db.Measurements(ctx, name)
	if err == nil {
		err = printSummaries(out, summary)
	}
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(measurements) > 1 || len(measurements) == 1 && (measurements[0].ID != "" || measurements[0].Agents[0].Name != "") {
		fmt.Fprintln(table, "\nMEASUREMENT AND AGENTS\tPLATFORM OR ADDRESS\tROWS\tFIRST\tLAST")
		for _, m := range measurements {
			fmt.Fprintf(table, "%s\t%s\t%s\n", printable(cmp.Or(m.ID, "(unknown)")), printable(m.Platform), extent(m.Extent))
			for _, a := range m.Agents {
				fmt.Fprintf(table, "  %s\t%s\t%s\n", printable(cmp.Or(a.Name, "(unknown)")), strings.Trim(fmt.Sprint(a.Addrs), "[]"), extent(a.Extent))
			}
		}
	}
	fmt.Fprintln(table, "\nHISTORY")
	if err := table.Flush(); err != nil {
		return err
	}
	return PrintHistory(ctx, out, db, name)
}

// PrintHistory lists the writes that filled a table.
func PrintHistory(ctx context.Context, out io.Writer, db *store.Store, table string) error {
	records, err := db.History(ctx, table)
	if err == nil && len(records) == 0 {
		mpat.Announce(ctx, "mpat has no record of a write to "+table)
	}
	for _, r := range records {
		fmt.Fprintf(out, "%s  %d rows  policy %v  mpat %s\n", r.Time.UTC().Format(time.RFC3339), r.Rows, r.Policy, r.Version)
		for _, line := range [][2]string{{"source", r.Source}, {"selection", r.Selection}, {"method", r.Method}} {
			if line[1] != "" {
				fmt.Fprintf(out, "  %-10s %s\n", line[0], line[1])
			}
		}
	}
	return err
}

func extent(e store.Extent) string {
	if e.First.IsZero() {
		return fmt.Sprint(e.Rows, "\t\t")
	}
	return fmt.Sprint(e.Rows, "\t", e.First.Format(time.RFC3339), "\t", e.Last.Format(time.RFC3339))
}

func size(bytes uint64) string {
	value, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB"}
	for value >= 999.5 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", value, units[0])
}

// printable quotes a name that has control characters, which would otherwise break the columns
// or the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
