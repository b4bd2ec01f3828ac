package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/schema"
)

// leasePrefix begins the name of each lease.
const leasePrefix = server.ReservedPrefix + "lease_"

// A Lease provides names for temporary tables and dictionaries, and drops whatever has those names when it ends. If the
// program is killed first, they are dropped by [Store.Sweep], or when another lease in the database begins or ends.
type Lease struct {
	db   *server.Database
	name string
	lock *server.Lock
}

// Lease begins a lease. End it before you close the store.
func (s *Store) Lease(ctx context.Context) (*Lease, error) {
	l := &Lease{db: s.server, name: leasePrefix + server.RandomWord()}
	var err error
	if l.lock, err = s.server.Lock(ctx, l.name, 0); err != nil {
		return nil, err
	}
	l.sweepOthers(ctx)
	return l, nil
}

// Name returns a name for a table or dictionary on the DSN's server. No other lease has the same name. The role tells
// this lease's names apart, and must consist of letters, digits and underscores.
func (l *Lease) Name(role string) string { return l.name + "_" + role }

// End drops every table and dictionary that has one of the lease's names. It works even if ctx is done.
func (l *Lease) End(ctx context.Context) error {
	defer l.lock.Release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	if err := dropLeased(ctx, l.db, l.name); err != nil {
		return err
	}
	// Sweep again, because a run that was killed just before this lease began still held its lock at that time.
	l.sweepOthers(ctx)
	return nil
}

// sweepOthers drops what killed runs left under their leases. It only announces a failure, since the next run tries again.
func (l *Lease) sweepOthers(ctx context.Context) {
	if err := sweepLeases(ctx, l.db, 0); err != nil && ctx.Err() == nil {
		mpat.Announce(ctx, fmt.Sprintf("could not drop the look-ups of killed runs: %v", err))
	}
}

// sweepLeases drops the tables and dictionaries of dead leases. A lease counts as alive if its lock is still held after wait.
func sweepLeases(ctx context.Context, db *server.Database, wait time.Duration) error {
	leases, err := server.List[string](ctx, db.Head, "SELECT DISTINCT extract(name, '^("+leasePrefix+"[a-z2-7]+)_') AS lease "+
		"FROM system.tables WHERE database = currentDatabase() AND lease != ''")
	for _, name := range leases {
		lock, lockErr := db.Lock(ctx, name, wait)
		if lockErr == nil {
			mpat.Announce(ctx, "dropping the look-ups that a killed run left")
			err = errors.Join(err, dropLeased(ctx, db, name))
			lock.Release()
		} else if !errors.Is(lockErr, server.ErrBusy) {
			err = errors.Join(err, lockErr)
		}
	}
	return err
}

func dropLeased(ctx context.Context, db *server.Database, lease string) error {
	var (
		statements   []string
		name, engine string
	)
	err := db.Head.Each(ctx, "SELECT name, engine FROM system.tables WHERE database = currentDatabase() AND startsWith(name, '"+lease+"_')", func() {
		kind := "TABLE"
		if engine == "Dictionary" {
			kind = "DICTIONARY"
		}
		statements = append(statements, "DROP "+kind+" IF EXISTS "+schema.Quote(name)+" SYNC")
	}, &name, &engine)
	for _, statement := range statements {
		err = errors.Join(err, db.Head.Exec(ctx, "%s", statement))
	}
	return err
}
