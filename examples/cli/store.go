package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

// A Database is the store that the flags and the environment choose.
type Database struct {
	options   store.Options
	policy    store.Policy
	mustExist bool // refuse to create the database that --database names
}

// ReadFlags adds --database and --cluster. A database that --database names must exist.
func (p *Program) ReadFlags() *Database {
	d := &Database{mustExist: true}
	p.StringVar(&d.options.Database, "database", "", "`name` of the database; default MPAT_DATABASE, else the DSN's, else "+store.DefaultDatabase)
	p.StringVar(&d.options.Cluster, "cluster", "", "`name` of the cluster over which tables are sharded; needs a server in MPAT_CLICKHOUSE")
	return d
}

// WriteFlags adds --policy, with the given default, and the flags of [Program.ReadFlags]. The database
// is created if it does not exist.
func (p *Program) WriteFlags(policy store.Policy) *Database {
	d := p.ReadFlags()
	d.mustExist = false
	p.TextVar(&d.policy, "policy", policy, "`policy` for existing rows: fail, append, truncate or replace")
	return d
}

// DeriveFlags is like [Program.WriteFlags], for a program that also reads a table. A database that
// --database names must exist.
func (p *Program) DeriveFlags(policy store.Policy) *Database {
	d := p.WriteFlags(policy)
	d.mustExist = true
	return d
}

// Destination returns a destination for the table, with the policy from --policy.
func (d *Database) Destination(table string) store.Destination {
	return store.Destination{Table: table, Policy: d.policy}
}

// embedded reports whether the store is on the embedded engine, which can read the user's files.
func (*Database) embedded() bool { return os.Getenv("MPAT_CLICKHOUSE") == "" }

// Use opens the store, calls use, and closes the store. The store is on the server that
// MPAT_CLICKHOUSE names. If that variable is not set, the store is on the embedded engine, which is
// installed if necessary.
func (d *Database) Use(ctx context.Context, use func(*store.Store) error) (err error) {
	db, err := d.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return use(db)
}

func (d *Database) open(ctx context.Context) (*store.Store, error) {
	options := d.options
	options.MustExist = d.mustExist && options.Database != ""
	options.Database = cmp.Or(options.Database, os.Getenv("MPAT_DATABASE"))
	if !d.embedded() {
		return store.Open(ctx, os.Getenv("MPAT_CLICKHOUSE"), options)
	}
	if options.Cluster != "" {
		return nil, Usagef("--cluster needs a server's DSN in MPAT_CLICKHOUSE")
	}
	dir, err := local.DirFromEnv()
	if err != nil {
		return nil, err
	}
	if err := local.Install(ctx, os.Stderr); err != nil {
		return nil, err
	}
	fmt.Fprintf(os.Stderr, "using the embedded ClickHouse in %s (MPAT_CLICKHOUSE is not set)\n", dir)
	return local.Open(ctx, dir, options)
}
