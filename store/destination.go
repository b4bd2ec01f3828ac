package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/schema"
)

// A Policy says what becomes of the rows that a destination already has.
// A missing table is created under every policy.
type Policy uint8

// The write policies. The zero Policy is the one that cannot lose or repeat a row.
const (
	Fail     Policy = iota // refuse a table that has rows, with ErrNotEmpty
	Append                 // keep the old rows, and add those that the table lacks
	Truncate               // remove the old rows, but keep the table's layout and settings
	Replace                // make a new table, whatever the old one's layout
)

var policyNames = enum.Names[Policy]{"fail", "append", "truncate", "replace"}

// String is the policy's name in lower case.
func (p Policy) String() string { return policyNames.String(p) }

// MarshalText implements [encoding.TextMarshaler].
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), policyNames.Check(p) }

// UnmarshalText reads a policy's name.
func (p *Policy) UnmarshalText(text []byte) error { return policyNames.Parse(p, text) }

// A Destination is a table and the way to write it.
type Destination struct {
	Table      string
	Policy     Policy
	Provenance Provenance // for the table's history; fetches and computations fill in the fields left empty
}

// The conditions under which a write or a read is refused. Match them with [errors.Is].
var (
	ErrNotEmpty   = errors.New("it already has rows; choose the policy append, truncate or replace")
	ErrBusy       = server.ErrBusy // another run is writing the table
	ErrNoTable    = server.ErrNoTable
	ErrNoDatabase = server.ErrNoDatabase // see [Options.MustExist]
	// ErrAmbiguous means that an append cannot tell which of its rows the table already holds. The error gives the
	// cause and says what to do.
	ErrAmbiguous = catalog.ErrAmbiguous
)

// wrap adds the destination's name to an error. It returns nil for nil.
func (d Destination) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing %s: %w", schema.Quote(d.Table), err)
}

// checkWritable refuses an existing table that no policy can write.
func checkWritable(t *server.Table, sharded bool) error {
	switch {
	case len(t.Views) > 0:
		return fmt.Errorf("it feeds the materialized view %s, which would miss rows that arrive all at once; use a refreshable view",
			strings.Join(t.Views, ", "))
	case t.Engine == "Distributed" && !sharded:
		return errors.New("it is a Distributed table; name the cluster over which mpat sharded it")
	case strings.HasPrefix(t.Engine, "Replicated") || strings.HasPrefix(t.Engine, "Shared"):
		return fmt.Errorf("it is a %s table, and mpat cannot keep replicas in step", t.Engine)
	case strings.HasSuffix(t.Engine, "View") || t.Engine == "Dictionary":
		return fmt.Errorf("it is a %s, not a table", t.Engine)
	}
	return nil
}

// identityColumns say where a row came from. A write may leave them empty in any table, because empty means "unknown"
// there and cannot be mistaken for a real value.
var identityColumns = []string{schema.Platform, schema.MeasurementID, schema.AgentName, schema.AgentAddress}

// checkFits refuses an existing table that cannot hold every value of the layout. It also refuses a table with a column
// that the layout does not fill and that has no default, because the zeros in it would look like real values.
func checkFits(layout, table schema.Table) error {
	if err := schema.CheckSubset(layout, table); err != nil {
		return err
	}
	var unfilled []schema.Column
	for _, name := range table.Inserted() {
		column, _ := table.Column(name)
		nullable := strings.HasPrefix(strings.TrimPrefix(column.Type, "LowCardinality("), "Nullable(")
		if column.Default == "" && !nullable && !slices.Contains(layout.Inserted(), name) && !slices.Contains(identityColumns, name) {
			unfilled = append(unfilled, column)
		}
	}
	if len(unfilled) > 0 {
		return &schema.MismatchError{
			Table: table.Name, Layout: layout.Name, Extra: unfilled,
			Other: []string{"the new rows would have zeros in the extra columns; replace the table, write another, or give those columns a DEFAULT"},
		}
	}
	return nil
}

// columnsOf returns the names of a layout's inserted columns, except those for which skip returns true.
func columnsOf(layout schema.Table, skip func(schema.Column) bool) []string {
	return slices.DeleteFunc(layout.Inserted(), func(name string) bool {
		column, _ := layout.Column(name)
		return skip(column)
	})
}
