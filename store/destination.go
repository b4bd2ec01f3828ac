package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/schema"
)

// A Policy says what becomes of the rows that a destination already has.
// A missing table is created under every policy.
type Policy uint8

// The write policies. The zero Policy is the one that cannot lose or repeat a row.
const (
	Fail     Policy = iota // refuse a table that has rows, with ErrNotEmpty
	Append                 // keep the old rows and add the new
	Truncate               // keep the table's layout and settings, and only the new rows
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
	Provenance Provenance // for the table's history; fetches and computations fill in what is left empty
}

// The conditions under which a write or a read is refused. Match them with [errors.Is].
var (
	ErrNotEmpty = errors.New("it already has rows; choose the policy append, truncate or replace")
	ErrBusy     = errors.New("another run is writing it")
	ErrNoTable  = errors.New("no such table")
)

func (d Destination) validate() error {
	switch {
	case d.Table == "":
		return errors.New("its name is empty")
	case strings.HasPrefix(d.Table, reservedPrefix):
		return fmt.Errorf("names that begin with %s are reserved", reservedPrefix)
	}
	return policyNames.Check(d.Policy)
}

// checkFits refuses an existing table that would lose values of the layout, or
// would pass off zeros as measurements.
func checkFits(layout, table schema.Table) error {
	if err := schema.CheckSubset(layout, table); err != nil {
		return err
	}
	var unfilled []schema.Column
	for _, name := range table.Inserted() {
		column, _ := table.Column(name)
		if column.Default == "" && slices.Contains(schema.Traces().Inserted(), name) && !slices.Contains(layout.Inserted(), name) {
			unfilled = append(unfilled, column)
		}
	}
	if len(unfilled) > 0 {
		return &schema.MismatchError{
			Table: table.Name, Layout: layout.Name, Extra: unfilled,
			Other: []string{"the new rows would have zeros there; write the table's own layout, or another table"},
		}
	}
	return nil
}
