package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const contentsTable = server.ReservedPrefix + "contents"

const contentsDDL = "CREATE TABLE IF NOT EXISTS " + contentsTable + ` (table_id UUID, revision UInt64, contents String CODEC(ZSTD(1)))
ENGINE = ReplacingMergeTree(revision) ORDER BY table_id SETTINGS ` + server.DurableSettings

// Contents say what a table holds. They are stored as JSON, so the field names are a
// stored format. The zero value describes an empty table.
type Contents struct {
	Revision uint64   // rises with each save, so that a save that arrives late has no effect
	WriteID  string   `json:",omitempty"` // of the last write
	Marks    []uint64 `json:",omitempty"` // the table's [server.Version.Marks] after that write
	Sequence string   `json:",omitempty"` // the name of the sequence column
	Next     uint64   `json:",omitempty"` // the next unused sequence number
	// Measurements are keyed by measurement_id. Rows without one are under "".
	Measurements map[string]*Measurement `json:",omitempty"`
	// Unconfirmed is the checksum of the last write's rows. It is set only if that write's program died
	// during the commit, so that a rerun can recognise the rows and skip them.
	Unconfirmed string `json:",omitempty"`

	Unsaved bool `json:"-"` // these differ from the saved contents, because another program has changed the table
}

// A Measurement is the rows of a table that have one measurement_id.
type Measurement struct {
	Rows      uint64
	Pieces    []Piece `json:",omitempty"`
	PieceRows uint64  `json:",omitempty"` // the number of rows in Pieces; Rows differs if another program has added or deleted some
	// Altered says that rows were added, changed or deleted outside of any piece. In a table of traces,
	// pieces with sequence numbers from IntactFrom on were stored after that, and are not affected.
	Altered    bool   `json:",omitempty"`
	IntactFrom uint64 `json:",omitempty"`
}

// Measurement returns the entry for an id, and adds it if it is missing.
func (c *Contents) Measurement(id string) *Measurement {
	if c.Measurements == nil {
		c.Measurements = map[string]*Measurement{}
	}
	if c.Measurements[id] == nil {
		c.Measurements[id] = &Measurement{}
	}
	return c.Measurements[id]
}

// Save stores the contents for the table with that UUID. It is safe to repeat.
func (c *Contents) Save(ctx context.Context, db *server.Database, tableID string) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return insertOrCreate(ctx, db, contentsDDL, func() error {
		return db.Head.Exec(ctx, "INSERT INTO %s SELECT %s, %d, %s", contentsTable, sqltext.String(tableID), c.Revision, sqltext.String(string(text)))
	})
}

// Saved returns the contents that were last saved for the table with that UUID.
func Saved(ctx context.Context, db *server.Database, tableID string) (*Contents, error) {
	texts, err := server.List[string](ctx, db.Head, "SELECT contents FROM "+contentsTable+
		" WHERE table_id = "+sqltext.String(tableID)+" ORDER BY revision DESC LIMIT 1")
	c := &Contents{}
	switch {
	case server.IsMissingTable(err):
		return c, nil
	case len(texts) == 0:
		return c, err
	}
	return c, json.Unmarshal([]byte(texts[0]), c)
}

// Current returns what a table holds now, and its version. If other programs have changed
// the table since its contents were saved, it finds the measurements that they touched.
// sequence is the name of the table's sequence column, if it has one.
func Current(ctx context.Context, db *server.Database, t *server.Table, sequence string) (*Contents, server.Version, error) {
	c, err := Saved(ctx, db, t.ID)
	if err != nil {
		return nil, server.Version{}, err
	}
	now, err := db.VersionOf(ctx, t)
	if err != nil {
		return nil, now, err
	}
	var rows uint64
	for _, m := range c.Measurements {
		rows += m.Rows
	}
	if !t.Has(sequence) {
		sequence = ""
	}
	if sequence != c.Sequence || now.Marks == nil || !slices.Equal(now.Marks, c.Marks) || now.Rows != rows {
		err = c.survey(ctx, db, t, sequence, now)
	}
	return c, now, err
}

// MeasurementOf is the SQL for the key of a row in [Contents.Measurements].
func MeasurementOf(t schema.Table) string {
	if c, _ := t.Column(schema.MeasurementID); strings.HasSuffix(strings.TrimRight(c.Type, ")"), "String") && !strings.Contains(c.Type, "Nullable") {
		return c.Name
	}
	return "''"
}

// survey counts each measurement's rows. It marks a measurement as altered if its count has
// changed, or if it has a data part that is newer than the saved contents.
func (c *Contents) survey(ctx context.Context, db *server.Database, t *server.Table, sequence string, now server.Version) error {
	next, part := "0", "''"
	if sequence != "" {
		next = "max(" + schema.Quote(sequence) + ") + 1"
	}
	hasMarks := now.Marks != nil && len(now.Marks) == len(c.Marks)
	if hasMarks {
		part = "_part"
	}
	rows, touched := map[string]uint64{}, map[string]bool{}
	nodes, name := db.Storage(t)
	for i, n := range nodes {
		var (
			id                 string
			count, mark, after uint64
		)
		err := n.Each(ctx, fmt.Sprintf(`SELECT toString(_id), sum(_rows), max(%s), toUInt64(max(_next))
			FROM (SELECT %s AS _id, %s AS _in, count() AS _rows, %s AS _next FROM %s GROUP BY _id, _in HAVING _rows > 0) GROUP BY _id`,
			sqltext.PartMark("_in"), MeasurementOf(t.Table), part, next, schema.Quote(name)), func() {
			rows[id] += count
			touched[id] = touched[id] || !hasMarks || mark > c.Marks[i]
			c.Next = max(c.Next, after)
		}, &id, &count, &mark, &after)
		if err != nil {
			return err
		}
	}
	for id, m := range c.Measurements {
		if rows[id] == 0 && (m.Rows > 0 || len(rows) == 0) { // emptying a table also forgets its pieces that had no rows
			delete(c.Measurements, id)
		}
	}
	for id, count := range rows {
		if m := c.Measurement(id); touched[id] || m.Rows != count {
			m.Rows, m.Altered, m.IntactFrom = count, true, c.Next
		}
	}
	c.Marks, c.Sequence, c.Unsaved = now.Marks, sequence, true
	return nil
}
