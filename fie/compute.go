package fie

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// The defaults of [Options].
const (
	DefaultChunkPrefixes = 1_000_000
	DefaultRTTResolution = 100 * time.Microsecond
)

// The keys of [mpat.Stats.Counts] under which [Compute] reports the hops that give no FIE. A hop that
// fails both policies is counted only under HopsLeftOutByNullity.
const (
	HopsLeftOutByCardinality = "hops left out by cardinality"
	HopsLeftOutByNullity     = "hops left out by nullity"
)

// Options says how FIEs are computed. The zero value works.
type Options struct {
	Cardinality   Cardinality   // default OneToOne
	Nullity       Nullity       // default BothSome
	RTTResolution time.Duration // the unit of the input's column rtt, up to a second; default DefaultRTTResolution
	ChunkPrefixes int           // maximum number of destination prefixes in a chunk; default DefaultChunkPrefixes
	ChunkRows     int           // approximate number of replies in a chunk, default 500,000; a prefix with over twice as many is split by flow
	Workers       int           // chunks computed at once; default the server's cores, up to 6
	// MergeMeasurements accepts rows without a measurement_id even if they are known to come from
	// several measurements. Their flows are then merged, which loses FIEs and invents links.
	MergeMeasurements bool
}

// Validate returns an error if [Compute] would refuse the options.
func (o Options) Validate() error {
	switch {
	case o.Nullity == FarNone && (o.Cardinality == OneToOne || o.Cardinality == ManyToOne):
		return fmt.Errorf("the nullity %v contradicts the cardinality %v; use %v or %v", o.Nullity, o.Cardinality, OneToMany, All)
	case o.RTTResolution < 0 || o.RTTResolution > time.Second:
		return fmt.Errorf("the RTT resolution %v is not between 0 and 1s", o.RTTResolution)
	case min(o.ChunkPrefixes, o.ChunkRows) < 0:
		return fmt.Errorf("the chunk size %d is negative", min(o.ChunkPrefixes, o.ChunkRows))
	case o.Workers < 0:
		return fmt.Errorf("the number of workers, %d, is negative", o.Workers)
	}
	return errors.Join(cardinalityNames.Check(o.Cardinality), nullityNames.Check(o.Nullity))
}

// Compute derives FIEs from the replies in input, which may be any table or view with the columns of
// [schema.ResultsLite], in any sort order. The work is done in the server, and the write is all or
// nothing. If the input is a MergeTree table, an interrupted run resumes when it is repeated. The
// statistics count replies read and FIEs written.
//
// Flows of different measurements or agents are kept apart, and each FIE gets the platform,
// measurement and agent of its replies. An append computes only what the destination lacks; see
// [store.Incremental].
//
// Replies to probes that are not ICMP, ICMPv6 or UDP are left out and counted. In a table of the
// layout [schema.Traces], TCP probes are used too, and no flow spans two traces.
//
// Sequence numbers are unique, but not consecutive.
func Compute(ctx context.Context, db *store.Store, input string, dest store.Destination, options Options) (mpat.Stats, error) {
	table, err := db.Describe(ctx, input)
	if err != nil {
		return mpat.Stats{}, err
	}
	q, err := newPairing(table, options)
	if err != nil {
		return mpat.Stats{}, err
	}
	return db.Derive(ctx, dest, store.Derivation{
		Layout: schema.FIEs(),
		Provenance: store.Provenance{
			Source: "table " + schema.Quote(input),
			Method: fmt.Sprintf("FIEs with cardinality %v, nullity %v, RTT resolution %v", options.Cardinality, options.Nullity, q.unit),
		},
		Inputs:  []string{input},
		Key:     chunkKey(table),
		Subkeys: q.flowColumns(),
		Interim: &store.Interim{Query: q.flows, Counts: q.leftOut()},
		Query:   q.fies,
		Incremental: &store.Incremental{
			CheckUnidentified: func(ctx context.Context, where string) error { return q.checkOneMeasurement(ctx, db, where) },
		},
		PerShard:  true,
		Counts:    map[string]string{RepliesLeftOutByProtocol: "NOT " + q.protocols()},
		ChunkKeys: cmp.Or(options.ChunkPrefixes, DefaultChunkPrefixes),
		ChunkRows: options.ChunkRows,
		Workers:   options.Workers,
	})
}

// chunkKey returns the column by which replies are split into chunks. It uses probe_dst_prefix only
// if the server computes that column from the destination. A prefix that a client inserted could
// differ within a flow, which would split the flow between chunks.
func chunkKey(table schema.Table) string {
	if prefix, _ := table.Column("probe_dst_prefix"); prefix.Type == "IPv6" && strings.Contains(prefix.Materialized, "probe_dst_addr") {
		return prefix.Name
	}
	return "probe_dst_addr"
}

// flowColumns returns the input's columns that identify a flow, in the sort order of mpat's tables.
func (q pairing) flowColumns() []string {
	return slices.DeleteFunc([]string{
		"probe_src_addr", "probe_protocol", "probe_dst_addr", "probe_src_port", "probe_dst_port", "trace_id",
		schema.MeasurementID, schema.AgentName, schema.Platform,
	}, func(name string) bool { return !q.has(name) })
}
