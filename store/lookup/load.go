package lookup

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/batches"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup/ixp"
	"github.com/mpat-go/mpat/store/lookup/mmdb"
)

// ExchangeCodec writes and reads tables of the layout [schema.Exchanges].
var ExchangeCodec = store.NewCodec(schema.Exchanges(),
	store.Prefix("network", "prefix_len", func(n *ixp.Network) *netip.Prefix { return &n.Prefix }),
	store.Column("asn", func(n *ixp.Network) *uint32 { return &n.ASN }),
	store.Column("exchange_id", func(n *ixp.Network) *uint32 { return &n.ExchangeID }),
	store.Column("name", func(n *ixp.Network) *string { return &n.Name }),
	store.Column("city", func(n *ixp.Network) *string { return &n.City }),
	store.Column("country", func(n *ixp.Network) *string { return &n.Country }),
	store.Column("source", func(n *ixp.Network) *string { return &n.Source }),
	store.Column("query_time", func(n *ixp.Network) *time.Time { return &n.Snapshot }),
)

// LocationCodec writes and reads tables of the layout [schema.Locations].
var LocationCodec = store.NewCodec(schema.Locations(),
	store.Prefix("network", "prefix_len", func(n *mmdb.Network) *netip.Prefix { return &n.Prefix }),
	store.Column("country", func(n *mmdb.Network) *string { return &n.Country }),
	store.Column("city", func(n *mmdb.Network) *string { return &n.City }),
	store.Column("has_coordinates", func(n *mmdb.Network) *bool { return &n.HasCoordinates }),
	store.Column("latitude", func(n *mmdb.Network) *float64 { return &n.Latitude }),
	store.Column("longitude", func(n *mmdb.Network) *float64 { return &n.Longitude }),
	store.Column("asn", func(n *mmdb.Network) *uint32 { return &n.ASN }),
	store.Column("query_time", func(n *mmdb.Network) *time.Time { return &n.Snapshot }),
)

// LoadOptions configures [LoadExchanges] and [LoadLocations]. The zero value works.
type LoadOptions struct {
	// Snapshot is stored as the query_time of all rows. By default, the time comes from the files.
	Snapshot time.Time
}

// LoadExchanges reads files of exchanges with [ixp.Files], and writes them to a table, all or nothing. Under
// [store.Append], rows that the table already holds are skipped and counted. If files with the same names and snapshot
// were loaded before and have changed since, their new rows replace the old ones.
func LoadExchanges(ctx context.Context, db *store.Store, paths []string, dest store.Destination, options LoadOptions) (mpat.Stats, error) {
	return load(ctx, db, ExchangeCodec, paths, dest, options, ixp.Files, func(n *ixp.Network) *time.Time { return &n.Snapshot })
}

// LoadLocations is like [LoadExchanges], for a geolocation database that [mmdb.File] reads.
func LoadLocations(ctx context.Context, db *store.Store, path string, dest store.Destination, options LoadOptions) (mpat.Stats, error) {
	read := func(paths ...string) mpat.Source[mmdb.Network] { return mmdb.File(paths[0]) }
	return load(ctx, db, LocationCodec, []string{path}, dest, options, read, func(n *mmdb.Network) *time.Time { return &n.Snapshot })
}

func load[T any](ctx context.Context, db *store.Store, codec store.Codec[T], paths []string, dest store.Destination, options LoadOptions,
	read func(paths ...string) mpat.Source[T], snapshotOf func(*T) *time.Time,
) (mpat.Stats, error) {
	if len(paths) == 0 {
		return mpat.Stats{}, fmt.Errorf("no file to load into %s", dest.Table)
	}
	names := strings.Join(slices.Sorted(slices.Values(files.Names(paths))), ", ")
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, names)
	var snapshots []int64
	date := func(ctx context.Context, at *time.Time) error {
		if *at = cmp.Or(options.Snapshot, *at); at.Unix() <= 0 {
			return fmt.Errorf("%s: neither the content nor the name has a date, so give the snapshot's time (--timestamp)", names)
		}
		if !slices.Contains(snapshots, at.Unix()) {
			snapshots = append(snapshots, at.Unix())
			mpat.Announce(ctx, "loading the snapshot "+at.UTC().Format(time.RFC3339))
		}
		return nil
	}
	rows := mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		distinct, err := files.Distinct(ctx, paths)
		if err != nil {
			return err
		}
		return batches.Each(ctx, read(distinct...), func(batch []T) error {
			for i := range batch {
				if err := date(ctx, snapshotOf(&batch[i])); err != nil {
					return err
				}
			}
			return emit(batch)
		})
	})
	return codec.Load(ctx, db, dest, store.Input[T]{
		Rows: rows, ID: fmt.Sprint(names, " at ", max(options.Snapshot.Unix(), 0)),
		Where: func() string { return "has(" + array(snapshots, "UInt32") + ", toUInt32(query_time))" },
	})
}
