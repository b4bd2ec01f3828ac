package ripe

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/asn"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/ripe/ripestat"
	"github.com/mpat-go/mpat/store"
)

// A Query asks for the IPv4 and IPv6 prefixes that some ASes originate, without default
// routes, single addresses and private space. It is an immutable value. It is also an
// [mpat.Source], and sends no request until it is read.
//
// A query yields nothing until RIPEstat has answered for every AS. All answers are from the
// same snapshot, which is the newest unless [Query.On] or [Query.At] chooses another. If the
// request for an AS fails, the error is an [*ASError].
type Query struct {
	client *Client
	asns   []uint32
	at     time.Time
	err    error
}

// ASNs begins a query for the given ASes. Repeats are dropped.
func (c *Client) ASNs(asns ...uint32) Query { return Query{client: c, asns: asn.Distinct(asns)} }

// Tier1 begins a query for the ASes of [Tier1].
func (c *Client) Tier1() Query { return c.ASNs(Tier1()...) }

// On chooses one of a date's three snapshots. It uses the year, month and day of date in
// date's own zone, without converting to UTC.
func (q Query) On(date time.Time, when TimeOfDay) Query {
	q.at, q.err = when.on(date), timeOfDayNames.Check(when)
	return q
}

// At chooses the last snapshot taken at or before a time, or the newest for the zero Time.
func (q Query) At(t time.Time) Query {
	q.at, q.err = t.UTC(), nil
	return q
}

func (q Query) snapshot() time.Time { return q.at.Truncate(ripestat.SnapshotInterval) }

// String names the ASes and the snapshot.
func (q Query) String() string {
	names := make([]string, len(q.asns))
	for i, number := range q.asns {
		names[i] = fmt.Sprint("AS", number)
	}
	if q.at.IsZero() {
		return "the newest snapshot of " + strings.Join(names, ", ")
	}
	return "the snapshot " + q.snapshot().Format(time.RFC3339) + " of " + strings.Join(names, ", ")
}

// Fetch writes the prefixes to a table, all or nothing. Under [store.Append], rows that the
// table already holds are skipped and counted. If the query chooses a snapshot, and RIPEstat's
// answer for an AS has changed since an earlier fetch of that snapshot, the new rows replace
// that AS's earlier rows.
func (q Query) Fetch(ctx context.Context, db *store.Store, dest store.Destination) (mpat.Stats, error) {
	if err := q.validate(); err != nil {
		return mpat.Stats{}, err
	}
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, q.client.stat.String())
	dest.Provenance.Selection = cmp.Or(dest.Provenance.Selection, q.String())
	return Codec.Load(ctx, db, dest, q.inputs()...)
}

// inputs returns one input for each AS. Reading the first input requests all ASes in parallel,
// and the other inputs use those answers.
func (q Query) inputs() []store.Input[Prefix] {
	var (
		asked   sync.Once
		origins []ripestat.Origin
		err     error
	)
	inputs := make([]store.Input[Prefix], len(q.asns))
	for i, number := range q.asns {
		inputs[i].Rows = mpat.SourceFunc[Prefix](func(ctx context.Context, emit func([]Prefix) error) error {
			if asked.Do(func() { origins, err = q.askAll(ctx) }); err != nil {
				return err
			}
			return emit(prefixesOf(ctx, origins[i]))
		})
		inputs[i].Where = func() string {
			return fmt.Sprintf("asn = %d AND toUInt32(query_time) = %d", number, origins[i].Snapshot.Unix())
		}
		if !q.at.IsZero() { // "the newest" names a different snapshot each time, so it gets no ID
			inputs[i].ID = fmt.Sprintf("RIPEstat AS%d at %s", number, q.snapshot().Format(time.RFC3339))
		}
	}
	return inputs
}

// Routes returns each prefix as a route with one origin, for functions that take a routing
// table.
func (q Query) Routes() mpat.Source[rib.Route] {
	return mpat.Map(mpat.From(q), func(p Prefix) rib.Route { return rib.Route{Prefix: p.Network, Origins: []uint32{p.ASN}} })
}

// Batches implements [mpat.Source]. A batch is one AS's prefixes, sorted, in the order of the ASes.
func (q Query) Batches(ctx context.Context) iter.Seq2[[]Prefix, error] {
	return mpat.SourceFunc[Prefix](func(ctx context.Context, emit func([]Prefix) error) error {
		origins, err := q.askAll(ctx)
		if err != nil {
			return err
		}
		for _, origin := range origins {
			if err := emit(prefixesOf(ctx, origin)); err != nil {
				return err
			}
		}
		return nil
	}).Batches(ctx)
}

func (q Query) selection() ripestat.Selection { return ripestat.Selection{ASNs: q.asns, At: q.at} }

func (q Query) validate() error { return cmp.Or(q.selection().Validate(), q.err) }

func (q Query) askAll(ctx context.Context) ([]ripestat.Origin, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	return q.client.stat.Origins(ctx, q.selection())
}

func prefixesOf(ctx context.Context, origin ripestat.Origin) []Prefix {
	prefixes := make([]Prefix, len(origin.Prefixes))
	for i, network := range origin.Prefixes {
		prefixes[i] = Prefix{ASN: origin.ASN, Network: network, Snapshot: origin.Snapshot, Fetched: origin.Fetched}
	}
	countWithoutOrigin(ctx, prefixes)
	return prefixes
}
