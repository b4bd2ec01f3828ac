package atlas_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/mpat-go/mpat/ripe/atlas"
)

func Example() {
	folder, err := os.MkdirTemp("", "atlas")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	download := filepath.Join(folder, "download.json")
	_ = os.WriteFile(download, []byte(`[{"type": "traceroute", "prb_id": 82, "timestamp": 1700000000, "dst_addr": "198.51.100.7",
		"result": [{"hop": 1, "result": [{"x": "*"}, {"from": "192.0.2.1", "rtt": 1.507}]}]}]`), 0o600)

	for results, err := range atlas.Files(download).Batches(context.Background()) {
		if err != nil {
			fmt.Println(err)
		}
		for _, result := range results {
			fmt.Println("probe", result.ProbeID, "to", result.Destination)
			for _, hop := range result.Hops {
				for _, reply := range hop.Replies {
					if reply.From.IsValid() {
						fmt.Println(hop.TTL, reply.From, reply.RTT)
					}
				}
			}
		}
	}
	// Output:
	// probe 82 to 198.51.100.7
	// 1 192.0.2.1 1.507ms
}
