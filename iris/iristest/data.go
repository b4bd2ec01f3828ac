package iristest

import (
	"context"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// Data is the content of an agent's results table: [Generated], [Rows], [CSV] or [Existing].
type Data interface {
	create(ctx context.Context, db *store.Store, table string) error
}

type dataFunc func(ctx context.Context, db *store.Store, table string) error

func (f dataFunc) create(ctx context.Context, db *store.Store, table string) error {
	return f(ctx, db, table)
}

// resultsLayout returns the layout of Iris's own tables. Unlike [schema.Results], they have
// Iris's sorting key, no partitions, and no columns for the platform, measurement and agent.
func resultsLayout() schema.Table {
	layout := schema.Results()
	layout.Columns, layout.PartitionBy = slices.DeleteFunc(layout.Columns, func(c schema.Column) bool { return c.Addable }), ""
	layout.OrderBy = []string{"probe_protocol", "probe_src_addr", "probe_dst_prefix", "probe_dst_addr", "probe_src_port", "probe_dst_port", "probe_ttl"}
	return layout
}

// Rows fills a table with the rows of a source, such as mpat.Items.
func Rows(source mpat.Source[iris.Result]) Data {
	return dataFunc(func(ctx context.Context, db *store.Store, table string) error {
		_, err := mpat.From(source).Run(ctx, fie.ReplyCodec(resultsLayout()).Sink(db, store.Destination{Table: table}))
		return err
	})
}

// Existing copies the layout and the rows of an unpartitioned MergeTree table on the same
// ClickHouse server. The copy shares the original's files, so it takes no time or space.
func Existing(database, table string) Data {
	original := schema.Quote(database) + "." + schema.Quote(table)
	return dataFunc(func(ctx context.Context, db *store.Store, table string) error {
		if err := db.Conn().Exec(ctx, fmt.Sprintf("CREATE TABLE %s AS %s", schema.Quote(table), original)); err != nil {
			return err
		}
		return db.Conn().Exec(ctx, fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION tuple() FROM %s", schema.Quote(table), original))
	})
}
