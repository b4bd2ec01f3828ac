// Ark-to-kafka sends binned results to a Kafka topic, in time order.
package main

import (
	"context"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/examples/cli/command"
)

func main() {
	program := command.New("ark-to-kafka", "BIN_DIR CONFIG.ini",
		"Sends the results in BIN_DIR to the topic in CONFIG.ini, which is created if need be.\n"+
			"Results that are already in the topic are skipped, so it is safe to run again.\n"+
			"A time is like 2026-06-01 or 2026-06-01T08:00, in UTC unless it has a zone, or Unix seconds or milliseconds.")
	var start, stop, last time.Time
	program.FuncP("start", "s", "send results from this `time` on", setTime(&start))
	program.FuncP("stop", "e", "send results from before this `time`", setTime(&stop))
	program.RangeFlags(&start, &last, "in place of --start and --stop, send results")
	sendAll := program.Bool("send-all", false, "send every result, without checking which are already in the topic")
	program.Main(func(ctx context.Context, args []string) error {
		if program.Changed("start") && program.Changed("from") || program.Changed("stop") && program.Changed("to") {
			return command.Usagef("give only one of --start and --from, and only one of --stop and --to")
		}
		if program.Changed("to") {
			stop = last.Truncate(time.Second).Add(time.Second) // --to includes its second, and --stop does not
		}
		if !stop.IsZero() && !start.Before(stop) {
			return command.Usagef("--start must be before --stop")
		}
		options, err := kafka.ReadConfig(args[1])
		if err != nil {
			return err
		}
		options.SendAll, options.TakeTurns = *sendAll, true
		_, err = mpat.From(ark.ReadBins(args[0], start, stop)).Run(ctx, kafka.NewSink(options))
		return err
	})
}

func setTime(t *time.Time) func(string) error {
	return func(text string) (err error) {
		*t, err = ark.ParseTime(text)
		return err
	}
}
