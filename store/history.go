package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/version"
)

// A Provenance says where rows came from, in words for people.
type Provenance struct {
	Source    string // such as a service's address, files or a table
	Selection string // which of the source's data was taken
	Method    string // options that shaped the rows, such as FIE policies
}

// A Record describes one write to a table.
type Record struct {
	Provenance
	Policy  Policy
	Rows    uint64    // that the write added
	Time    time.Time // when it began
	Version string    // of mpat
}

// History lists the writes whose rows a table holds, oldest first. It knows
// nothing of what other programs did to the table.
func (s *Store) History(ctx context.Context, table string) ([]Record, error) {
	t, err := s.server.RequireTable(ctx, table)
	if err != nil {
		return nil, err
	}
	saved, err := catalog.History(ctx, s.server, t.ID)
	var records []Record
	for _, r := range saved {
		record := Record{Provenance: Provenance{r.Source, r.Selection, r.Method}, Rows: r.Rows, Time: r.Time, Version: r.Version}
		err = errors.Join(err, record.Policy.UnmarshalText([]byte(r.Policy)))
		records = append(records, record)
	}
	return records, err
}

// record returns the history record of a write to d; the commit adds the rows and the time. Empty fields of d's
// provenance are taken from fallback.
func (d Destination) record(fallback Provenance) catalog.Record {
	return catalog.Record{
		Source: cmp.Or(d.Provenance.Source, fallback.Source), Selection: cmp.Or(d.Provenance.Selection, fallback.Selection),
		Method: cmp.Or(d.Provenance.Method, fallback.Method), Policy: d.Policy.String(), Version: version.Module(),
	}
}
