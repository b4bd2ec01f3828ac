package ripe

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/store"
)

// LoadOptions configures [Load]. The zero value works.
type LoadOptions struct {
	// Snapshot is the time of all the routes. By default each file has the time in
	// its name, as in routeviews-rv2-20260601-1200.pfx2as.gz or rib.20260601.pickle.bz2,
	// or else the time at which it was last modified. That is rarely the routes' time,
	// so the statistics count such files, and the table's history says so.
	Snapshot time.Time
}

// Load writes the routes in pfx2as files and py-radix pickles to a table, all or
// nothing. There is a row for each origin of a prefix, the members of AS sets
// included. Those, and any default routes, are counted. A file that is named twice
// is read once.
func Load(ctx context.Context, db *store.Store, paths []string, dest store.Destination, options LoadOptions) (mpat.Stats, error) {
	if len(paths) == 0 {
		return mpat.Stats{}, fmt.Errorf("no file to load into %s", dest.Table)
	}
	loaded := time.Now().UTC()
	source := mpat.SourceFunc[Prefix](func(ctx context.Context, emit func([]Prefix) error) error {
		distinct, err := files.Distinct(ctx, paths)
		if err != nil {
			return err
		}
		for _, path := range distinct {
			snapshot, err := options.snapshotOf(ctx, path)
			if err != nil {
				return err
			}
			for routes, err := range rib.Files(path).Batches(ctx) {
				if err == nil {
					err = emit(originsOf(ctx, routes, Prefix{Snapshot: snapshot, Fetched: loaded}))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, strings.Join(paths, ", "))
	if options.Snapshot.IsZero() && slices.ContainsFunc(paths, func(path string) bool { return timeInName(path).IsZero() }) {
		dest.Provenance.Method = cmp.Or(dest.Provenance.Method, "query_time is a file's modification time, where its name has no date")
	}
	return mpat.From(source).Run(ctx, Codec.Sink(db, dest))
}

func originsOf(ctx context.Context, routes []rib.Route, p Prefix) []Prefix {
	prefixes := make([]Prefix, 0, len(routes)+len(routes)/16)
	for _, route := range routes {
		if p.Network = route.Prefix; p.Network.Addr().Is4In6() {
			p.Network = netip.PrefixFrom(p.Network.Addr().Unmap(), p.Network.Bits()-96)
		}
		if p.Network.Bits() == 0 {
			mpat.Count(ctx, "default routes, which cover every address", 1)
		}
		mpat.Count(ctx, "origins that are members of an AS set", int64(len(route.Set)))
		for _, p.ASN = range slices.Concat(route.Origins, route.Set) {
			prefixes = append(prefixes, p)
		}
	}
	return prefixes
}

var timePattern = regexp.MustCompile(`(?:^|\D)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[-._T]?(\d\d):?(\d\d)(?::?\d\d)?)?(?:\D|$)`)

// timeInName is zero for a name without a date.
func timeInName(path string) time.Time {
	for _, match := range timePattern.FindAllStringSubmatch(filepath.Base(path), -1) {
		if t, err := time.Parse("200601021504", strings.Join(match[1:4], "")+cmp.Or(match[4]+match[5], "0000")); err == nil && t.Unix() > 0 {
			return t
		}
	}
	return time.Time{}
}

func (o LoadOptions) snapshotOf(ctx context.Context, path string) (time.Time, error) {
	if !o.Snapshot.IsZero() {
		return o.Snapshot, nil
	}
	snapshot, basis := timeInName(path), "by its name"
	if snapshot.IsZero() {
		file, err := os.Stat(path)
		if err != nil {
			return time.Time{}, err
		}
		snapshot, basis = file.ModTime().UTC(), "when the file was modified, as its name has no date"
		mpat.Count(ctx, "files dated only by their modification time", 1)
	}
	mpat.Announce(ctx, fmt.Sprintf("%s is the snapshot %s, %s", path, snapshot.Format(time.RFC3339), basis))
	return snapshot, nil
}
