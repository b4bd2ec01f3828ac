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

// The keys of [mpat.Stats.Counts] under which [Compute] reports the hops that give no FIE.
// A hop that both policies refuse is counted under the nullity.
const (
	HopsLeftOutByCardinality = "hops left out by cardinality"
	HopsLeftOutByNullity     = "hops left out by nullity"
)

// Options says how FIEs are computed. The zero value works.
type Options struct {
	Cardinality   Cardinality   // default OneToOne
	Nullity       Nullity       // default BothSome
	RTTResolution time.Duration // a unit of the input's rtt, up to a second; default DefaultRTTResolution
	ChunkPrefixes int           // most destination prefixes in a chunk; default DefaultChunkPrefixes
	ChunkRows     int           // replies at which a chunk ends, default 500,000; a prefix with over twice as many is split by flow
	Workers       int           // chunks under way at once; default the server's cores, up to 6
	// MergeMeasurements allows rows without a measurement_id that are known to be of several
	// measurements. Their flows then merge, which loses FIEs and invents links.
	MergeMeasurements bool
}

// Validate reports options that [Compute] would refuse.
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

// Compute derives FIEs in the server, from any table or view with the columns of
// [schema.ResultsLite], whatever its order. It is all or nothing, and on a MergeTree
// table it resumes after an interruption. The statistics count replies read and FIEs written.
//
// Flows of different measurements or agents are kept apart, and each FIE has its
// replies' platform, measurement and agent. An append computes only what the
// destination lacks; see [store.Incremental].
//
// Replies to probes that are not ICMP, ICMPv6 or UDP are left out and counted. In
// a table of the layout [schema.Traces], each trace is a flow of its own, and TCP
// counts too.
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
		Key:     pagingKey(table),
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

// pagingKey trusts the prefix column only if the server derives it from the
// destination. Any other could differ within a flow, and split it.
func pagingKey(table schema.Table) string {
	if prefix, _ := table.Column("probe_dst_prefix"); prefix.Type == "IPv6" && strings.Contains(prefix.Materialized, "probe_dst_addr") {
		return prefix.Name
	}
	return "probe_dst_addr"
}

// flowColumns names the input's columns in which two flows can differ, in the order of mpat's tables.
func (q pairing) flowColumns() []string {
	return slices.DeleteFunc([]string{
		"probe_src_addr", "probe_protocol", "probe_dst_addr", "probe_src_port", "probe_dst_port", "trace_id",
		schema.MeasurementID, schema.AgentName, schema.Platform,
	}, func(name string) bool { return !q.has(name) })
}
