package store

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A Provenance says where rows came from, in words for people.
type Provenance struct {
	Source    string // such as a service's address, files or a table
	Selection string // which of its data
	Method    string // options that shaped the rows, such as FIE policies
}

func (o Provenance) or(fallback Provenance) Provenance {
	return Provenance{cmp.Or(o.Source, fallback.Source), cmp.Or(o.Selection, fallback.Selection), cmp.Or(o.Method, fallback.Method)}
}

// A Record describes one write to a table.
type Record struct {
	Provenance
	Policy  Policy
	Rows    uint64    // that the write added
	Time    time.Time // when it began
	Version string    // of mpat
}

const historyTable = reservedPrefix + "history"

// Records belong to a table's UUID, so that they follow a rename, and so that the
// record of a table that is yet to be swapped in appears with its rows.
const historyDDL = "CREATE TABLE IF NOT EXISTS " + historyTable + ` (
	table_id UUID, write_id String, table String, time DateTime64(3, 'UTC'), policy String, rows UInt64,
	source String, selection String, method String, version String
) ENGINE = ReplacingMergeTree(rows) ORDER BY (table_id, write_id)`

// maxProvenanceBytes keeps a record, even one with a long list of files, within a statement's size.
const maxProvenanceBytes = 32 << 10

// History lists the writes whose rows a table holds, oldest first. It knows
// nothing of what other programs did to the table.
func (s *Store) History(ctx context.Context, table string) ([]Record, error) {
	t, err := s.require(ctx, table)
	if err != nil {
		return nil, err
	}
	var (
		records []Record
		r       Record
		policy  string
	)
	err = s.head.each(ctx, "SELECT source, selection, method, policy, rows, time, version FROM "+historyTable+
		" FINAL WHERE table_id = "+sqltext.String(t.id)+" ORDER BY time", func() error {
		err := r.Policy.UnmarshalText([]byte(policy))
		records = append(records, r)
		return err
	}, &r.Source, &r.Selection, &r.Method, &policy, &r.Rows, &r.Time, &r.Version)
	if hasCode(err, codeUnknownTable) {
		return nil, nil
	}
	return records, err
}

// record is safe to repeat: of a write's records, the one with the most rows counts.
func (s *Store) record(ctx context.Context, c commit) error {
	if err := s.head.change(ctx, historyDDL); err != nil {
		return err
	}
	text := sqltext.String
	return s.head.change(ctx, "INSERT INTO %s SELECT %s, %s, %s, fromUnixTimestamp64Milli(%d), %s, %d, %s, %s, %s, %s", historyTable,
		text(c.TableID), text(c.WriteID), text(c.Table), c.Time.UnixMilli(), text(c.Policy.String()), c.Rows,
		text(c.Source), text(c.Selection), text(c.Method), text(c.Version))
}

// inheritHistory gives a table the records of the one whose rows it took over.
func (s *Store) inheritHistory(ctx context.Context, from, to string) error {
	return s.head.change(ctx, "INSERT INTO %s SELECT %s, * EXCEPT table_id FROM %[1]s WHERE table_id = %[3]s",
		historyTable, sqltext.String(to), sqltext.String(from))
}

func (o Provenance) shortened() Provenance {
	for _, text := range []*string{&o.Source, &o.Selection, &o.Method} {
		if len(*text) > maxProvenanceBytes {
			*text = (*text)[:maxProvenanceBytes] + "..."
		}
	}
	return o
}

var version = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/mpat-go/mpat" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})
