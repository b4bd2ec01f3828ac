package iristest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store/local"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	engine := must(local.Start(ctx, local.Temporary))
	defer func() { _ = engine.Close() }()
	server := must(iristest.Start(ctx, engine.DSN(), iristest.Options{}))
	defer func() { _ = server.Close() }()
	id := must(server.Add(ctx, iristest.Measurement{Agents: iristest.Agents(2, iristest.Generated{Prefixes: 10})}))

	// The first answer with rows stops half way, and looks as if it were whole.
	var chunks atomic.Int64
	server.Intercept(func(r iristest.Request) iristest.Fault {
		if r.IsChunk() && chunks.Add(1) == 1 {
			return iristest.Fault{Ending: iristest.CleanCut, After: 25_000}
		}
		return iristest.Fault{}
	})

	account := server.Account(iristest.Ordinary)
	account.RetryDelay = time.Millisecond
	rows := must(mpat.Collect(ctx, must(iris.NewClient(account)).Results(iris.ByMeasurement(id), iris.FetchOptions{})))
	fmt.Println(len(rows), "rows in", chunks.Load(), "requests")
	// Output: 1797 rows in 3 requests
}
