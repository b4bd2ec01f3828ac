package staging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
)

var errTakenOver = fmt.Errorf("it took over while this one was cut off from the server: %w", server.ErrBusy)

// takenOver turns the error for a missing table into errTakenOver, because a run that claims an area
// renames or drops the previous run's tables.
func takenOver(err error) error {
	if server.IsMissingTable(err) {
		return errTakenOver
	}
	return err
}

// A journal is a table that says what a write is about to do, so that a later run
// can finish or undo it. That run first renames the journal, which stops the writer
// at its next step if it is still alive.
type journal struct {
	db      *server.Database
	area    string // see [Write.area]
	table   string
	entries []entry
}

// An entry has one field set. It is stored as JSON, so the field names are a stored format.
type entry struct {
	Begin  *beginning `json:",omitempty"`
	Chunk  *Chunk     `json:",omitempty"`
	Trim   *trim      `json:",omitempty"`
	Shards []string   `json:",omitempty"` // shard tables to drop at the end, unless they are in use
	Commit *commit    `json:",omitempty"`
	Closed bool       `json:",omitempty"` // the commit needs nothing more: it is complete, or can no longer happen
}

type beginning struct {
	WriteID string
	Job     string // see [Job.ID]
	Sharded bool
	Time    time.Time
}

// A Chunk is rows that entered the staging table together.
type Chunk struct {
	Key    string           `json:",omitempty"` // identifies the chunk to a resumed write; empty if a rerun cannot use it
	Next   uint64           `json:",omitempty"` // the sequence number after its last row's, if the writer needs that
	Counts map[string]int64 `json:",omitempty"` // for the run's statistics
	// Bundled has the keys of further chunks that shared its attempt. Counts and Rows include theirs.
	Bundled []string `json:",omitempty"`
	// [Write.Keep] sets the rest.
	Table string   `json:",omitempty"` // of the attempt that held the rows
	Rows  []uint64 // on each node
}

// Keys returns the chunk's own key and the bundled keys.
func (c Chunk) Keys() []string { return append([]string{c.Key}, c.Bundled...) }

// countChunks counts bundled chunks too.
func countChunks(chunks []Chunk) (n int) {
	for _, c := range chunks {
		n += 1 + len(c.Bundled)
	}
	return n
}

// Total is the number of the chunk's rows.
func (c Chunk) Total() uint64 { return sum(c.Rows) }

func sum(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// A trim deletes rows from the staging table. It is journaled twice: without Rows before the
// deletion, and with Rows after it.
type trim struct {
	Chunks int      // how many of the first chunks remain whole
	Rows   []uint64 // that remain on each node
}

// A commit is the step that changes the destination.
type commit struct {
	catalog.Record
	Contents *catalog.Contents `json:",omitempty"` // of the destination after the commit; nil if they are not tracked
	Checksum string            `json:",omitempty"` // see [Commit.Checksum]

	// Move is true if the commit moves the staged rows into the destination, and false for a swap.
	Move     bool   `json:",omitempty"`
	Replaced string `json:",omitempty"` // see [Commit.Replaced]
	Numbered bool   `json:",omitempty"` // the rows have a sequence, so the move needs no snapshot
	Ready    bool   `json:",omitempty"` // the replaced rows are gone and the snapshot is made, so the move may have begun
	Snapshot string `json:",omitempty"` // see [move.snapshot]

	// Before marks a move in a journal of format version 1, and is the destination's number of rows before it.
	Before *uint64 `json:",omitempty"`
}

func (j *journal) create(ctx context.Context, first beginning) error {
	j.entries = nil
	err := j.db.Retry(ctx, func(ctx context.Context) error {
		return j.db.Head.Exec(ctx, "CREATE TABLE IF NOT EXISTS %s (step UInt32, entry String) ENGINE = MergeTree ORDER BY step SETTINGS %s",
			j.table, server.DurableSettings)
	})
	if err != nil {
		return err
	}
	return j.add(ctx, entry{Begin: &first})
}

func (j *journal) add(ctx context.Context, e entry) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	step := len(j.entries)
	j.entries = append(j.entries, e) // even if the insert fails, since the server may have stored it
	return takenOver(j.db.Retry(ctx, func(ctx context.Context) error {
		return j.db.Head.WithQueryID(j.stepID(step)).Exec(ctx, "INSERT INTO %s SELECT %d, %s", j.table, step, sqltext.String(string(text)))
	}))
}

// checkOwned fails if another run has taken the journal.
func (j *journal) checkOwned(ctx context.Context) error {
	_, err := j.db.Head.Count(ctx, j.table)
	return takenOver(err)
}

// stepID is the query id of the insert of an entry.
func (j *journal) stepID(step int) string { return fmt.Sprint(j.area, "step", step) }

// loadFinal loads a journal that this run has just renamed. The earlier run may still be inserting
// the next entry, since a rename does not stop a running insert. So the journal is loaded a second time
// under that insert's query id, which the server refuses until the insert has ended.
func (j *journal) loadFinal(ctx context.Context) error {
	if err := j.load(ctx, j.db.Reader); err != nil {
		return err
	}
	return j.load(ctx, j.db.Reader.WithQueryID(j.stepID(len(j.entries))))
}

func (j *journal) load(ctx context.Context, n server.Node) error {
	texts, err := server.List[string](ctx, n, "SELECT entry FROM "+j.table+" ORDER BY step LIMIT 1 BY step")
	j.entries = make([]entry, len(texts))
	for i, text := range texts {
		err = errors.Join(err, json.Unmarshal([]byte(text), &j.entries[i]))
	}
	return err
}

// beginning is the zero value if the journal is empty.
func (j *journal) beginning() beginning {
	if len(j.entries) == 0 || j.entries[0].Begin == nil {
		return beginning{}
	}
	return *j.entries[0].Begin
}

// staged returns the chunks in the staging table, and its number of rows on each
// node. The rows are nil if a trim was cut short.
func (j *journal) staged(nodes int) (chunks []Chunk, rows []uint64) {
	rows = make([]uint64, nodes)
	for _, e := range j.entries {
		switch {
		case e.Trim != nil:
			chunks, rows = chunks[:e.Trim.Chunks], slices.Clone(e.Trim.Rows)
		case e.Chunk != nil:
			chunks = append(chunks, *e.Chunk)
			for i := range rows {
				rows[i] += e.Chunk.Rows[i]
			}
		}
	}
	return chunks, rows
}

// openCommit returns the commit that was journaled and not yet closed, or nil.
func (j *journal) openCommit() *commit {
	for _, e := range slices.Backward(j.entries) {
		if e.Commit != nil || e.Closed {
			return e.Commit
		}
	}
	return nil
}
