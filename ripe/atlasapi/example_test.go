package atlasapi_test

import (
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
)

func ExampleClient_Results() {
	start := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	m := atlastest.Measurement{ID: 5001, Start: start, Stop: start.Add(time.Hour), Probes: 20}
	server := atlastest.NewServer(atlastest.Options{Measurements: []atlastest.Measurement{m}})
	defer server.Close()
	server.Add(m.Generate(1)...)

	client, err := atlasapi.NewClient(atlasapi.Options{Endpoint: server.URL}) // or OptionsFromEnv()
	if err != nil {
		panic(err)
	}
	selection := atlasapi.Selection{Measurements: []int{5001}, Probes: []int{2}, From: start.Add(30 * time.Minute)}
	results, err := mpat.Collect(context.Background(), client.Results(selection, atlasapi.FetchOptions{}))
	if err != nil {
		panic(err)
	}
	for _, r := range results {
		fmt.Println(r.Start.Format(time.TimeOnly), r.From, "to", r.Destination, "in", len(r.Hops), "hops")
	}
	// Output:
	// 00:30:37 80.0.2.2 to 193.0.14.129 in 10 hops
	// 00:45:37 80.0.2.2 to 193.0.14.129 in 10 hops
}
