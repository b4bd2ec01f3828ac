// Fetch-ark-traces downloads traceroutes from CAIDA's Ark archive, for load-traces and ark-to-atlas.
package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/examples/cli/command"
)

func main() {
	var selection archive.Selection
	var fetch archive.FetchOptions
	options := archive.OptionsFromEnv()
	program := command.New("fetch-ark-traces", "OUT_DIR",
		"Download the warts files of whole UTC days into OUT_DIR, skipping files that are already there.\n"+
			"IPv4 traces of the last year need ARK_USERNAME and ARK_PASSWORD.\n"+
			"MPAT_ARK_ENDPOINT overrides the archive's URL, "+archive.DefaultEndpoint+".")
	program.RangeFlags(&selection.From, &selection.To, "the days")
	program.TextVar(&selection.Kind, "kind", archive.Team, "`kind` of probing: team, prefix or ipv6")
	monitors := program.StringArray("monitors", nil, "`names` of the monitors, such as ams-nl,san-us (default all)")
	program.BoolVar(&selection.Prefixes, "prefixes", false, "also download the pfx2as file that is nearest to each day")
	list := program.Bool("list", false, "print the files' URLs, and download nothing")
	program.IntVarP(&fetch.Workers, "workers", "n", archive.DefaultWorkers, "number of files to download at once")
	retries := program.Uint16("max-retries", archive.DefaultAttempts-1, "retries for each request")
	delay := program.Duration("retry-delay", archive.DefaultRetryDelay, "time to wait before the first retry; it then doubles, up to 30s")

	program.Main(func(ctx context.Context, args []string) error {
		selection.Monitors = strings.Fields(strings.ReplaceAll(strings.Join(*monitors, ","), ",", " "))
		switch {
		case !program.Changed("from") || !program.Changed("to"):
			return command.Usagef("give both --from and --to")
		case program.Changed("monitors") && len(selection.Monitors) == 0:
			return command.Usagef("--monitors is empty")
		}
		options.Attempts, options.RetryDelay = int(*retries)+1, cmp.Or(*delay, time.Nanosecond) // 0 would mean the default
		client, err := archive.NewClient(options)
		if err = cmp.Or(err, selection.Validate(), fetch.Validate()); err != nil {
			return command.Usagef("%w", err)
		}
		if *list {
			files, err := client.List(ctx, selection)
			for _, f := range files {
				fmt.Println(f.URL)
			}
			return err
		}
		stats, err := client.Fetch(ctx, selection, args[0], fetch)
		if err == nil {
			fmt.Printf("%d files downloaded to %s, and %d were there already\n", stats.Written, args[0], stats.Read-stats.Written)
		}
		return err
	})
}
