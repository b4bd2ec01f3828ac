package archive_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/ark/archive/archivetest"
)

func Example() {
	day := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	server := archivetest.NewServer(archivetest.Options{})
	defer server.Close()
	server.Add(archivetest.Generate(archive.Prefix, "ams-nl", day, 10), archivetest.Generate(archive.Prefix, "san-us", day, 10))
	server.AddPrefixes(archive.Prefix, day.Add(12*time.Hour))
	dir, _ := os.MkdirTemp("", "warts")
	defer func() { _ = os.RemoveAll(dir) }()

	client, err := archive.NewClient(archive.Options{Endpoint: server.URL})
	if err != nil {
		log.Panic(err)
	}
	selection := archive.Selection{From: day, To: day, Kind: archive.Prefix, Monitors: []string{"ams-nl"}, Prefixes: true}
	if _, err := client.Fetch(context.Background(), selection, dir, archive.FetchOptions{}); err != nil {
		log.Panic(err)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		fmt.Println(entry.Name())
	}
	// Output:
	// ams-nl.20200101.1577836800.warts.gz
	// routeviews-rv2-20200101-1200.pfx2as.gz
}
