package ripestat_test

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/ripe/ripestat"
	"github.com/mpat-go/mpat/ripe/ripetest"
)

func Example() {
	server := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{3356: {"4.0.0.0/9"}, 174: {"38.0.0.0/8"}}})
	defer server.Close()

	client, err := ripestat.NewClient(ripestat.Options{Endpoint: server.URL})
	if err != nil {
		panic(err)
	}
	origins, err := client.Origins(context.Background(), ripestat.Selection{ASNs: []uint32{3356, 174}})
	if err != nil {
		panic(err)
	}
	for _, origin := range origins {
		fmt.Println(origin.ASN, origin.Prefixes)
	}
	// Output:
	// 3356 [4.0.0.0/9]
	// 174 [38.0.0.0/8]
}
