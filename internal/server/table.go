package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// DurableSettings make a MergeTree table sync its data parts to disk. By default
// ClickHouse syncs none, and a power cut loses rows that it has acknowledged.
const DurableSettings = "fsync_after_insert = 1, fsync_part_directory = 1, " +
	"min_rows_to_fsync_after_merge = 1, min_compressed_bytes_to_fsync_after_merge = 1"

// ErrNoTable means that a table does not exist.
var ErrNoTable = errors.New("no such table")

// A Table is an existing table, as the server describes it.
type Table struct {
	schema.Table
	ID         string   // its UUID, which survives a rename but not a replacement
	Definition string   // its CREATE statement
	Views      []string // materialized views that it feeds
	engineFull string
}

// Has reports whether the table has a column.
func (t *Table) Has(column string) bool {
	_, ok := t.Column(column)
	return ok
}

// Table describes a table, and returns nil if it does not exist. It reads the system tables instead of parsing the DDL,
// so that a clause which the parser does not know cannot make a table unusable.
func (n Node) Table(ctx context.Context, name string) (*Table, error) {
	t := &Table{Table: schema.Table{Name: name}}
	var key string
	err := n.Row(ctx, `SELECT toString(uuid), engine, engine_full, sorting_key, partition_key, create_table_query, dependencies_table
		FROM system.tables WHERE database = currentDatabase() AND name = `+sqltext.String(name),
		&t.ID, &t.Engine, &t.engineFull, &key, &t.PartitionBy, &t.Definition, &t.Views)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t.OrderBy, _ = sqltext.Arguments("("+key+")", "")
	_, t.TTL, _ = strings.Cut(t.engineFull, " TTL ")
	t.TTL, _, _ = strings.Cut(t.TTL, " SETTINGS ")

	var column, kind, filled, expression, codec string
	return t, n.Each(ctx, `SELECT name, type, default_kind, default_expression, compression_codec FROM system.columns
		WHERE database = currentDatabase() AND table = `+sqltext.String(name)+` ORDER BY position`, func() {
		c := schema.Column{Name: column, Type: kind, Codec: strings.TrimSuffix(strings.TrimPrefix(codec, "CODEC("), ")")}
		switch filled {
		case "MATERIALIZED":
			c.Materialized = expression
		case "ALIAS":
			c.Alias = expression
		default:
			c.Default = expression
		}
		t.Columns = append(t.Columns, c)
	}, &column, &kind, &filled, &expression, &codec)
}

// RequireTable describes a table on the head, or returns [ErrNoTable]. It retries temporary errors.
func (d *Database) RequireTable(ctx context.Context, name string) (t *Table, err error) {
	err = d.Retry(ctx, func(ctx context.Context) (err error) {
		t, err = d.Reader.Table(ctx, name)
		return err
	})
	if t == nil && err == nil {
		err = fmt.Errorf("%s in database %s: %w", schema.Quote(name), schema.Quote(d.Name), ErrNoTable)
	}
	return t, err
}

// TableNames lists the tables whose names begin with prefix.
func (n Node) TableNames(ctx context.Context, prefix string) ([]string, error) {
	return List[string](ctx, n, "SELECT name FROM system.tables WHERE database = currentDatabase() AND startsWith(name, "+
		sqltext.String(prefix)+") ORDER BY name")
}

// Count is the number of a table's rows.
func (n Node) Count(ctx context.Context, table string) (rows uint64, err error) {
	err = n.Row(ctx, "SELECT count() FROM "+schema.Quote(table), &rows)
	return rows, err
}

// Drop removes a table if it exists. Without SYNC, a stock server would keep its files for eight minutes.
func (n Node) Drop(ctx context.Context, table string) error {
	return n.Exec(ctx, "DROP TABLE IF EXISTS %s SYNC", schema.Quote(table))
}

// Partitions lists the ids of a table's partitions, in order.
func (n Node) Partitions(ctx context.Context, table string) ([]string, error) {
	return List[string](ctx, n, "SELECT _partition_id FROM "+schema.Quote(table)+" GROUP BY _partition_id ORDER BY _partition_id")
}

// AlterEach runs an ALTER TABLE command once for each of the names, which are partition ids or names of data parts.
// Each name is quoted, and replaces the %s in command.
func (n Node) AlterEach(ctx context.Context, table, command string, names []string) error {
	for some := range slices.Chunk(names, 1000) {
		commands := make([]string, len(some))
		for i, name := range some {
			commands[i] = strings.Replace(command, "%s", sqltext.String(name), 1)
		}
		if err := n.Exec(ctx, "ALTER TABLE %s %s", schema.Quote(table), strings.Join(commands, ", ")); err != nil {
			return err
		}
	}
	return nil
}

// LinkPartitions adds partitions of one table to another, as hard links.
func (n Node) LinkPartitions(ctx context.Context, from, to string, partitions []string) error {
	return n.AlterEach(ctx, to, "ATTACH PARTITION ID %s FROM "+schema.Quote(from), partitions)
}

// MakeDurable gives a table the [DurableSettings]. It also serves as a sync: ClickHouse syncs the changed definition, and on a
// journaling file system that makes earlier CREATE, RENAME and DROP statements durable too, which ClickHouse does not sync.
func (n Node) MakeDurable(ctx context.Context, table string) error {
	return n.Exec(ctx, "ALTER TABLE %s MODIFY SETTING %s", schema.Quote(table), DurableSettings)
}

// CheckTableName refuses a name that is empty, reserved or too long. The limit is that of a file name: ClickHouse names a file
// after the database, the table and a UUID, and escapes each byte other than a letter, digit or underscore as three characters.
func (d *Database) CheckTableName(name string) error {
	const fileNameBytes, uuidAndSuffix = 255, 42
	spelled := func(text string) (n int) {
		for _, c := range []byte(text) {
			if n++; !isWordByte(rune(c)) {
				n += 2
			}
		}
		return n
	}
	switch room := fileNameBytes - uuidAndSuffix - spelled(d.Name); {
	case name == "":
		return errors.New("its name is empty")
	case strings.HasPrefix(name, ReservedPrefix):
		return fmt.Errorf("names that begin with %s are reserved", ReservedPrefix)
	case spelled(name) > room:
		return fmt.Errorf("its name is too long: %d characters where %d fit, counting three for each byte that is not a letter, digit or underscore",
			spelled(name), room)
	}
	return nil
}

func isWordByte(r rune) bool {
	return r == '_' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}
