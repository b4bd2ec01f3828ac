// Ark-bin sorts Atlas-format results into one file for each interval of time.
package main

import (
	"context"
	"time"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli/command"
)

func main() {
	program := command.New("ark-bin", "IN_DIR OUT_DIR",
		"Adds the results in IN_DIR/*.json.gz or *.jsonl to the bins OUT_DIR/<start in Unix seconds>.json.gz.\n"+
			"Results that a bin already holds are not added again.")
	hours := program.IntP("bin-size", "b", 1, "`hours` that a bin covers, from 1 to 24")
	workers := program.IntP("num-proc", "n", 0, "number of `workers` that check the lines (default one per core)")
	program.Main(func(ctx context.Context, args []string) error {
		if *hours < 1 || *hours > 24 {
			return command.Usagef("--bin-size is %d; it must be from 1 to 24", *hours)
		}
		if *workers < 0 {
			return command.Usagef("--num-proc is %d; it must not be negative", *workers)
		}
		_, err := ark.Bin(ctx, args[0], args[1], ark.BinOptions{Size: time.Duration(*hours) * time.Hour, Workers: *workers})
		return err
	})
}
