// Custom-pipeline shows a source, a transform and a sink of your own. It counts
// the responsive addresses in each /24 of a made-up scan.
package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/examples/cli/command"
)

type probe struct {
	target   netip.Addr
	answered bool
}

// scan is the source. It emits batches until it is done, or until emit returns an error.
func scan(ctx context.Context, emit func([]probe) error) error {
	mpat.Expect(ctx, 4*256)
	for network := range 4 {
		batch := make([]probe, 256)
		for host := range batch {
			batch[host] = probe{netip.AddrFrom4([4]byte{198, 18, byte(network), byte(host)}), host%(network+2) == 0}
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

// toPrefixes is the transform: it changes the type, and counts what it skips.
func toPrefixes(ctx context.Context, probes []probe) (prefixes []netip.Prefix, _ error) {
	for _, p := range probes {
		if p.answered {
			prefixes = append(prefixes, netip.PrefixFrom(p.target, 24).Masked())
		}
	}
	mpat.Count(ctx, "unanswered probes", int64(len(probes)-len(prefixes)))
	return prefixes, nil
}

func main() {
	command.New("custom-pipeline", "", "Run a pipeline of a custom source, transform and sink.").Main(func(ctx context.Context, _ []string) error {
		responsive := map[netip.Prefix]int{}
		tally := mpat.SinkFunc[netip.Prefix](func(_ context.Context, prefixes []netip.Prefix) error {
			for _, prefix := range prefixes {
				responsive[prefix]++
			}
			return nil
		})

		prefixes := mpat.Transform(mpat.From(mpat.SourceFunc[probe](scan)), toPrefixes, mpat.Workers(4))
		if _, err := prefixes.Rebatch(100, time.Second).Run(ctx, tally); err != nil {
			return err
		}
		for _, prefix := range slices.SortedFunc(maps.Keys(responsive), netip.Prefix.Compare) {
			fmt.Println(prefix, responsive[prefix])
		}
		return nil
	})
}
