package atlastest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
)

func Example() {
	start := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	m := atlastest.Measurement{ID: 5001, Start: start, Stop: start.Add(time.Hour), Probes: 20}
	server := atlastest.NewServer(atlastest.Options{Measurements: []atlastest.Measurement{m}})
	defer server.Close()
	server.Add(m.Generate(1)...)
	server.Fail(atlastest.Throttle(0), atlastest.Cut(10))

	client, _ := atlasapi.NewClient(atlasapi.Options{Endpoint: server.URL, RetryDelay: time.Millisecond})
	results, err := mpat.Collect(context.Background(), client.Results(atlasapi.Selection{Measurements: []int{5001}}, atlasapi.FetchOptions{}))
	fmt.Println(len(results), "results after", len(server.Requests()), "requests;", err)
	// Output: 80 results after 3 requests; <nil>
}
