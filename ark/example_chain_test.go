package ark_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/rib"
)

func ExampleAllocateFakeIPs() {
	// With real files, these are ark.ReadMonitors and rib.Files.
	monitors := []ark.Monitor{{Name: "ams-nl", ASN: "1103"}, {Name: "ens-nl", ASN: "1103"}}
	routes := mpat.Items(
		rib.Route{Prefix: netip.MustParsePrefix("145.100.0.0/15"), Origins: []uint32{1103}},
		rib.Route{Prefix: netip.MustParsePrefix("145.100.0.0/20"), Origins: []uint32{64500}},
	)
	fakes, _, err := ark.AllocateFakeIPs(context.Background(), monitors, routes)
	if err != nil {
		log.Fatal(err)
	}
	for _, fake := range fakes {
		fmt.Println(fake.Monitor, fake.IPv4)
	}
	// Output:
	// ams-nl 145.100.16.0
	// ens-nl 145.100.16.1
}

func ExampleNewBins() {
	dir, _ := os.MkdirTemp("", "bins")
	defer func() { _ = os.RemoveAll(dir) }()

	// With real files, this is ark.Results or atlas.Files.
	results := mpat.Items(atlas.Result{Start: time.Unix(1780275600, 0)}, atlas.Result{Start: time.Unix(1780272000, 0)})
	for range 2 {
		stats, err := ark.Lines(results).Run(context.Background(), ark.NewBins(dir, ark.BinOptions{}))
		fmt.Println(stats.Written, stats.Counts, err)
	}
	// Output:
	// 2 map[bins written:2] <nil>
	// 0 map[repeated lines skipped:2] <nil>
}
