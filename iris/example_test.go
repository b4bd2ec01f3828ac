package iris_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// fakeIris starts a fake Iris. For the real service, use iris.OptionsFromEnv() as the options.
func fakeIris(ctx context.Context) (_ iris.Options, dsn string, stop func()) {
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	engine := must(local.Start(ctx, local.Temporary))
	server := must(iristest.Start(ctx, engine.DSN(), iristest.Options{}))
	must(server.Add(ctx, iristest.Measurement{
		Created: time.Date(2026, 6, 1, 2, 0, 0, 0, time.UTC),
		Tags:    []string{"zeph-gcp-daily.json"},
		Agents:  iristest.Agents(2, iristest.Generated{Prefixes: 10}),
	}))
	return server.Account(iristest.Ordinary), engine.DSN(), func() { _, _ = server.Close(), engine.Close() }
}

func Example() {
	ctx := context.Background()
	account, dsn, stop := fakeIris(ctx)
	defer stop()
	db := must(store.Open(ctx, dsn, store.Options{}))
	defer func() { _ = db.Close() }()

	client := must(iris.NewClient(account))
	day := iris.Day{Date: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), Kind: iris.Zeph}
	stats := must(client.Fetch(ctx, db, iris.ByDay(day), store.Destination{Table: "results"}, iris.FetchOptions{}))
	fmt.Println(stats.Written, "replies")
	// Output: 1797 replies
}

func ExampleClient_Results() {
	ctx := context.Background()
	account, _, stop := fakeIris(ctx)
	defer stop()

	client := must(iris.NewClient(account))
	for _, m := range must(client.Measurements(ctx, iris.Query{}.Tagged(regexp.MustCompile("zeph")))) {
		replies := client.Results(iris.ByMeasurement(m.UUID), iris.FetchOptions{Full: true})
		tunnelled := mpat.From(replies).Filter(func(r iris.Result) bool { return len(r.MPLSLabels) > 0 })
		fmt.Println(m.Created, len(must(mpat.Collect(ctx, tunnelled))), "replies with MPLS labels")
	}
	// Output: 2026-06-01 02:00:00 +0000 UTC 255 replies with MPLS labels
}
