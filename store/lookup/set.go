package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// Tables names the tables to look addresses up in. Any may be left out.
type Tables struct {
	Prefixes  string // of the layout [schema.RIPEPrefixes], or one of mp's
	Exchanges string // of the layout [schema.Exchanges]
	Locations string // of the layout [schema.Locations]
}

// Has reports whether a table is one of these.
func (t Tables) Has(table string) bool {
	return table != "" && slices.Contains([]string{t.Prefixes, t.Exchanges, t.Locations}, table)
}

// Options configures [Open]. The zero value works for tables of one snapshot.
type Options struct {
	// Study makes each of its measurements use the snapshot nearest in time, chosen separately for each table and
	// address family. The study's table is read only if there are several snapshots to choose from.
	Study Study
	// Snapshot chooses one snapshot for all measurements, and overrides Study. It must be a query_time in the table of
	// prefixes; the other tables use their snapshot nearest to it. If that snapshot of prefixes has only IPv4 or only IPv6, the
	// other family comes from the nearest snapshot that has only that family, provided it is less than a day away.
	Snapshot time.Time

	// AllRoutes also uses the routes that are normally ignored, such as those of private ASes; see
	// [WhyNoOrigin]. A testbed needs this.
	AllRoutes bool

	// Keep leaves the look-ups in the server after [Set.Close], for your own SQL. Each is named after its table, with
	// "_origins", "_exchanges" or "_locations" added, and replaces any look-up of that name.
	Keep bool
	// OriginsName, with Keep, replaces the default name of the look-up of origins. Dots in it become underscores.
	OriginsName string
}

// A Set holds the look-ups of some [Tables]. They answer from the rows that the tables had when the set was opened. For
// a table that was left out, and in the zero Set, every answer is empty. A Set is safe for concurrent use.
type Set struct {
	db                            *store.Store
	tables                        Tables
	origins, exchanges, locations *dictionary   // nil without a table
	measurements                  []measurement // of the study, if it was read
	lease                         *store.Lease  // nil if the look-ups are kept
	at                            string        // see [Set.At]
}

// Open makes the look-ups and loads them. Close the set before the store. If the program is killed first,
// its look-ups are dropped by the next set that is opened or closed in the database, or by [store.Store.Sweep].
func Open(ctx context.Context, db *store.Store, tables Tables, options Options) (*Set, error) {
	s := &Set{db: db, tables: tables}
	if tables == (Tables{}) {
		return s, nil
	}
	lease, err := db.Lease(ctx)
	if err != nil {
		return nil, err
	}
	if options.Keep {
		defer func() { _ = lease.End(ctx) }() // kept look-ups need no lease; it was taken only to sweep up after killed runs
	} else {
		s.lease = lease
	}
	if err = s.choose(ctx, options); err == nil {
		err = s.load(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	if options.Keep {
		mpat.Announce(ctx, "kept until you drop them: "+strings.Join(s.Names(), ", "))
	}
	return s, nil
}

// choose names the look-ups and picks their snapshots.
func (s *Set) choose(ctx context.Context, options Options) error {
	tables := s.tables
	for _, each := range []struct {
		into        **dictionary
		kind        kind
		table, name string
	}{
		{&s.origins, originsKind(options.AllRoutes), tables.Prefixes, options.OriginsName},
		{&s.exchanges, exchangesKind(), tables.Exchanges, ""},
		{&s.locations, locationsKind(), tables.Locations, ""},
	} {
		if each.table == "" {
			continue
		}
		d := &dictionary{contents: contents{kind: each.kind, database: s.db.Database(), table: each.table}}
		if d.name = cmp.Or(keptName(each.name), d.usualName()); s.lease != nil {
			d.name = s.lease.Name(d.kind.name)
		}
		if err := s.chooseSnapshots(ctx, d, options); err != nil {
			return d.failed(err)
		}
		*each.into = d
	}
	return nil
}

// load makes all look-ups at once, since the server fills each on one thread.
func (s *Set) load(ctx context.Context) error {
	var group errgroup.Group
	for _, d := range s.dictionaries() {
		group.Go(func() error { return d.failed(d.create(ctx, s.db)) })
	}
	return group.Wait()
}

func (s *Set) chooseSnapshots(ctx context.Context, d *dictionary, options Options) error {
	table, err := s.db.Describe(ctx, d.table)
	if err != nil {
		return err
	}
	if err := schema.CheckReadable(d.kind.layout, table); err != nil {
		return err
	}
	stored, err := listSnapshots(ctx, s.db, d.table, d.kind)
	if err != nil {
		return err
	}
	all, isOrigins := timelineOf(stored...), d.kind.listsAll
	byStudy := options.Snapshot.IsZero() && options.Study.Table != ""
	if byStudy && all.several() && s.measurements == nil {
		if s.measurements, err = options.Study.measurements(ctx, s.db); err != nil {
			return err
		}
	}
	switch {
	case byStudy && all.several() && len(s.measurements) > 0:
		d.held, d.choice, err = assign(all, s.measurements)
	case byStudy, !options.Snapshot.IsZero() && !isOrigins:
		one := all.nearest(options.Snapshot)
		d.held, d.choice = timelineOf(one), one.describe()
	default:
		var one snapshot
		one, err = findSnapshot(ctx, stored, options.Snapshot)
		d.held, d.choice = timelineOf(one), one.describe()
	}
	if err != nil {
		return err
	}
	if isOrigins && (len(d.held.ipv4) == 0 || len(d.held.ipv6) == 0) {
		mpat.Announce(ctx, fmt.Sprintf("the snapshot %s has only one address family; addresses of the other get no origin", d.held.nearest(time.Time{})))
	}
	if d.held.several() {
		mpat.Announce(ctx, fmt.Sprintf("using %d snapshots of %s; each measurement gets the nearest", d.held.length(), schema.Quote(d.table)))
	} else if all.several() && (byStudy || !isOrigins) {
		mpat.Announce(ctx, fmt.Sprintf("using the nearest snapshot of %s, %s", schema.Quote(d.table), d.choice))
	}
	if isOrigins && options.AllRoutes {
		d.choice += ", with all routes"
	}
	return nil
}

func (s *Set) dictionaries() []*dictionary {
	return slices.DeleteFunc([]*dictionary{s.origins, s.exchanges, s.locations}, func(d *dictionary) bool { return d == nil })
}

// Tables names the tables that the set was made of.
func (s *Set) Tables() Tables { return s.tables }

// Table returns the name of the table of prefixes. This method makes a Set implement fie.Origins.
func (s *Set) Table() string { return s.tables.Prefixes }

// Names returns the names that the look-ups have in the store's database, in the order of the fields of [Tables].
func (s *Set) Names() (names []string) {
	for _, d := range s.dictionaries() {
		names = append(names, d.name)
	}
	return names
}

// String describes the set for a table's history. It names the tables and the snapshot that each measurement uses, and
// includes a checksum, so it changes whenever the look-ups' rows do.
func (s *Set) String() string {
	var descriptions []string
	for _, d := range s.dictionaries() {
		descriptions = append(descriptions, d.kind.name+" from "+d.String())
	}
	return strings.Join(descriptions, ", and ")
}

// PrefixSnapshots returns the query_time of the IPv4 and of the IPv6 prefixes that the set uses for a given time. The
// result is zero for a family that the set lacks.
func (s *Set) PrefixSnapshots(at time.Time) (ipv4, ipv6 time.Time) {
	if s.origins == nil {
		return time.Time{}, time.Time{}
	}
	nearest := s.origins.held.nearest(at)
	return nearest.ipv4, nearest.ipv6
}

// AsKept returns a copy of the set whose SQL uses the names that [Options.Keep] would give the look-ups, instead of
// their random temporary names. Use it to print a query that is the same in every run. The copy need not be closed.
func (s *Set) AsKept() *Set {
	kept := *s
	kept.lease = nil
	for _, d := range []**dictionary{&kept.origins, &kept.exchanges, &kept.locations} {
		if *d != nil && s.lease != nil {
			*d = new(**d)
			(*d).name = (*d).usualName()
		}
	}
	return &kept
}

// Close drops the look-ups, unless they are kept. It works even if ctx is done.
func (s *Set) Close(ctx context.Context) error {
	if s.lease == nil {
		return nil
	}
	return s.lease.End(ctx)
}

// Drop removes the look-ups, kept or not, and frees their memory.
func (s *Set) Drop(ctx context.Context) (err error) {
	for _, d := range s.dictionaries() {
		err = errors.Join(err, drop(ctx, s.db, d.name))
	}
	return err
}
