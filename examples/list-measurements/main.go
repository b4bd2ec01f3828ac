// List-measurements prints the Iris measurements that an account can see.
package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/mpat-go/mpat/examples/cli/command"
	"github.com/mpat-go/mpat/iris/irisapi"
)

func main() {
	program := command.New("list-measurements", "", "List measurements, oldest first, as the account in IRIS_USERNAME and IRIS_PASSWORD.")
	parseQuery := program.QueryFlags(irisapi.AnyState)

	program.Main(func(ctx context.Context, _ []string) error {
		query, err := parseQuery()
		if err != nil {
			return err
		}
		client, err := irisapi.NewClient(irisapi.OptionsFromEnv())
		if err != nil {
			return err
		}
		measurements, err := client.Measurements(ctx, query)
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "UUID\tCREATED\tSTATE\tTOOL\tAGENTS\tTAGS")
		for _, m := range measurements {
			// Tags are arbitrary text from other users, so they are quoted.
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%q\n", m.UUID, m.Created.Format(time.RFC3339), m.State, m.Tool, len(m.Agents), m.Tags)
		}
		return table.Flush()
	})
}
