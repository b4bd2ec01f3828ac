package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A Table is a layout, or the description of an existing table.
type Table struct {
	Name    string
	Columns []Column
	Engine  string   // without arguments; default MergeTree
	OrderBy []string // the expressions of the sorting key

	PartitionBy string // the expression of the partition key, if there is one
	TTL         string // when rows expire, such as "time + INTERVAL 1 MONTH"; empty for never
	// RangeIndex names a column outside the front of the sorting key whose least and greatest value are kept for each
	// stretch of rows, so that a query can skip some. It only saves time, and is neither parsed nor compared.
	RangeIndex string

	// The rest tells the store how to write a layout, and is no part of its DDL.

	Destination     string // address column by whose /24 or /64 a cluster shards the rows; if empty, they stay on one server
	Sequence        string // UInt64 column whose values an append shifts above the highest stored one
	SequenceRepeats bool   // several rows may share a value of Sequence

	// Observation names the columns that together tell one observation from another. An append
	// compares them to find the rows that it would repeat. Time is the one of them that says when.
	Observation []string
	Time        string
}

// A Column is one column. At most one of its three expressions is set.
type Column struct {
	Name, Type   string
	Default      string // fills the column when an insert leaves it out
	Materialized string // always fills the column, which SELECT * omits
	Alias        string // stands for the column, which is not stored
	Codec        string // such as "T64, ZSTD(1)"
	TTL          string // when its values expire; empty for never

	// Optional marks a column of a layout that mp's tables lack or define
	// otherwise. A reader does without it; a table that has it computed in its own
	// way is still a valid destination.
	Optional bool
	// Addable marks a column of a layout that tables from an earlier release lack,
	// and whose zero value means "unknown". A write adds it to such a table, and both
	// a reader and a writer can do without it.
	Addable bool
}

// An MPLSLabel is one element of the column reply_mpls_labels.
type MPLSLabel struct {
	Label         uint32
	Exp           uint8
	BottomOfStack uint8
	TTL           uint8
}

// Quote makes a name safe to write into SQL as an identifier.
func Quote(name string) string { return sqltext.Name(name) }

// Column finds a column by name.
func (t Table) Column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return t.Columns[i], true
}

// Inserted names the columns that an insert supplies, in order.
func (t Table) Inserted() []string {
	var names []string
	for _, c := range t.Columns {
		if !c.computed() {
			names = append(names, c.Name)
		}
	}
	return names
}

// DDL is the statement that creates a table of this layout under the given name.
func (t Table) DDL(name string) string {
	t = t.asCreated()
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = "    " + c.String()
	}
	isMergeTree := strings.HasSuffix(t.Engine, "MergeTree")
	if _, indexed := t.Column(t.RangeIndex); indexed && isMergeTree {
		columns = append(columns, "    INDEX value_range "+Quote(t.RangeIndex)+" TYPE minmax GRANULARITY 1")
	}
	ddl := fmt.Sprintf("CREATE TABLE %s\n(\n%s\n)\nENGINE = %s", Quote(name), strings.Join(columns, ",\n"), t.Engine)
	if isMergeTree {
		ddl += clause("\nPARTITION BY ", t.PartitionBy) + "\nORDER BY (" + strings.Join(t.OrderBy, ", ") + ")" + clause("\nTTL ", t.TTL)
	}
	return ddl
}

// asCreated fills in the default engine. It also drops the partition key from one of
// this package's layouts that has been cut down to columns without the key's.
func (t Table) asCreated() Table {
	t.Engine = cmp.Or(t.Engine, "MergeTree")
	if name, ours := partitionColumns[t.PartitionBy]; ours {
		if _, kept := t.Column(name); !kept {
			t.PartitionBy = ""
		}
	}
	return t
}

// String is the column's definition in DDL.
func (c Column) String() string {
	text := Quote(c.Name) + " " + c.definition()
	if c.Codec != "" {
		text += " CODEC(" + c.Codec + ")"
	}
	return text + clause(" TTL ", c.TTL)
}

func clause(keyword, expression string) string {
	if expression == "" {
		return ""
	}
	return keyword + expression
}

// definition is what decides the column's values.
func (c Column) definition() string {
	switch {
	case c.Materialized != "":
		return c.Type + " MATERIALIZED " + c.Materialized
	case c.Alias != "":
		return c.Type + " ALIAS " + c.Alias
	case c.Default != "":
		return c.Type + " DEFAULT " + c.Default
	}
	return c.Type
}

func (c Column) computed() bool { return c.Materialized != "" || c.Alias != "" }
