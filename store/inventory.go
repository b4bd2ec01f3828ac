package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// An Extent is a number of rows and the span of time that they cover.
type Extent struct {
	Rows        uint64
	First, Last time.Time // zero if the rows have no time
}

func (e Extent) plus(other Extent) Extent {
	if e.First.IsZero() || !other.First.IsZero() && other.First.Before(e.First) {
		e.First = other.First
	}
	if other.Last.After(e.Last) {
		e.Last = other.Last
	}
	e.Rows += other.Rows
	return e
}

// A Summary describes a table.
type Summary struct {
	Name   string
	Layout string // as [schema.Recognize] names it; empty if the table has none of mpat's layouts
	Engine string
	Extent        // zero for a view, whose query is not run
	Bytes  uint64 // on disk; 0 for a sharded table unless [Options.Cluster] names its cluster
	Err    error  // why the table cannot be read, if it cannot
}

// Tables summarises the database's tables, in order of their names. It leaves out mpat's internal tables and the shard
// tables. A table that cannot be read is listed with its error.
func (s *Store) Tables(ctx context.Context) ([]Summary, error) {
	names, err := s.server.Reader.TableNames(ctx, "")
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var summaries []Summary
	for _, name := range slices.DeleteFunc(names, server.IsInternal) {
		summary, err := s.Summarize(ctx, name)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if summary.Name, summary.Err = name, err; !errors.Is(err, ErrNoTable) { // it may have been dropped meanwhile
			summaries = append(summaries, summary)
		}
	}
	return summaries, nil
}

// Summarize describes one table, or returns [ErrNoTable].
func (s *Store) Summarize(ctx context.Context, name string) (Summary, error) {
	t, err := s.server.RequireTable(ctx, name)
	if err != nil {
		return Summary{}, err
	}
	layout, _ := schema.Recognize(t.Table)
	summary := Summary{Name: name, Layout: layout.Name, Engine: t.Engine}
	if t.Engine != "Distributed" && !strings.HasSuffix(t.Engine, "MergeTree") && !strings.HasSuffix(t.Engine, "Log") && t.Engine != "Memory" {
		return summary, nil
	}
	var row extentRow
	if err := s.server.Reader.Row(ctx, "SELECT "+extentSQL(t.Table)+" FROM "+schema.Quote(name), &row.rows, &row.first, &row.last); err != nil {
		return summary, err
	}
	summary.Extent = row.extent()
	nodes, stored := s.server.Storage(t)
	for _, n := range nodes {
		var bytes uint64
		err := n.Conn().QueryRow(ctx, "SELECT ifNull(total_bytes, 0) FROM system.tables WHERE database = currentDatabase() AND name = "+sqltext.String(stored)).Scan(&bytes)
		if summary.Bytes += bytes; err != nil {
			return summary, err
		}
	}
	return summary, nil
}

// An extentRow receives the columns that [extentSQL] selects.
type extentRow struct {
	rows        uint64
	first, last int64
}

func (r extentRow) extent() Extent {
	if r.last == 0 {
		return Extent{Rows: r.rows}
	}
	return Extent{r.rows, time.Unix(r.first, 0).UTC(), time.Unix(r.last, 0).UTC()}
}

// extentSQL returns a select list for the number of rows and their first and last time, in Unix seconds. It uses the
// layout's time column, or all DateTime columns if the table has none. A time of 0 means unknown, and is ignored.
func extentSQL(t schema.Table) string {
	layout, _ := schema.Recognize(t)
	var firsts, lasts []string
	for _, c := range t.Columns {
		if c.Name == layout.Time || layout.Time == "" && strings.HasPrefix(c.Type, "DateTime") {
			seconds := "toInt64(" + schema.Quote(c.Name) + ")"
			firsts, lasts = append(firsts, fmt.Sprintf("minIf(%s, %[1]s > 0)", seconds)), append(lasts, "max("+seconds+")")
		}
	}
	return fmt.Sprintf("count(), toInt64(arrayMin(arrayFilter(t -> t > 0, [0, %s]))), toInt64(arrayMax([0, %s]))",
		cmp.Or(strings.Join(firsts, ", "), "0"), cmp.Or(strings.Join(lasts, ", "), "0"))
}

// A Measurement describes the rows of one measurement in a table of replies or FIEs.
type Measurement struct {
	Platform, ID string // both empty for rows whose origin is unknown
	Extent
	Agents []Agent // in order of their names
}

// An Agent describes the rows of one agent in a [Measurement].
type Agent struct {
	Name  string       // empty if unknown
	Addrs []netip.Addr // its public addresses, if the table has them
	Extent
}

// Measurements lists a table's measurements, oldest first, each with its agents. A table without the columns platform
// and measurement_id has a single measurement, whose Platform and ID are empty.
func (s *Store) Measurements(ctx context.Context, table string) ([]Measurement, error) {
	t, err := s.server.RequireTable(ctx, table)
	if err != nil {
		return nil, err
	}
	identity := make([]string, len(identityColumns))
	for i, name := range identityColumns {
		if identity[i] = "''"; t.Has(name) {
			identity[i] = name
		}
	}
	var (
		measurements               []Measurement
		platform, id, name, public string
		row                        extentRow
	)
	err = s.server.Reader.Each(ctx, fmt.Sprintf(`SELECT toString(_p) AS p, toString(_m) AS m, toString(_n) AS n, toString(_a) AS a, * EXCEPT (_p, _m, _n, _a)
		FROM (SELECT %s AS _p, %s AS _m, %s AS _n, %s AS _a, %s FROM %s GROUP BY _p, _m, _n, _a HAVING count() > 0) ORDER BY p, m, n, a`,
		identity[0], identity[1], identity[2], identity[3], extentSQL(t.Table), schema.Quote(table)), func() {
		if n := len(measurements); n == 0 || measurements[n-1].Platform != platform || measurements[n-1].ID != id {
			measurements = append(measurements, Measurement{Platform: platform, ID: id})
		}
		m := &measurements[len(measurements)-1]
		if n := len(m.Agents); n == 0 || m.Agents[n-1].Name != name {
			m.Agents = append(m.Agents, Agent{Name: name})
		}
		agent := &m.Agents[len(m.Agents)-1]
		m.Extent, agent.Extent = m.plus(row.extent()), agent.plus(row.extent())
		if addr, _ := netip.ParseAddr(public); fromStored(addr).IsValid() {
			agent.Addrs = append(agent.Addrs, fromStored(addr))
			slices.SortFunc(agent.Addrs, netip.Addr.Compare)
		}
	}, &platform, &id, &name, &public, &row.rows, &row.first, &row.last)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", schema.Quote(table), err)
	}
	slices.SortStableFunc(measurements, func(a, b Measurement) int { return a.First.Compare(b.First) })
	return measurements, nil
}
