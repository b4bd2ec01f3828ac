package schema_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mpat-go/mpat/schema"
)

func Example() {
	table, err := schema.Parse(`CREATE TABLE old (asn UInt32, network IPv6, prefix_len UInt8, query_time DateTime)
		ENGINE = MergeTree ORDER BY asn`)
	if err != nil {
		log.Fatal(err)
	}
	layout := schema.RIPEPrefixes()
	fmt.Println(layout.Inserted())
	if mismatch, ok := errors.AsType[*schema.MismatchError](schema.CheckSubset(layout, table)); ok {
		fmt.Println(len(mismatch.Missing), "columns are missing")
		fmt.Println(mismatch.Widen[1])
	}
	// Output:
	// [asn network prefix_len query_time fetched_at peers]
	// 2 columns are missing
	// ALTER TABLE `old` ADD COLUMN `fetched_at` DateTime AFTER `query_time`
}
