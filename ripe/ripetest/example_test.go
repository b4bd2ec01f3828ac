package ripetest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
)

func Example() {
	server := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{3333: {"193.0.0.0/21"}}})
	defer server.Close()
	server.Fail(3333, ripetest.Maintenance(), ripetest.Cut())

	client, _ := ripe.NewClient(ripe.Options{Endpoint: server.URL, RetryDelay: time.Millisecond})
	prefixes, err := mpat.Collect(context.Background(), client.ASNs(3333))
	fmt.Println(prefixes[0].Network, err, "after", len(server.Requests()), "requests")
	// Output: 193.0.0.0/21 <nil> after 3 requests
}
