//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// patience is short, so that some faults heal before the client gives up and others outlast it.
const patience = 700 * time.Millisecond

// A task is one run of a workflow, which a child process gets as JSON.
type task struct {
	Workflow     string
	Input        int // 0 gives the destination's old rows, and 1 the new ones
	Policy       store.Policy
	DSN, Cluster string
	Patience     time.Duration

	Iris  [2]struct{ Endpoint, Username, Password string } // the fake Iris of each input
	Warts []string
	Dir   string // if set, the task is to convert and bin the warts files there
}

// Iris has the first measurement at input 0. At input 1 it has both, and one agent of the first has more rows.
var (
	measurements = [2]uuid.UUID{uuid.MustParse("00000000-0000-4000-8000-00000000000a"), uuid.MustParse("00000000-0000-4000-8000-00000000000b")}
	firstDay     = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
)

type runFunc = func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error)

type workflow struct {
	run runFunc
	// change, if set, takes the place of run under the policy append. It turns the rows of input 0 into those of input 1.
	change   runFunc
	reads    string // the workflow whose results are its input
	varying  string // columns that differ from run to run
	sequence string // a column that must be unique

	remote     bool // it reads from Iris
	cumulative bool // after appending input 1, the table has that input's rows alone
	deletes    bool // appending input 1 deletes some old rows
	given      bool // it appends what it is given, so a rerun after a success would add the rows again
	live       bool // it is a stream, which keeps what it has stored
}

func fetch(ctx context.Context, db *store.Store, dest store.Destination, t task, selection iris.Selection) (mpat.Stats, error) {
	account := t.Iris[t.Input]
	client, err := iris.NewClient(iris.Options{
		Endpoint: account.Endpoint, Username: account.Username, Password: account.Password,
		Attempts: 3, RetryDelay: 10 * time.Millisecond, IdleTimeout: t.Patience,
	})
	if err != nil {
		return mpat.Stats{}, err
	}
	return client.Fetch(ctx, db, selection, dest, iris.FetchOptions{Full: true, ChunkRows: 1500})
}

func firstDays(days int) iris.Selection {
	return iris.ByQuery(iris.Query{}.Between(firstDay, firstDay.AddDate(0, 0, days).Add(-time.Second)))
}

func compute(results string) runFunc {
	return func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fie.Compute(ctx, db, resultTable(results, t.Input), dest, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkPrefixes: 8})
	}
}

// A sample is a row of a user's own, without a sequence or an identity.
type sample struct {
	addr  netip.Addr
	value uint32
}

var sampleCodec = store.NewCodec(schema.Table{
	Name: "samples", Engine: "MergeTree", OrderBy: []string{"addr"}, PartitionBy: "value % 3", Destination: "addr",
	Columns: []schema.Column{{Name: "addr", Type: "IPv6"}, {Name: "value", Type: "UInt32"}},
},
	store.Column("addr", func(s *sample) *netip.Addr { return &s.addr }),
	store.Column("value", func(s *sample) *uint32 { return &s.value }),
)

var workflows = map[string]workflow{
	"fetch": {remote: true, run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fetch(ctx, db, dest, t, iris.ByMeasurement(measurements[t.Input]))
	}},
	"fetch a study": {
		remote: true, cumulative: true, deletes: true,
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			return fetch(ctx, db, dest, t, firstDays(1+t.Input))
		},
	},
	"compute": {
		run: compute("fetch"), reads: "fetch",
		varying: "sequence_number, production_timestamp", sequence: "sequence_number",
	},
	"compute a study": {
		run: compute("fetch a study"), reads: "fetch a study",
		varying: "sequence_number, production_timestamp", sequence: "sequence_number", cumulative: true, deletes: true,
	},
	"drop a measurement": {
		cumulative: true, deletes: true,
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			days := 2 - t.Input
			t.Input = 1
			return fetch(ctx, db, dest, t, firstDays(days))
		},
		change: func(ctx context.Context, db *store.Store, dest store.Destination, _ task) (stats mpat.Stats, err error) {
			if _, err := db.DropMeasurement(ctx, dest.Table, measurements[1].String()); !errors.Is(err, store.ErrNoMeasurement) {
				return stats, err
			}
			return stats, nil // an earlier run has dropped it
		},
	},
	"load with repeats": {
		varying: "trace_id", cumulative: true,
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			var inputs []store.Input[traces.Reply]
			for i, file := range []int{0, 1, 0, 1}[:1+3*t.Input] {
				inputs = append(inputs, store.Input[traces.Reply]{ID: fmt.Sprint(i), Version: "1", Rows: traces.Files(t.Warts[file:file+1], traces.Options{})})
			}
			return traces.Codec.Load(ctx, db, dest, inputs...)
		},
	},
	"sink": {given: true, run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		var rows []sample
		for i := range 200 + 400*t.Input { // the new rows repeat the old ones, and each other
			rows = append(rows, sample{netip.AddrFrom4([4]byte{11, 0, byte(i), 1}), uint32(i % 256)})
		}
		return mpat.From(mpat.Items(rows...)).Run(ctx, sampleCodec.Sink(db, dest))
	}},
	"links": {reads: "compute", run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fie.Links(resultTable("compute", t.Input), nil, fie.AnalysisOptions{ChunkRows: 900}).Run(ctx, db, dest)
	}},
	"diff": {reads: "compute", run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fie.Diff(resultTable("compute", 1-t.Input), resultTable("compute", t.Input), fie.AnalysisOptions{ChunkRows: 1200}).Run(ctx, db, dest)
	}},
	"load": {varying: "trace_id", run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return traces.Load(ctx, db, t.Warts[t.Input:t.Input+1], dest, traces.Options{})
	}},
	"prefixes": {varying: "fetched_at", run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		prefixes := map[uint32][]string{}
		for i := range 1000 + 2000*t.Input {
			asn := uint32(1 + i%4)
			prefixes[asn] = append(prefixes[asn], fmt.Sprintf("%d.%d.%d.0/24", 11+t.Input, i/256, i%256))
		}
		server := ripetest.NewServer(ripetest.Options{Prefixes: prefixes})
		defer server.Close()
		server.Fail(2, ripetest.Cut(), ripetest.Maintenance())
		client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL, RetryDelay: time.Millisecond})
		if err != nil {
			return mpat.Stats{}, err
		}
		return client.ASNs(1, 2, 3, 4).On(time.Date(2025, 6, 1+t.Input, 0, 0, 0, 0, time.UTC), ripe.Dawn).Fetch(ctx, db, dest)
	}},
	"stream": {
		varying: "sequence_number", sequence: "sequence_number", given: true, live: true,
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			var scripts []retinatest.Script
			for some := range slices.Chunk(retinatest.Generate(uint64(t.Input), 500+1500*t.Input), 500) {
				scripts = append(scripts, retinatest.Script{retinatest.Send(some...), retinatest.Cut()})
			}
			server := retinatest.NewServer(append(scripts, retinatest.Script{retinatest.Raw("")})...)
			defer server.Close()
			client, err := retina.NewClient(retina.Options{Endpoint: server.URL, RetryDelay: time.Millisecond})
			if err != nil {
				return mpat.Stats{}, err
			}
			sameCapture := func(f fie.FIE) fie.FIE { f.MeasurementID = "capture"; return f } // so that runs can be compared
			return mpat.Map(client.FIEs(), sameCapture).Rebatch(500, 0).Run(ctx, fie.Codec.Stream(db, dest))
		},
	},
}

// resultTable names the table with the expected result of a workflow for an input.
func resultTable(name string, input int) string {
	return fmt.Sprint(strings.ReplaceAll(name, " ", "_"), input)
}

func (t task) run(ctx context.Context, table string) (mpat.Stats, error) {
	if t.Dir != "" {
		return t.convertAndBin(ctx)
	}
	db, err := store.Open(ctx, t.DSN, store.Options{Cluster: t.Cluster, Patience: t.Patience})
	if err != nil {
		return mpat.Stats{}, err
	}
	defer db.Close()
	w := workflows[t.Workflow]
	if w.change != nil && t.Policy == store.Append {
		w.run = w.change
	}
	return w.run(ctx, db, store.Destination{Table: table, Policy: t.Policy}, t)
}
