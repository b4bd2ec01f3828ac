// Ark-fake-ips gives each Ark monitor a public address in its own AS.
package main

import (
	"context"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/ripe/rib"
)

func main() {
	program := cli.New("ark-fake-ips", "MONITORS.csv PREFIX_FILE OUT.csv",
		"Gives each monitor an address in its AS, which stands in for a private source address.\n"+
			"PREFIX_FILE is a py-radix pickle or a pfx2as file, compressed or not.")
	program.Main(func(ctx context.Context, args []string) error {
		monitors, _, err := ark.ReadMonitors(ctx, args[0])
		if err != nil {
			return err
		}
		fakes, _, err := ark.AllocateFakeIPs(ctx, monitors, rib.Files(args[1]))
		if err != nil {
			return err
		}
		return ark.WriteFakeIPs(args[2], fakes)
	})
}
