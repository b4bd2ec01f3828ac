package storetest_test

import (
	"fmt"
	"testing"

	"github.com/mpat-go/mpat/store/storetest"
)

func Example() {
	var rows []string
	test := func(tb testing.TB) { // in a test, tb is its *testing.T
		db := storetest.Open(tb)
		storetest.Exec(tb, db, "CREATE TABLE t ENGINE = Memory AS SELECT number AS n FROM numbers(2)")
		rows = storetest.Rows(tb, db, "SELECT n, n * 10 FROM t ORDER BY n")
	}
	testing.Benchmark(func(b *testing.B) {
		test(b)
		b.SkipNow() // once is enough
	})
	fmt.Printf("%q\n", rows)
	// Output: ["0 0" "1 10"]
}
