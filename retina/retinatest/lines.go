package retinatest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/fie"
)

// Line formats an FIE as the server does, without the line feed. A hop's sent_timestamp is its
// Received time minus its RTT. A hop without an address is left out.
func Line(f fie.FIE) string { return string(appendLine(nil, f)) }

func appendLine(b []byte, f fie.FIE) []byte {
	name, _ := json.Marshal(f.AgentName) // a string cannot fail
	b = fmt.Appendf(b, `{"agent":{"agent_id":%s},"probing_directive_id":%d,"ip_version":%d,"protocol":%d`, name, f.DirectiveID, f.IPVersion(), f.Protocol)
	if f.Source.IsValid() {
		b = fmt.Appendf(b, `,"source_address":"%s"`, f.Source)
	}
	b = fmt.Appendf(b, `,"destination_address":"%s"`, f.Destination)
	b = appendHop(appendHop(b, "near", f.Near), "far", f.Far)
	return fmt.Appendf(b, `,"production_timestamp":"%s","sequence_number":%d}`, f.Produced.Format(time.RFC3339Nano), f.SequenceNumber)
}

func appendHop(b []byte, side string, hop fie.Hop) []byte {
	if !hop.Addr.IsValid() {
		return b
	}
	return fmt.Appendf(b, `,"%s_info":{"probe_ttl":%d,"reply_address":"%s","sent_timestamp":"%s","received_timestamp":"%s"}`,
		side, hop.TTL, hop.Addr, hop.Received.Add(-hop.RTT).Format(time.RFC3339Nano), hop.Received.Format(time.RFC3339Nano))
}

// Generate returns n synthetic FIEs, numbered from 0. They include IPv4 and IPv6, missing hops
// and sources, and directive ids that need 64 bits. The same seed gives the same FIEs. A
// client that receives them yields equal values, apart from the Platform and MeasurementID
// that it adds.
func Generate(seed uint64, n int) []fie.FIE {
	random := rand.New(rand.NewPCG(seed, 0))
	agents := []string{"retina-asia-east1", "retina-europe-north1", "retina-us-west4"}
	start := time.Date(2026, 6, 11, 9, 30, 0, 0, time.UTC)
	fies := make([]fie.FIE, n)
	for i := range fies {
		ipv6, agent, ttl := random.IntN(10) == 0, random.IntN(len(agents)), uint8(1+random.IntN(30))
		addr := func(n uint32) netip.Addr {
			if ipv6 {
				return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(n >> 16), byte(n >> 8), 15: byte(n)})
			}
			return netip.AddrFrom4([4]byte{11, byte(n >> 16), byte(n >> 8), byte(n)})
		}
		f := fie.FIE{
			SequenceNumber: uint64(i), AgentName: agents[agent], DirectiveID: random.Uint64(), Protocol: 17,
			Destination: addr(random.Uint32()), Produced: start.Add(time.Duration(i/12_000) * time.Second),
		}
		if random.IntN(2) == 0 {
			f.Source = addr(uint32(agent))
			f.AgentID = f.Source
		}
		for step, hop := range []*fie.Hop{&f.Near, &f.Far} {
			if random.IntN(20) > 0 {
				*hop = fie.NewHop(ttl+uint8(step), addr(random.Uint32N(50_000)), f.Produced, time.Duration(1+random.IntN(9000))*100*time.Microsecond)
			}
		}
		fies[i] = f
	}
	return fies
}
