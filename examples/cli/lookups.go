package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// Lookups holds the look-up tables and options that the flags of [Program.LookupFlags] chose.
type Lookups struct {
	Tables  lookup.Tables
	Options lookup.Options
}

// LookupFlags adds --prefixes, --exchanges, --locations, --timestamp and --keep-lookups.
// A program that has no use for one of the tables can hide its flag with MarkHidden.
func (p *Program) LookupFlags() *Lookups {
	l := &p.PrefixFlags().lookups
	p.StringVar(&l.Tables.Exchanges, "exchanges", "", "`table` of exchanges in which to find each address's exchange and member")
	p.StringVar(&l.Tables.Locations, "locations", "", "`table` of locations in which to find each address's country and city")
	return l
}

// Use opens the look-ups, calls use, and closes them. It loads the snapshots that the study's
// measurements need. If the flags named no table, use gets an empty set.
//
// Set printOnly if use will only print a query. The query then refers to the look-ups by the names
// that --keep-lookups gives them.
func (l *Lookups) Use(ctx context.Context, db *store.Store, study lookup.Study, printOnly bool, use func(*lookup.Set) error) error {
	options := l.Options
	if options.Study = study; l.Tables == (lookup.Tables{}) {
		if !options.Snapshot.IsZero() || options.Keep {
			return Usagef("--timestamp and --keep-lookups need --prefixes or another table to look addresses up in")
		}
		return use(&lookup.Set{})
	}
	set, err := lookup.Open(ctx, db, l.Tables, options)
	if err != nil {
		return err
	}
	defer func() {
		if err := set.Close(ctx); err != nil { // only a warning, since the result is still valid
			fmt.Fprintf(os.Stderr, "could not drop the look-ups, so the next run will drop them: %v\n", err)
		}
	}()
	if printOnly && !options.Keep {
		kept := set.AsKept()
		fmt.Fprintf(os.Stderr, "the query needs %s; add --keep-lookups if you mean to run it\n", strings.Join(kept.Names(), ", "))
		return use(kept)
	}
	return use(set)
}

// Prefixes is [Lookups] for a program that needs only origins, of one snapshot.
type Prefixes struct{ lookups Lookups }

// PrefixFlags adds --prefixes, --timestamp and --keep-lookups.
func (p *Program) PrefixFlags() *Prefixes {
	x := &Prefixes{}
	p.StringVar(&x.lookups.Tables.Prefixes, "prefixes", "", "`table` of prefixes in which to find each address's origin ASes")
	p.TimeFlag(&x.lookups.Options.Snapshot, "timestamp", "use the snapshot at this `time` for all measurements, such as 2026-06-01T08:00")
	p.BoolVar(&x.lookups.Options.Keep, "keep-lookups", false, "leave the look-ups in the server, for your own SQL")
	return x
}

// Use is like [Lookups.Use]. Without --prefixes the origins are nil.
func (x *Prefixes) Use(ctx context.Context, db *store.Store, printOnly bool, use func(fie.Origins) error) error {
	return x.lookups.Use(ctx, db, lookup.Study{}, printOnly, func(set *lookup.Set) error {
		if set.Table() == "" {
			return use(nil)
		}
		return use(set)
	})
}
