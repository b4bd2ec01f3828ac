// Package storetest gives tests a real ClickHouse:
//
//	db := storetest.Open(t)
//	// write the table "results" ...
//	rows := storetest.Rows(t, db, "SELECT count() FROM results")
//
// It installs the embedded engine if that is missing. If it cannot, the test
// fails; it is never skipped. An engine starts in about a tenth of a second, so
// each test has its own.
package storetest

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// Open returns a store on an empty database, which is removed when the test ends. The database is on the server that
// MPAT_CLICKHOUSE names, or else on an engine that is started for the test.
func Open(tb testing.TB) *store.Store {
	tb.Helper()
	dsn := os.Getenv("MPAT_CLICKHOUSE")
	if dsn == "" {
		return Connect(tb, Start(tb).URL(), store.Options{})
	}
	db := Connect(tb, dsn, store.Options{Database: "mpat_test_" + strings.ToLower(rand.Text())})
	tb.Cleanup(func() { check(tb, db.Conn().Exec(context.Background(), "DROP DATABASE "+schema.Quote(db.Database()))) })
	return db
}

// Connect opens a store that is closed when the test ends.
func Connect(tb testing.TB, dsn string, options store.Options) *store.Store {
	tb.Helper()
	db, err := store.Open(tb.Context(), dsn, options)
	check(tb, err)
	tb.Cleanup(func() { check(tb, db.Close()) })
	return db
}

// Exec runs statements that must succeed.
func Exec(tb testing.TB, db *store.Store, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		if err := db.Conn().Exec(tb.Context(), statement); err != nil {
			tb.Fatalf("%s: %v", statement, err)
		}
	}
}

// Rows returns the result of a SELECT as text: a string for each row, with a space between values.
func Rows(tb testing.TB, db *store.Store, query string) []string {
	tb.Helper()
	rows, err := db.Conn().Query(tb.Context(), "SELECT replaceAll(formatRowNoNewline('TSVRaw', *), '\t', ' ') FROM (\n"+query+"\n)")
	if err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	lines := []string{}
	for rows.Next() {
		var line string
		check(tb, rows.Scan(&line))
		lines = append(lines, line)
	}
	check(tb, rows.Err())
	return lines
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
