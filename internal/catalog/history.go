// Package catalog keeps what mpat knows of each table: the history of its writes, and
// its contents, which say what an append may skip. Both are stored under the table's
// UUID, so they follow a rename and start anew when the table is replaced.
package catalog

import (
	"context"
	"time"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
)

const historyTable = server.ReservedPrefix + "history"

const historyDDL = "CREATE TABLE IF NOT EXISTS " + historyTable + ` (
	table_id UUID, write_id String, table String, time DateTime64(3, 'UTC'), policy String, rows UInt64,
	source String, selection String, method String, version String
) ENGINE = ReplacingMergeTree(rows) ORDER BY (table_id, write_id) SETTINGS ` + server.DurableSettings

// maxTextBytes limits each text of a record, which may be a long list of files.
const maxTextBytes = 32 << 10

// A Record describes one write. Journals store it as JSON, so its field names are a stored format.
type Record struct {
	Table, TableID            string // TableID is the table's UUID after the write
	WriteID                   string
	Source, Selection, Method string
	Policy                    string
	Rows                      uint64
	Time                      time.Time
	Version                   string
}

// Save adds the record to the history. It is safe to repeat: if a write saves several
// records, as a stream does, the history shows the one with the most rows.
func (r Record) Save(ctx context.Context, db *server.Database) error {
	text := func(text string) string {
		if len(text) > maxTextBytes {
			text = text[:maxTextBytes] + "..."
		}
		return sqltext.String(text)
	}
	return insertOrCreate(ctx, db, historyDDL, func() error {
		return db.Head.Exec(ctx, "INSERT INTO %s SELECT %s, %s, %s, fromUnixTimestamp64Milli(%d), %s, %d, %s, %s, %s, %s", historyTable,
			text(r.TableID), text(r.WriteID), text(r.Table), r.Time.UnixMilli(), text(r.Policy), r.Rows,
			text(r.Source), text(r.Selection), text(r.Method), text(r.Version))
	})
}

// IsSaved reports whether the history has a record of this write.
func (r Record) IsSaved(ctx context.Context, db *server.Database) (saved bool, err error) {
	err = db.Head.Row(ctx, "SELECT toBool(count() > 0) FROM "+historyTable+" WHERE table_id = "+sqltext.String(r.TableID)+
		" AND write_id = "+sqltext.String(r.WriteID), &saved)
	if server.IsMissingTable(err) {
		return false, nil
	}
	return saved, err
}

// insertOrCreate runs an insert. If the table is missing, it creates the table and inserts again.
func insertOrCreate(ctx context.Context, db *server.Database, ddl string, insert func() error) error {
	if err := insert(); !server.IsMissingTable(err) {
		return err
	}
	if err := db.Head.Exec(ctx, "%s", ddl); err != nil {
		return err
	}
	return insert()
}

// History lists the records of the table with that UUID, oldest first.
func History(ctx context.Context, db *server.Database, tableID string) (records []Record, err error) {
	var r Record
	err = db.Reader.Each(ctx, "SELECT source, selection, method, policy, rows, time, version FROM "+historyTable+
		" FINAL WHERE table_id = "+sqltext.String(tableID)+" ORDER BY time", func() { records = append(records, r) },
		&r.Source, &r.Selection, &r.Method, &r.Policy, &r.Rows, &r.Time, &r.Version)
	if server.IsMissingTable(err) {
		return nil, nil
	}
	return records, err
}
