//go:build linux

package faults

import (
	"context"
	"fmt"
	"slices"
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
	"github.com/mpat-go/mpat/store"
)

// patience is short, so that a run meets both faults that pass and faults that last.
const patience = 700 * time.Millisecond

// A task is one run of a workflow, which a child process gets as JSON.
type task struct {
	Workflow     string
	Input        int // 0 gives the destination's old rows, and 1 the new ones
	Policy       store.Policy
	DSN, Cluster string
	Patience     time.Duration

	Iris         struct{ Endpoint, Username, Password string }
	Measurements [2]uuid.UUID
	Warts        []string
	Dir          string // if set, the task is to convert and bin the warts files there
}

type workflow struct {
	run      func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error)
	varying  string // columns that differ from run to run
	sequence string // a column that must be unique
	remote   bool   // it reads from Iris
	live     bool   // it is a stream, which keeps what it has stored
}

var workflows = map[string]workflow{
	"fetch": {remote: true, run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		client, err := iris.NewClient(iris.Options{
			Endpoint: t.Iris.Endpoint, Username: t.Iris.Username, Password: t.Iris.Password,
			Attempts: 3, RetryDelay: 10 * time.Millisecond, IdleTimeout: t.Patience,
		})
		if err != nil {
			return mpat.Stats{}, err
		}
		return client.Fetch(ctx, db, iris.ByMeasurement(t.Measurements[t.Input]), dest, iris.FetchOptions{Full: true, ChunkRows: 1500})
	}},
	"compute": {
		varying: "sequence_number, production_timestamp", sequence: "sequence_number",
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			return fie.Compute(ctx, db, inputTable("results", t.Input), dest, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkPrefixes: 8})
		},
	},
	"links": {run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fie.Links(inputTable("fies", t.Input), nil, fie.AnalysisOptions{ChunkRows: 900}).Run(ctx, db, dest)
	}},
	"diff": {run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		return fie.Diff(inputTable("fies", 1-t.Input), inputTable("fies", t.Input), fie.AnalysisOptions{ChunkRows: 1200}).Run(ctx, db, dest)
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
		return client.ASNs(1, 2, 3, 4).On(time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC), ripe.Dawn).Fetch(ctx, db, dest)
	}},
	"stream": {
		varying: "sequence_number", sequence: "sequence_number", live: true,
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

func inputTable(name string, input int) string { return name + string(rune('0'+input)) }

func (t task) run(ctx context.Context, table string) (mpat.Stats, error) {
	if t.Dir != "" {
		return t.convertAndBin(ctx)
	}
	db, err := store.Open(ctx, t.DSN, store.Options{Cluster: t.Cluster, Patience: t.Patience})
	if err != nil {
		return mpat.Stats{}, err
	}
	defer db.Close()
	return workflows[t.Workflow].run(ctx, db, store.Destination{Table: table, Policy: t.Policy}, t)
}
