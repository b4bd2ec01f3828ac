package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// shardInfix marks the tables that hold a sharded table's rows.
const shardInfix = "_shard_"

// connectShards reaches each shard at the address that the server has for it.
// ON CLUSTER would spare these connections, but it needs Keeper.
func (s *Store) connectShards(ctx context.Context, config clickhouse.Options) error {
	var (
		host    string
		port    uint16
		replica uint32
	)
	config.Protocol = clickhouse.Native
	if c := config.Compression; c != nil && c.Method != clickhouse.CompressionZSTD {
		config.Compression = &clickhouse.Compression{Method: clickhouse.CompressionLZ4}
	}
	err := s.head.each(ctx, "SELECT host_name, port, replica_num FROM system.clusters WHERE cluster = "+
		sqltext.String(s.options.Cluster)+" ORDER BY replica_num DESC, shard_num", func() error {
		if replica > 1 {
			return errors.New("it has replicas, which mpat cannot keep in step; define a cluster with one server a shard")
		}
		config.Addr = []string{net.JoinHostPort(host, fmt.Sprint(port))}
		shard, err := s.connect(ctx, &config)
		if err != nil {
			return fmt.Errorf("shard %d: %w", len(s.shards)+1, err)
		}
		s.shards = append(s.shards, shard)
		return nil
	}, &host, &port, &replica)
	if err == nil && len(s.shards) == 0 {
		err = errors.New("the server does not list it in system.clusters")
	}
	if err != nil {
		return fmt.Errorf("cluster %s: %w", schema.Quote(s.options.Cluster), err)
	}
	return nil
}

// distributed is the engine of a table that stands for the shards' tables of the given name.
func (s *Store) distributed(shardTable, address string) string {
	return fmt.Sprintf("Distributed(%s, %s, %s, cityHash64(%s))",
		sqltext.String(s.options.Cluster), sqltext.String(s.Database()), sqltext.String(shardTable), sqltext.Prefix(address))
}

// createFront makes a Distributed table, on the head, with the columns of the shards' table.
func (s *Store) createFront(ctx context.Context, name, shardTable, address string) error {
	t, err := s.shards[0].lookup(ctx, shardTable)
	if err != nil {
		return err
	}
	if t == nil {
		return errTakenOver
	}
	t.Engine = s.distributed(shardTable, address)
	return s.head.change(ctx, "%s", t.DDL(name))
}

// shardTable names the shards' table behind t, or is empty unless mpat sharded t
// over this store's cluster.
func (s *Store) shardTable(t *table) string {
	if t == nil || len(s.shards) == 0 {
		return ""
	}
	args, ok := sqltext.Arguments(t.engineFull, "Distributed")
	if !ok || len(args) != 4 || args[0] != sqltext.String(s.options.Cluster) || args[1] != sqltext.String(s.Database()) ||
		!strings.Contains(args[2], shardInfix) || !strings.Contains(args[3], "IPv6CIDRToRange") {
		return ""
	}
	return strings.Trim(args[2], "'")
}

// newShardTable names a new generation of a sharded table's rows, in plain letters.
func newShardTable(table string) string {
	plain := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, table)
	return plain[:min(len(plain), 100)] + shardInfix + randomWord()
}

// dropUnusedShards drops the shards' tables of that name, unless a table still stands for them.
func (s *Store) dropUnusedShards(ctx context.Context, shardTable string) error {
	if shardTable == "" {
		return nil
	}
	var users uint64
	err := s.head.row(ctx, "SELECT count() FROM system.tables WHERE engine = 'Distributed' AND position(engine_full, "+
		sqltext.String(sqltext.String(shardTable))+") > 0", &users)
	if err != nil || users > 0 {
		return err
	}
	return onEach(s.shards, func(_ int, n node) error { return n.drop(ctx, shardTable) })
}
