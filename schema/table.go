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
	// RangeIndex names a column that gets a minmax index, so that a query on it can skip rows although the sorting key
	// does not begin with it. The index only affects speed, so [Parse] and the comparisons ignore it.
	RangeIndex string

	// The remaining fields tell the store how to write the layout. They do not appear in its DDL.

	// Destination names the column with the destination address. A cluster shards the rows by its /24 or /64. If it is
	// empty, the table is not sharded.
	Destination string
	// Sequence names a UInt64 column that numbers the rows, if there is one. An append shifts the new
	// numbers above the highest stored one.
	Sequence string
	// SequenceRepeats says that several rows may have the same sequence number, as the replies of one trace do.
	SequenceRepeats bool

	// Observation names the columns that together identify an observation. An append compares them to find the rows
	// that it would repeat.
	Observation []string
	// Time names the column, among those of Observation, that says when the observation was made.
	Time string
}

// A Column is one column. At most one of its three expressions is set.
type Column struct {
	Name, Type   string
	Default      string // fills the column when an insert leaves it out
	Materialized string // always fills the column, which SELECT * omits
	Alias        string // stands for the column, which is not stored
	Codec        string // such as "T64, ZSTD(1)"
	TTL          string // when its values expire; empty for never

	// Optional marks a column of a layout that mp's tables lack or define differently. A table can be read without it.
	// If the column is computed, a destination may compute it with another expression.
	Optional bool
	// Addable marks a column of a layout that tables from an earlier release lack, and whose zero value means "unknown". A
	// write adds the column to such a table. A table can be read without it, and a write may leave it empty.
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

// asCreated returns the table as DDL creates it, with the default engine filled in. If a caller has removed from one of
// this package's layouts the column that its partition key needs, the partition key is removed too.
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

// definition returns the column's type and expression, which together decide its values.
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
