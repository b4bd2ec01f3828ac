// Package ripestat asks RIPEstat which prefixes some ASes originate; start with
// [Client.Origins]. It links no database code. To store the prefixes in a table, use package
// ripe, which builds on this one.
//
// A snapshot is the routing table at one time. RIPEstat has one every [SnapshotInterval].
//
// The client is tested against package ripetest, a fake that your own tests can use too.
package ripestat

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/asn"
	"github.com/mpat-go/mpat/ripe/rib"
)

// SnapshotInterval is the time between two of RIPEstat's snapshots, counted from midnight UTC.
const SnapshotInterval = 8 * time.Hour

// A Selection says which prefixes are wanted. ASNs is required.
type Selection struct {
	ASNs []uint32  // repeats are dropped
	At   time.Time // chooses the last snapshot taken at or before it; default the newest
}

// Validate reports what is wrong with the selection, without asking RIPEstat.
func (s Selection) Validate() error {
	if len(s.ASNs) == 0 {
		return errors.New("the query to RIPEstat names no AS")
	}
	return nil
}

// An Origin is an AS and the prefixes that it originated in a snapshot.
type Origin struct {
	ASN               uint32
	Prefixes          []netip.Prefix // sorted; without default routes, single addresses and private space
	Snapshot, Fetched time.Time
}

// Origins requests the selected ASes in parallel, and returns them in the selection's order,
// all from the same snapshot. If the request for an AS fails, the error is an [*ASError].
func (c *Client) Origins(ctx context.Context, selection Selection) ([]Origin, error) {
	if err := selection.Validate(); err != nil {
		return nil, err
	}
	asns, at := asn.Distinct(selection.ASNs), selection.At.UTC()
	snapshot := at.Truncate(SnapshotInterval)
	if !snapshot.Equal(at) {
		mpat.Announce(ctx, fmt.Sprintf("using the snapshot %s, the last before %s", snapshot.Format(time.RFC3339), at.Format(time.RFC3339)))
	}
	origins := make([]Origin, len(asns))
	var done atomic.Int64
	ask := func(ctx context.Context, i int) error {
		a, err := c.ask(ctx, asns[i], snapshot)
		if err == nil {
			a.report(ctx, fmt.Sprintf("AS%d (%d of %d)", asns[i], done.Add(1), len(asns)))
			origins[i] = a.origin(ctx, asns[i])
		}
		return err
	}
	first := 0
	if snapshot.IsZero() { // a newer snapshot can appear between two requests, so the first answer fixes the snapshot
		if err := ask(ctx, 0); err != nil {
			return nil, err
		}
		first, snapshot = 1, origins[0].Snapshot
		mpat.Announce(ctx, "using the newest snapshot, "+snapshot.Format(time.RFC3339))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(c.slots))
	for i := first; i < len(asns); i++ {
		group.Go(func() error { return ask(ctx, i) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return origins, nil
}

// Routes returns each prefix of [Client.Origins] as a route with one origin, for functions
// that take a routing table.
func (c *Client) Routes(selection Selection) mpat.Source[rib.Route] {
	return mpat.SourceFunc[rib.Route](func(ctx context.Context, emit func([]rib.Route) error) error {
		origins, err := c.Origins(ctx, selection)
		if err != nil {
			return err
		}
		var routes []rib.Route
		for _, origin := range origins {
			for _, prefix := range origin.Prefixes {
				routes = append(routes, rib.Route{Prefix: prefix, Origins: []uint32{origin.ASN}})
			}
		}
		return emit(routes)
	})
}

func (a answer) origin(ctx context.Context, number uint32) Origin {
	// A default route would cover every address.
	prefixes := slices.DeleteFunc(a.networks, func(prefix netip.Prefix) bool { return prefix.Bits() == 0 })
	mpat.Count(ctx, DefaultRoutesLeftOut, int64(len(a.networks)-len(prefixes)))
	return Origin{ASN: number, Prefixes: prefixes, Snapshot: a.snapshot, Fetched: a.fetched}
}

func (a answer) report(ctx context.Context, label string) {
	note := fmt.Sprintf("%s: %d prefixes", label, len(a.networks))
	if a.warning != "" {
		note += "; RIPEstat warns: " + a.warning
	}
	mpat.Announce(ctx, note)
	mpat.Count(ctx, UnlistedPrefixes, int64(a.unlisted))
	if len(a.networks) == 0 {
		mpat.Count(ctx, ASesWithoutPrefixes, 1)
	}
}
