// Ark-fake-ips gives each Ark monitor a public address in its own AS.
package main

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli/command"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/ripe/ripestat"
)

func main() {
	program := command.New("ark-fake-ips", "MONITORS.csv PREFIX_FILE... OUT.csv",
		"Gives each monitor an address in its AS, which stands in for a private source address.\n"+
			"PREFIX_FILE is a path or an http(s) URL, compressed or not: an MRT dump, pfx2as, a py-radix\n"+
			"pickle, or a table from pyasn, RIS whois or bgp.tools. Or it is the word\n"+
			"ripestat, which asks RIPEstat for the newest prefixes of the monitors' ASes.")
	program.Main(func(ctx context.Context, args []string) error {
		monitors, _, err := ark.ReadMonitors(ctx, args[0])
		if err != nil {
			return err
		}
		prefixFiles, out := args[1:len(args)-1], args[len(args)-1]
		if strings.Contains(out, "://") {
			return command.Usagef("the last argument is the output, so it cannot be a URL")
		}
		if _, err := ark.ReadFakeIPs(out); err != nil && !errors.Is(err, fs.ErrNotExist) && !strings.EqualFold(filepath.Ext(out), ".csv") {
			return command.Usagef("the last argument is the output, but %s exists and is another kind of file", out)
		}
		routes := rib.Files(prefixFiles...)
		if len(prefixFiles) == 1 && strings.EqualFold(prefixFiles[0], "ripestat") {
			client, err := ripestat.NewClient(ripestat.OptionsFromEnv())
			if err != nil {
				return err
			}
			var asns []uint32
			for _, monitor := range monitors {
				asns = append(asns, monitor.ASNs()...)
			}
			routes = client.Routes(ripestat.Selection{ASNs: asns})
		}
		fakes, _, err := ark.AllocateFakeIPs(ctx, monitors, routes)
		if err != nil {
			return err
		}
		return ark.WriteFakeIPs(out, fakes)
	})
}
