package warts_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/ark/warts"
)

func Example() {
	router, target := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.7")
	var file bytes.Buffer
	err := warts.NewEncoder(&file).Encode(&warts.Trace{
		Destination: target, Method: warts.ICMPEchoParis, StopReason: warts.StopCompleted,
		Hops: []warts.Hop{
			{ProbeTTL: 1, Addr: router, RTT: 1500 * time.Microsecond, ICMPType: 11},
			{ProbeTTL: 3, Addr: target, RTT: 12 * time.Millisecond},
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	decoder := warts.NewDecoder(&file)
	var trace warts.Trace
	for {
		if err := decoder.Decode(&trace); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(trace.Method, "to", trace.Destination, trace.StopReason)
		for _, hop := range trace.Hops {
			fmt.Println(hop.ProbeTTL, hop.Addr, hop.RTT)
		}
	}
	// Output:
	// icmp-echo-paris to 198.51.100.7 COMPLETED
	// 1 192.0.2.1 1.5ms
	// 3 198.51.100.7 12ms
}
