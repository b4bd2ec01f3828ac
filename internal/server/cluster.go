package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A sharded table consists of a shard table on each shard, which holds the rows, and a front: a Distributed table on
// the head that reads and writes the shard tables. shardInfix marks a shard table's name.
const shardInfix = "_shard_"

// connectShards connects to each shard, at the address that the head lists for it. Statements with ON CLUSTER would
// need no such connections, but they require ClickHouse Keeper.
func (d *Database) connectShards(ctx context.Context, options clickhouse.Options) error {
	var (
		host    string
		port    uint16
		replica uint32
	)
	options.Protocol = clickhouse.Native
	if c := options.Compression; c != nil && c.Method != clickhouse.CompressionZSTD {
		options.Compression = &clickhouse.Compression{Method: clickhouse.CompressionLZ4}
	}
	var addresses []string
	replicated := false
	err := d.Reader.Each(ctx, "SELECT host_name, port, replica_num FROM system.clusters WHERE cluster = "+sqltext.String(d.Cluster)+" ORDER BY shard_num", func() {
		addresses, replicated = append(addresses, net.JoinHostPort(host, fmt.Sprint(port))), replicated || replica > 1
	}, &host, &port, &replica)
	if err == nil && replicated {
		err = errors.New("it has replicas, which mpat cannot keep in step; define a cluster with one server for each shard")
	}
	for i := 0; err == nil && i < len(addresses); i++ {
		options.Addr = addresses[i : i+1]
		var shard Node
		if shard, err = d.connect(ctx, &options, false); err != nil {
			err = fmt.Errorf("shard %d: %w", i+1, err)
		} else {
			d.Shards = append(d.Shards, shard)
		}
	}
	if err == nil && len(d.Shards) == 0 {
		err = errors.New("the server does not list it in system.clusters")
	}
	if err != nil {
		return fmt.Errorf("cluster %s: %w", schema.Quote(d.Cluster), err)
	}
	return nil
}

// Everywhere returns the head and the shards.
func (d *Database) Everywhere() []Node { return append([]Node{d.Head}, d.Shards...) }

// Storage says where a table's rows are: on which nodes, and under which name there.
func (d *Database) Storage(t *Table) (nodes []Node, name string) {
	if shardTable := d.ShardTable(t); shardTable != "" {
		return d.Shards, shardTable
	}
	return []Node{d.Head}, t.Name
}

// ShardTable returns the name of the shard table behind the front t. It returns "" unless mpat sharded t
// over this database's cluster.
func (d *Database) ShardTable(t *Table) string {
	if t == nil || len(d.Shards) == 0 {
		return ""
	}
	args, ok := sqltext.Arguments(t.engineFull, "Distributed")
	if !ok || len(args) != 4 || args[0] != sqltext.String(d.Cluster) || args[1] != sqltext.String(d.Name) || !t.LooksSharded() {
		return ""
	}
	return strings.Trim(args[2], "'")
}

// LooksSharded reports whether t is the front of a table that mpat sharded, over any cluster.
func (t *Table) LooksSharded() bool {
	return strings.Contains(t.engineFull, shardInfix) && strings.Contains(t.engineFull, "IPv6CIDRToRange")
}

var shardTableName = regexp.MustCompile(shardInfix + "[a-z2-7]{10}$")

// IsInternal reports whether a name is that of one of mpat's own tables, or of a shard table.
func IsInternal(name string) bool {
	return strings.HasPrefix(name, ReservedPrefix) || shardTableName.MatchString(name)
}

// NewShardTable returns an unused name for a table's shard table. The name has only letters, digits and underscores.
func NewShardTable(table string) string {
	plain := strings.Map(func(r rune) rune {
		if isWordByte(r) {
			return r
		}
		return '_'
	}, table)
	return plain[:min(len(plain), 100)] + shardInfix + RandomWord()
}

// CreateFront creates a front for a shard table. address names an address column; the front picks each row's shard by
// the /24 or /64 of that address.
func (d *Database) CreateFront(ctx context.Context, name, shardTable, address string) error {
	t, err := d.Shards[0].Table(ctx, shardTable)
	if err != nil {
		return err
	}
	if t == nil {
		return fmt.Errorf("%s on shard 1: %w", shardTable, ErrNoTable)
	}
	t.Engine = fmt.Sprintf("Distributed(%s, %s, %s, cityHash64(%s))",
		sqltext.String(d.Cluster), sqltext.String(d.Name), sqltext.String(shardTable), sqltext.Prefix(address))
	return d.Head.Exec(ctx, "%s", t.DDL(name))
}

// DropShardTable drops a shard table on every shard, unless a front still uses it. The front named leaving does not
// count, because the caller is about to drop it; leaving may be "".
func (d *Database) DropShardTable(ctx context.Context, shardTable, leaving string) error {
	if shardTable == "" {
		return nil
	}
	var fronts uint64
	err := d.Head.Row(ctx, "SELECT count() FROM system.tables WHERE engine = 'Distributed' AND position(engine_full, "+
		sqltext.String(sqltext.String(shardTable))+") > 0 AND NOT (database = currentDatabase() AND name = "+sqltext.String(leaving)+")", &fronts)
	if err != nil || fronts > 0 {
		return err
	}
	return OnEach(d.Shards, func(_ int, n Node) error { return n.Drop(ctx, shardTable) })
}
