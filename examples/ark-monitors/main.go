// Ark-monitors turns CAIDA's table or list of Ark monitors into CSV.
package main

import (
	"context"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli/command"
)

func main() {
	program := command.New("ark-monitors", "HTML OUT.csv",
		"Writes Ark's monitors as CSV. HTML is the table of CAIDA's Ark locations page, copied\n"+
			"from a browser's inspector, or CAIDA's monitor list with | between its fields.")
	program.Main(func(ctx context.Context, args []string) error {
		monitors, _, err := ark.ReadMonitors(ctx, args[0])
		if err != nil {
			return err
		}
		return ark.WriteMonitors(args[1], monitors)
	})
}
