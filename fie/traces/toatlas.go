package traces

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/schema"
)

const (
	// atlasFirmware tells parsers which version of Atlas's format a result has. Package ark writes the
	// same number.
	atlasFirmware = 5020
	// After five silent hops an Atlas probe jumps to the TTL 255.
	lastTTL, silentBeforeLastTTL = 255, 5
)

// A resultMaker turns the flows of one table into Atlas results.
type resultMaker struct {
	ExportOptions
	table  string
	traced bool // the table has trace_id
}

func (m resultMaker) results(ctx context.Context, flows [][]Reply) ([]atlas.Result, error) {
	results := make([]atlas.Result, 0, len(flows))
	counts := map[string]int64{}
	var (
		replies []*Reply
		last    measurement // cached, since consecutive flows often have the same measurement
	)
	for _, flow := range flows {
		replies = replies[:0]
		for i := range flow {
			if r := &flow[i]; r.TTL > 0 && r.ReplyAddr.IsValid() && r.Destination.IsValid() {
				replies = append(replies, r)
			} else {
				counts[IncompleteReplies]++
			}
		}
		if len(replies) == 0 {
			continue
		}
		slices.SortFunc(replies, compareReplies)
		if r := replies[0]; last.number == 0 || r.Platform != last.platform || r.MeasurementID != last.id {
			last = m.measurementOf(r)
		}
		result := m.result(last, replies)
		if !result.From.IsValid() {
			counts[ResultsWithoutFrom]++
		}
		if result.Protocol == "" {
			counts[ResultsOfUnknownProtocol]++
		}
		results = append(results, result)
	}
	for what, n := range counts {
		mpat.Count(ctx, what, n)
	}
	return results, nil
}

// compareReplies orders a flow's replies by everything that is written, so that
// the same rows give the same text whatever order the server sends them in.
func compareReplies(a, b *Reply) int {
	if a.TTL != b.TTL {
		return cmp.Compare(a.TTL, b.TTL)
	}
	if order := cmp.Or(a.Captured.Compare(b.Captured), cmp.Compare(a.RTT, b.RTT)); order != 0 {
		return order
	}
	return cmp.Or(a.ReplyAddr.Compare(b.ReplyAddr), a.AgentAddr.Compare(b.AgentAddr), cmp.Compare(a.ReplySize, b.ReplySize),
		slices.Compare([]uint8{a.ReplyProtocol, a.ICMPType, a.ICMPCode, a.ReplyTTL, a.QuotedTTL}, []uint8{b.ReplyProtocol, b.ICMPType, b.ICMPCode, b.ReplyTTL, b.QuotedTTL}),
		slices.CompareFunc(a.MPLSLabels, b.MPLSLabels, func(a, b schema.MPLSLabel) int {
			return cmp.Or(cmp.Compare(a.Label, b.Label), slices.Compare([]uint8{a.Exp, a.BottomOfStack, a.TTL}, []uint8{b.Exp, b.BottomOfStack, b.TTL}))
		}))
}

// A measurement is identified by platform and id in a table, and by number and name in Atlas results.
type measurement struct {
	platform, id string
	number       int
	name         string
}

func (m resultMaker) measurementOf(r *Reply) measurement {
	named := measurement{platform: r.Platform, id: r.MeasurementID, name: r.Platform + "/" + r.MeasurementID}
	if r.MeasurementID == "" {
		named.name = cmp.Or(r.Platform, "unknown") + "/table " + m.table
	}
	if own, ok := positiveNumber(r.MeasurementID); ok && r.Platform == schema.Atlas {
		named.number = own
		return named
	}
	// A 15-digit number cannot collide with Atlas's own, and every JSON parser and spreadsheet
	// holds it exactly.
	sum := sha256.Sum256([]byte(named.name))
	named.number = int(1e14 + binary.BigEndian.Uint64(sum[:])%9e14)
	return named
}

// positiveNumber parses a positive number of up to 15 digits. It accepts only the canonical form,
// without a sign or leading zeros, so that formatting the number gives the same text.
func positiveNumber(text string) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil && n > 0 && n < 1e15 && strconv.Itoa(n) == text
}

// result converts the replies of one flow, sorted by compareReplies, into an Atlas result.
func (m resultMaker) result(of measurement, replies []*Reply) atlas.Result {
	flow := replies[0]
	t := atlas.Result{
		Firmware: atlasFirmware, MeasurementID: of.number, MeasurementName: of.name,
		Family: inFamily(flow.Destination, 4, 6), From: m.publicAddr(flow), Source: flow.Source, Destination: flow.Destination,
		Protocol: m.protocol(flow), ParisID: parisID(flow), Start: flow.Captured, Hops: hopsOf(replies),
	}
	var end time.Time
	for _, r := range replies {
		if r.Captured.Before(t.Start) {
			t.Start = r.Captured
		}
		if r.Captured.After(end) {
			end = r.Captured
		}
	}
	if end.After(t.Start) { // rows that came from Atlas have only the start
		t.End = end
	}
	nameProbe(&t, flow)
	if flow.Platform == schema.Ark {
		markAsArk(&t, flow)
	}
	return t
}

func (m resultMaker) publicAddr(flow *Reply) netip.Addr {
	return cmp.Or(publicOrNone(flow.AgentAddr), m.PublicAddrs[flow.Source], publicOrNone(flow.Source), flow.AgentAddr)
}

// protocol returns a flow's Atlas protocol. It returns "" for a flow that fie.Compute would leave out,
// so that Compute also leaves it out after the result is loaded again.
func (m resultMaker) protocol(flow *Reply) atlas.Protocol {
	switch {
	case flow.Protocol == icmp || flow.Protocol == icmpV6:
		return atlas.ICMP
	case flow.Protocol == udp:
		return atlas.UDP
	case flow.Protocol == tcp && m.traced:
		return atlas.TCP
	}
	return ""
}

// parisID combines both ports into Atlas's single flow identifier. Two flows that differ in only one
// port get different identifiers, so a later load does not mistake them for copies of one trace.
func parisID(flow *Reply) int { return int(flow.SourcePort + 257*flow.DestinationPort) }

// nameProbe restores the probe number of an agent named atlas-N. Any other agent keeps its name, as a
// converted Ark monitor does.
func nameProbe(t *atlas.Result, flow *Reply) {
	digits, isAtlas := strings.CutPrefix(flow.AgentName, "atlas-")
	switch number, ok := positiveNumber(digits); {
	case isAtlas && ok:
		t.ProbeID = number
	case flow.AgentName != "":
		t.ProbeName = flow.AgentName
	case flow.Source.IsValid():
		t.ProbeName = flow.Source.String()
	}
}

// markAsArk adds ark_metadata to a result. Consumers read the monitor from it, and [Load] reads the
// cycle or date.
func markAsArk(t *atlas.Result, flow *Reply) {
	t.Ark = &atlas.ArkMetadata{Mode: "prefix_probing", Hostname: flow.AgentName, Date: flow.MeasurementID}
	if cycle, ok := positiveNumber(flow.MeasurementID); ok && len(flow.MeasurementID) < len("YYYYMMDD") {
		t.Ark.Mode, t.Ark.Date, t.Ark.CycleID = "probe_data", "", cycle
	}
	if !flow.AgentAddr.IsValid() && !addrs.IsPrivate(flow.Source) { // the source is a fake address, since a real public one would also be the AgentAddr
		t.Ark.FakeIP, t.Source = flow.Source, netip.Addr{}
	}
}

// hopsOf groups sorted replies into hops. It adds a timeout for each silent TTL between the first
// reply and the last, so that a program that pairs adjacent hops finds no link across the gap.
func hopsOf(replies []*Reply) []atlas.Hop {
	last := replies[len(replies)-1]
	hops := make([]atlas.Hop, 0, min(int(last.TTL-replies[0].TTL)+1, 64))
	converted := make([]atlas.Reply, len(replies))
	first := 0 // index of the current hop's first reply
	for i, r := range replies {
		converted[i] = replyOf(r, r.TTL == last.TTL && r.ReplyAddr == r.Destination)
		if r != last && replies[i+1].TTL == r.TTL {
			continue
		}
		if first > 0 {
			from, to := int(replies[first-1].TTL)+1, int(r.TTL)
			if to == lastTTL {
				to = min(to, from+silentBeforeLastTTL)
			}
			for ttl := from; ttl < to; ttl++ {
				hops = append(hops, atlas.Hop{TTL: ttl, Replies: make([]atlas.Reply, 1)})
			}
		}
		hops, first = append(hops, atlas.Hop{TTL: int(r.TTL), Replies: converted[first : i+1 : i+1]}), i+1
	}
	return hops
}

// replyOf is the reverse of fillFromAtlas and inferType.
func replyOf(r *Reply, arrived bool) atlas.Reply {
	reply := atlas.Reply{From: r.ReplyAddr, RTT: r.RTT, TTL: int(r.ReplyTTL), Size: int(r.ReplySize)}
	n := inFamily(r.Destination, &ipv4Numbers, &ipv6Numbers)
	isICMP := r.ReplyProtocol == n.protocol
	if isICMP && r.ICMPType == n.unreachable {
		reply.Err = n.reason(r.ICMPCode)
		if reply.Err == atlas.PortUnreachable && arrived && (r.Protocol == udp || r.Protocol == tcp) {
			reply.Err = "" // port unreachable from the destination is the normal end of such a trace
		}
	}
	if isICMP && r.ICMPType != n.echoReply && r.QuotedTTL != 1 {
		reply.Details = &atlas.Details{QuotedTTL: new(int(r.QuotedTTL))}
	}
	if len(r.MPLSLabels) > 0 {
		stack := atlas.Extension{Class: 1, Type: 1, MPLS: make([]atlas.MPLSLabel, len(r.MPLSLabels))}
		for i, l := range r.MPLSLabels {
			stack.MPLS[i] = atlas.MPLSLabel{Label: l.Label, Exp: l.Exp, BottomOfStack: l.BottomOfStack != 0, TTL: l.TTL}
		}
		reply.Details = cmp.Or(reply.Details, new(atlas.Details))
		reply.Details.Extensions = &atlas.Extensions{Version: 2, Objects: []atlas.Extension{stack}}
	}
	return reply
}

// reason is the reverse of code.
func (n *icmpNumbers) reason(code uint8) atlas.Unreachable {
	for letter, known := range n.codes {
		if known == code {
			return letter
		}
	}
	return atlas.Unreachable(strconv.Itoa(int(code)))
}
