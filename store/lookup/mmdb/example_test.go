package mmdb_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mpat-go/mpat/store/lookup/mmdb"
)

func Example() {
	for networks, err := range mmdb.File("testdata/small.mmdb").Batches(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		for _, network := range networks {
			fmt.Println(network.Prefix, network.Country, network.City)
		}
	}
	// Output: 0.0.0.0/1 FR Paris
}
