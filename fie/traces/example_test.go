package traces_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie/traces"
)

func ExampleFiles() {
	replies, err := mpat.Collect(context.Background(), traces.Files([]string{"testdata/example.json"}, traces.Options{}))
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range replies {
		fmt.Println(r.AgentName, "TTL", r.TTL, r.ReplyAddr, r.RTT, "ICMP type", r.ICMPType)
	}
	// Output:
	// atlas-7 TTL 1 192.0.2.1 1.5ms ICMP type 11
	// atlas-7 TTL 3 203.0.113.9 20ms ICMP type 0
}
