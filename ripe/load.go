package ripe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// LoadOptions configures [Load]. The zero value works.
type LoadOptions struct {
	// Snapshot, if set, is the time of the routes in all files. By default a file's time is
	// the one that its content states, as an MRT dump does, or else the time in its name, as
	// in routeviews-rv2-20260601-1200.pfx2as.gz or rib.20260601.pickle.bz2.
	//
	// Without either, a local file gets its modification time and a URL gets the time of the
	// load. Those are rarely the routes' time, so such files are counted as [UndatedFiles] or
	// [UndatedURLs], and the table's history notes the rule.
	Snapshot time.Time
	// MinPeers leaves out, and counts, the origins that fewer than this many of the
	// collector's peers see. If it is above 1, a file without peer counts is an error; see
	// [rib.Route].
	MinPeers uint32
}

// Load reads routing tables from files and writes their routes to a table, all or nothing.
// Each file is a path or an http(s) URL, in a format that [rib.Files] reads. A file that is
// named twice is read once.
//
// The table gets a row for each origin of a prefix. Members of AS sets get rows too, and are
// counted. Rows that look-ups will ignore are also stored and counted; see
// [lookup.WhyNoOrigin].
//
// Under [store.Append], rows that the table already holds are skipped and counted. If a file
// has changed since it was loaded, its rows replace the earlier ones, provided that it has the
// same path and is dated by its name or by [LoadOptions.Snapshot].
func Load(ctx context.Context, db *store.Store, paths []string, dest store.Destination, options LoadOptions) (mpat.Stats, error) {
	if len(paths) == 0 {
		return mpat.Stats{}, fmt.Errorf("no file was given to load into %s", dest.Table)
	}
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, strings.Join(files.Names(paths), ", "))
	if options.MinPeers > 1 {
		dest.Provenance.Selection = cmp.Or(dest.Provenance.Selection, fmt.Sprintf("origins that at least %d peers see", options.MinPeers))
	}
	if options.Snapshot.IsZero() && slices.ContainsFunc(paths, func(path string) bool { return files.TimeInName(path).IsZero() }) {
		dest.Provenance.Method = cmp.Or(dest.Provenance.Method, "query_time is when a file was modified or downloaded, where neither its content nor its name has a date")
	}
	distinct, err := files.Distinct(ctx, paths)
	if err != nil {
		return mpat.Stats{}, err
	}
	loaded := time.Now().UTC()
	inputs := make([]store.Input[Prefix], len(distinct))
	for i, location := range distinct {
		file := &routeFile{LoadOptions: options, location: location, loaded: loaded}
		if inputs[i], err = file.input(); err != nil {
			return mpat.Stats{}, err
		}
	}
	stats, err := Codec.Load(ctx, db, dest, inputs...)
	if repeats := len(paths) - len(distinct); repeats > 0 { // these were found before the run began, so its statistics lack them
		counts := map[string]int64{mpat.FilesNamedTwice: int64(repeats)}
		maps.Copy(counts, stats.Counts)
		stats.Counts = counts
	}
	return stats, err
}

// A routeFile is one input of a load.
type routeFile struct {
	LoadOptions

	location string
	loaded   time.Time
	info     os.FileInfo // nil for a URL

	// These are known once the file is read.
	time       time.Time
	ipv4, ipv6 bool // the families in which it has prefixes
}

func (f *routeFile) input() (input store.Input[Prefix], err error) {
	input = store.Input[Prefix]{Rows: mpat.SourceFunc[Prefix](f.read), Where: f.condition}
	name := files.Name(f.location)
	if files.IsURL(f.location) && strings.Contains(f.location, "?") {
		return input, nil // no ID: the query may decide which file this is, but may hold a secret and cannot be stored
	}
	if !files.IsURL(f.location) {
		if f.info, err = os.Stat(f.location); err != nil || !f.info.Mode().IsRegular() {
			return input, err // a pipe gets no ID, as its name does not identify its content
		}
		if name, err = filepath.Abs(f.location); err != nil {
			return input, err
		}
	}
	// The ID includes the time, because a name such as latest-bview.gz holds a new snapshot
	// each day, and that must not replace the previous one.
	expected, _, _ := f.timeOf(time.Time{})
	input.ID = name + " at " + expected.UTC().Format(time.RFC3339)
	return input, nil
}

// condition returns an SQL condition that selects the file's rows. It does not use the column
// ip_version, which is wrong in tables that mp wrote.
func (f *routeFile) condition() string {
	return fmt.Sprintf("toUInt32(query_time) = %d AND if(%s, %t, %t)", f.time.Unix(), sqltext.IsIPv4("network"), f.ipv4, f.ipv6)
}

// timeOf chooses the snapshot's time. Stated is the time in the file's content, or zero. Basis
// says in words where the time came from, and guessed is true if it is only the time of
// modification or download.
func (f *routeFile) timeOf(stated time.Time) (t time.Time, basis string, guessed bool) {
	switch named := files.TimeInName(f.location); {
	case !f.Snapshot.IsZero():
		return f.Snapshot, "as given", false
	case !stated.IsZero():
		return stated, "by its content", false
	case !named.IsZero():
		return named, "by its name", false
	case f.info != nil:
		return f.info.ModTime().UTC(), "when the file was modified, as its name has no date", true
	}
	return f.loaded, "when it was downloaded, as its name has no date", true
}

func (f *routeFile) read(ctx context.Context, emit func([]Prefix) error) error {
	for routes, err := range rib.Files(f.location).Batches(ctx) {
		if err != nil {
			return err
		}
		if len(routes) > 0 && f.time.IsZero() {
			f.setTime(ctx, routes[0].Snapshot)
		}
		prefixes, err := f.originsOf(ctx, routes)
		if err != nil {
			return files.Named(f.location, err)
		}
		if err := emit(prefixes); err != nil {
			return err
		}
	}
	return nil
}

func (f *routeFile) setTime(ctx context.Context, stated time.Time) {
	t, basis, guessed := f.timeOf(stated)
	if f.time = t; guessed && f.info == nil {
		mpat.Count(ctx, UndatedURLs, 1)
	} else if guessed {
		mpat.Count(ctx, UndatedFiles, 1)
	}
	if f.Snapshot.IsZero() {
		mpat.Announce(ctx, fmt.Sprintf("%s is the snapshot %s, %s", files.Name(f.location), t.Format(time.RFC3339), basis))
	}
}

func (f *routeFile) originsOf(ctx context.Context, routes []rib.Route) ([]Prefix, error) {
	prefixes := make([]Prefix, 0, len(routes)+len(routes)/16)
	var members, rare int64
	for _, route := range routes {
		if f.MinPeers > 1 && route.Peers == nil {
			return nil, errors.New("the file does not say how many peers see a route, so a minimum number of peers cannot be applied")
		}
		for i, asn := range slices.Concat(route.Origins, route.Set) {
			var peers uint32
			if route.Peers != nil {
				peers = route.Peers[i]
			}
			if f.MinPeers > 1 && peers < f.MinPeers {
				rare++
				continue
			}
			if i >= len(route.Origins) {
				members++
			}
			prefixes = append(prefixes, Prefix{ASN: asn, Network: route.Prefix, Snapshot: f.time, Fetched: f.loaded, Peers: peers})
		}
		if route.Prefix.Addr().Is4() {
			f.ipv4 = true
		} else {
			f.ipv6 = true
		}
	}
	countWithoutOrigin(ctx, prefixes)
	mpat.Count(ctx, OriginsInASSets, members)
	mpat.Count(ctx, OriginsWithFewPeers, rare)
	return prefixes, nil
}

// countWithoutOrigin counts the rows that look-ups will ignore.
func countWithoutOrigin(ctx context.Context, prefixes []Prefix) {
	for _, p := range prefixes {
		if reason := lookup.WhyNoOrigin(p.Network, p.ASN); reason != "" {
			mpat.Count(ctx, reason, 1)
		}
	}
}
