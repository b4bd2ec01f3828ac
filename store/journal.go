package store

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

var errTakenOver = fmt.Errorf("it took over while this one was cut off from the server: %w", ErrBusy)

// A journal is a table that says what a write is about to do, so that a later run
// can finish or undo it. That run first renames it, which stops the writer at its
// next step, should it still be alive.
type journal struct {
	db      *Store
	table   string
	entries []entry
}

// An entry has one field set.
type entry struct {
	Begin  *beginning `json:",omitempty"`
	Chunk  *kept      `json:",omitempty"`
	Shards []string   `json:",omitempty"` // shard tables to drop at the end, unless they are in use
	Commit *commit    `json:",omitempty"`
}

type beginning struct {
	WriteID string
	Job     string // digest of the source and the arguments; empty if the write cannot resume
	Basis   string // digest of the destination
	Sharded bool
	Time    time.Time
}

// kept is a finished chunk. Only the last one may not have left its part yet.
type kept struct {
	Index int
	Part  string
	Rows  []uint64 // on each node
}

// A commit is the step that changes the destination.
type commit struct {
	Record
	Table   string
	WriteID string
	Job     string
	TableID string  // of the destination afterwards
	Before  *uint64 `json:",omitempty"` // its rows before, if the new ones are moved in; nil for a swap
}

func (j *journal) create(ctx context.Context, first entry) error {
	j.entries = nil
	err := j.db.retry(ctx, func(ctx context.Context) error {
		return j.db.head.change(ctx, "CREATE TABLE IF NOT EXISTS %s (step UInt32, entry String) ENGINE = MergeTree ORDER BY step", j.table)
	})
	if err != nil {
		return err
	}
	return j.add(ctx, first)
}

func (j *journal) add(ctx context.Context, e entry) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	step := len(j.entries)
	j.entries = append(j.entries, e) // also if the insert fails, for it may have arrived
	return takenOver(j.db.retry(ctx, func(ctx context.Context) error {
		return j.db.head.change(ctx, "INSERT INTO %s VALUES (%d, unhex('%s'))", j.table, step, hex.EncodeToString(text))
	}))
}

// checkOwned fails if another run has taken the journal.
func (j *journal) checkOwned(ctx context.Context) error {
	_, err := j.db.head.count(ctx, j.table)
	return takenOver(err)
}

func takenOver(err error) error {
	if hasCode(err, codeUnknownTable) {
		return errTakenOver
	}
	return err
}

func (j *journal) load(ctx context.Context) error {
	texts, err := list[string](ctx, j.db.head, "SELECT entry FROM "+j.table+" ORDER BY step LIMIT 1 BY step")
	j.entries = make([]entry, len(texts))
	for i, text := range texts {
		err = errors.Join(err, json.Unmarshal([]byte(text), &j.entries[i]))
	}
	return err
}

func (j *journal) beginning() *beginning {
	if len(j.entries) == 0 {
		return nil
	}
	return j.entries[0].Begin
}

func (j *journal) chunks() []kept {
	var chunks []kept
	for _, e := range j.entries {
		if e.Chunk != nil {
			chunks = append(chunks, *e.Chunk)
		}
	}
	return chunks
}

// staged is the number of rows in the finished chunks on one node.
func (j *journal) staged(node int) (rows uint64) {
	for _, e := range j.entries {
		if e.Chunk != nil {
			rows += e.Chunk.Rows[node]
		}
	}
	return rows
}

// commit is the last one that was attempted, or nil.
func (j *journal) commit() *commit {
	for _, e := range slices.Backward(j.entries) {
		if e.Commit != nil {
			return e.Commit
		}
	}
	return nil
}
