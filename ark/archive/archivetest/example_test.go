package archivetest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/ark/archive/archivetest"
)

func Example() {
	day := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	server := archivetest.NewServer(archivetest.Options{})
	defer server.Close()
	file := archivetest.Generate(archive.Team, "ams-nl", day, 100)
	server.Add(file)
	server.Fail(file.Name, archivetest.Cut(50), archivetest.Status(503))

	client, _ := archive.NewClient(archive.Options{Endpoint: server.URL, RetryDelay: time.Millisecond})
	traces, err := mpat.Collect(context.Background(), client.Traces(archive.Selection{From: day, To: day.Add(9 * time.Minute)}, archive.FetchOptions{}))
	fmt.Println(len(traces), traces[0].File.Monitor, err)
	// Output: 10 ams-nl <nil>
}
