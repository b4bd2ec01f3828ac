// Ark-to-atlas converts CAIDA Ark's warts files to RIPE Atlas results.
//
//	ark-to-atlas cycle-20260601 fake_ips.csv probe_data atlas
package main

import (
	"context"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli/command"
)

func main() {
	program := command.New("ark-to-atlas", "INPUT... FAKE_IPS.csv MODE OUT_DIR",
		"Converts Ark's warts files, or folders of them, to Atlas results. Each file becomes OUT_DIR/NAME.json.gz.\n"+
			"MODE is probe_data or prefix_probing.")
	var options ark.ConvertOptions
	program.BoolVarP(&options.Force, "force", "f", false, "replace outputs that exist")
	program.BoolVar(&options.AnyCycle, "any-cycle", false, "accept a file whose cycle differs from the one in its name")
	program.IntVarP(&options.Workers, "workers", "n", 0, "number of files to convert at once (default the number of cores plus 2)")

	program.Main(func(ctx context.Context, args []string) (err error) {
		n := len(args) - 3
		inputs, fakeIPs, mode, outDir := args[:n], args[n], args[n+1], args[n+2]
		if err := options.Mode.UnmarshalText([]byte(mode)); err != nil {
			return command.Usagef("%w", err)
		}
		if options.FakeIPs, err = ark.ReadFakeIPs(fakeIPs); err != nil {
			return err
		}
		_, err = ark.Convert(ctx, inputs, outDir, options)
		return err
	})
}
