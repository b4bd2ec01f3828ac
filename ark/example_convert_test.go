package ark_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
)

func ExampleConverter() {
	const path = "ams-nl.team-probing.c007146.20190103.warts.gz"
	// With a real file, this is warts.Files(path).
	traces := mpat.Items(warts.Trace{
		Source: netip.MustParseAddr("192.168.1.5"), Destination: netip.MustParseAddr("8.8.8.8"),
		Start: time.Unix(1546473600, 0), Method: warts.ICMPEchoParis,
		Hops: []warts.Hop{{ProbeTTL: 2, Addr: netip.MustParseAddr("8.8.8.8"), RTT: 12 * time.Millisecond}},
	})

	name, err := ark.ParseFileName(path)
	if err != nil {
		log.Fatal(err)
	}
	fakes := ark.FakeIPs{{Monitor: "ams-nl", ASN: "1103", IPv4: netip.MustParseAddr("145.100.0.1")}}
	converter, err := ark.NewConverter(name, ark.ConvertOptions{FakeIPs: fakes})
	if err != nil {
		log.Fatal(err)
	}
	results, err := mpat.Collect(context.Background(), mpat.Transform(mpat.From(traces), converter.Convert))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", results[0].AppendJSON(nil))
	// Output:
	// {"fw":5020,"prb_id":"ams-nl","msm_id":0,"ark_metadata":{"mode":"probe_data","hostname":"ams-nl","cycle_id":7146,"asn":"1103","fake_ip":"145.100.0.1"},"type":"traceroute","proto":"ICMP","src_addr":"192.168.1.5","dst_addr":"8.8.8.8","af":4,"timestamp":1546473600,"from":"145.100.0.1","result":[{"hop":1,"result":[{"x":"*"}]},{"hop":2,"result":[{"from":"8.8.8.8","rtt":12.0}]}]}
}
