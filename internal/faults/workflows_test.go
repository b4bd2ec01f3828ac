//go:build linux

package faults

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/retina/retinatest"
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

	Iris         iris.Options
	Measurements [2]uuid.UUID
}

type workflow struct {
	run      func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error)
	varying  string // columns that differ from run to run
	sequence string // a column that must be unique
	remote   bool   // it reads from a service
}

var workflows = map[string]workflow{
	"fetch": {remote: true, run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
		t.Iris.Attempts, t.Iris.RetryDelay, t.Iris.IdleTimeout = 3, 10*time.Millisecond, t.Patience
		client, err := iris.NewClient(t.Iris)
		if err != nil {
			return mpat.Stats{}, err
		}
		return client.Fetch(ctx, db, iris.ByMeasurement(t.Measurements[t.Input]), dest, iris.FetchOptions{Full: true, ChunkSize: 1500})
	}},
	"compute": {
		varying: "sequence_number, production_timestamp", sequence: "sequence_number",
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			return fie.Compute(ctx, db, inputTable("results", t.Input), dest, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkSize: 8})
		},
	},
	"pipeline": {
		varying: "sequence_number", sequence: "sequence_number",
		run: func(ctx context.Context, db *store.Store, dest store.Destination, t task) (mpat.Stats, error) {
			dest.Origin.Source = inputTable("generated", t.Input)
			return mpat.From(mpat.Items(retinatest.Generate(uint64(t.Input), 2000)...)).Run(ctx, fie.Codec.Sink(db, dest))
		},
	},
}

func inputTable(name string, input int) string { return name + string(rune('0'+input)) }

func (t task) run(ctx context.Context, table string) (mpat.Stats, error) {
	db, err := store.Open(ctx, t.DSN, store.Options{Cluster: t.Cluster, Patience: t.Patience})
	if err != nil {
		return mpat.Stats{}, err
	}
	defer db.Close()
	return workflows[t.Workflow].run(ctx, db, store.Destination{Table: table, Policy: t.Policy}, t)
}
