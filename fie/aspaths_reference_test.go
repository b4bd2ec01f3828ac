package fie_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/fie"
)

// A whereabouts is what is known of an address.
type whereabouts struct {
	asns     []uint32 // its origins, or at an exchange its member
	exchange string
}

func (w whereabouts) isKnown() bool { return len(w.asns) > 0 || w.exchange != "" }

// An asPath is a row of the layout of AS paths.
type asPath struct {
	flow                      fie.Reply // only the fields that name the flow
	first, last               int64
	sourceASN, destinationASN uint32
	asns                      []uint32
	crossings                 []crossing
	reached, loops, cut       bool
}

type crossing struct {
	exchange string
	position int
}

// A pathHop is a TTL whose replies give an AS or an exchange.
type pathHop struct {
	whereabouts
	ttl int
	asn uint32
}

// referenceASPaths follows the documented rules, one flow at a time.
func referenceASPaths(replies []fie.Reply, locate func(addr netip.Addr, flow fie.Reply) whereabouts) (paths []asPath) {
	type key struct {
		platform, measurement, agent string
		trace                        uint64
		protocol                     uint8
		source, destination          netip.Addr
		ports                        [2]uint16
	}
	flows := map[key][]fie.Reply{}
	for _, r := range replies {
		k := key{r.Platform, r.MeasurementID, r.AgentName, r.TraceID, r.Protocol, r.Source, r.Destination, [2]uint16{r.SourcePort, r.DestinationPort}}
		flows[k] = append(flows[k], r)
	}
	for _, flow := range flows {
		slices.SortFunc(flow, func(a, b fie.Reply) int { return a.Captured.Compare(b.Captured) })
		p := asPath{flow: flow[0], first: flow[0].Captured.Unix(), last: flow[len(flow)-1].Captured.Unix()}
		at := func(addr netip.Addr) whereabouts { return locate(addr, flow[0]) }
		var hops []pathHop
		hops, p.cut = knownHops(flow, at)
		resolveOrigins(hops)
		p.walk(hops)

		destination := at(p.flow.Destination).asns
		for _, hop := range hops {
			p.reached = p.reached || slices.ContainsFunc(hop.asns, func(asn uint32) bool { return slices.Contains(destination, asn) })
		}
		backwards := slices.Clone(p.asns)
		slices.Reverse(backwards)
		p.sourceASN, p.destinationASN = oneOf(at(cmp.Or(p.flow.AgentAddr, p.flow.Source)).asns, p.asns), oneOf(destination, backwards)
		paths = append(paths, p)
	}
	return paths
}

// oneOf returns the only origin. Of several, it returns the first hint that is among them, or else 0.
func oneOf(origins, hints []uint32) uint32 {
	if len(origins) == 1 {
		return origins[0]
	}
	for _, asn := range hints {
		if slices.Contains(origins, asn) {
			return asn
		}
	}
	return 0
}

func knownHops(flow []fie.Reply, at func(netip.Addr) whereabouts) (hops []pathHop, cut bool) {
	byTTL := map[int][]netip.Addr{}
	for _, r := range flow {
		byTTL[int(r.TTL)] = append(byTTL[int(r.TTL)], r.ReplyAddr)
	}
	var seen, previous []netip.Addr
	for _, ttl := range slices.Sorted(maps.Keys(byTTL)) {
		answers := map[string]whereabouts{}
		for _, addr := range byTTL[ttl] {
			if w := at(addr); w.isKnown() {
				if slices.Contains(seen, addr) && !slices.Contains(previous, addr) {
					return hops, true
				}
				answers[fmt.Sprint(w)] = w
			}
		}
		if len(answers) == 1 {
			hops = append(hops, pathHop{whereabouts: slices.Collect(maps.Values(answers))[0], ttl: ttl})
		}
		seen, previous = append(seen, byTTL[ttl]...), byTTL[ttl]
	}
	return hops, false
}

func resolveOrigins(hops []pathHop) {
	for i := range hops {
		var neighbours []uint32
		for _, step := range []int{-1, 1} {
			for j := i + step; j >= 0 && j < len(hops); j += step {
				if len(hops[j].asns) == 1 {
					neighbours = append(neighbours, hops[j].asns[0])
					break
				}
			}
		}
		hops[i].asn = oneOf(hops[i].asns, neighbours)
	}
}

func (p *asPath) walk(hops []pathHop) {
	var (
		adjacentTTL int      // the TTL at which a hop follows the last AS without a gap
		waiting     []string // exchanges that no AS has followed yet
	)
	settle := func(position int) {
		for _, exchange := range waiting {
			p.crossings = append(p.crossings, crossing{exchange, position})
		}
		waiting = nil
	}
	for i, hop := range hops {
		isNew := hop.asn != 0 && (len(p.asns) == 0 || hop.asn != p.asns[len(p.asns)-1])
		if hop.asn != 0 && !isNew {
			settle(0)
		}
		if hop.exchange != "" && (i == 0 || hop.exchange != hops[i-1].exchange || hop.asn != hops[i-1].asn) {
			waiting = append(waiting, hop.exchange)
		}
		if isNew {
			if len(p.asns) > 0 && hop.ttl != adjacentTTL {
				p.asns = append(p.asns, 0)
			}
			p.loops = p.loops || slices.Contains(p.asns, hop.asn)
			p.asns = append(p.asns, hop.asn)
			settle(len(p.asns))
		}
		if hop.asn != 0 {
			adjacentTTL = hop.ttl + 1
		} else if hop.exchange != "" {
			adjacentTTL++
		}
	}
	settle(0)
	p.crossings = slices.Compact(p.crossings)
}

// asPathColumns are what [asPath.String] gives.
const asPathColumns = `platform, measurement_id, agent_name, trace_id, protocol, source_address, destination_address, source_port, destination_port,
	toUInt32(first_seen), toUInt32(last_seen), source_asn, destination_asn, asns, exchanges, exchange_positions, reached_destination_as, has_loop, cut_at_address_loop`

func (p asPath) String() string {
	var (
		exchanges []string
		positions []int
	)
	for _, c := range p.crossings {
		exchanges, positions = append(exchanges, c.exchange), append(positions, c.position)
	}
	f := p.flow
	return serverRow(f.Platform, f.MeasurementID, f.AgentName, f.TraceID, f.Protocol, netip.AddrFrom16(f.Source.As16()), netip.AddrFrom16(f.Destination.As16()),
		f.SourcePort, f.DestinationPort, p.first, p.last, p.sourceASN, p.destinationASN, p.asns, exchanges, positions, p.reached, p.loops, p.cut)
}

// serverRow formats values as storetest.Rows does.
func serverRow(values ...any) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = strings.ReplaceAll(fmt.Sprint(value), " ", ",")
		if texts, _ := value.([]string); len(texts) > 0 {
			words[i] = "['" + strings.Join(texts, "','") + "']"
		}
	}
	return strings.Join(words, " ")
}

func referenceASLinks(paths []asPath) (rows []string) {
	type link struct {
		exchanges, agents, measurements, platforms map[string]bool
		times                                      []int64
	}
	agentOf := func(p asPath) string { return cmp.Or(p.flow.AgentName, p.flow.Source.String()) }
	platformsOf := map[string]map[string]bool{}
	for _, p := range paths {
		if platformsOf[agentOf(p)] == nil {
			platformsOf[agentOf(p)] = map[string]bool{}
		}
		if p.flow.Platform != "" {
			platformsOf[agentOf(p)][p.flow.Platform] = true
		}
	}
	links := map[[2]uint32]*link{}
	for _, p := range paths {
		for i := 1; i < len(p.asns) && !p.loops; i++ {
			ends := [2]uint32{p.asns[i-1], p.asns[i]}
			if ends[0] == 0 || ends[1] == 0 {
				continue
			}
			if links[ends] == nil {
				links[ends] = &link{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, nil}
			}
			l, agent := links[ends], agentOf(p)
			for _, c := range p.crossings {
				if c.position == i+1 {
					l.exchanges[c.exchange] = true
				}
			}
			if len(platformsOf[agent]) > 1 {
				agent = p.flow.Platform + "/" + agent
			}
			l.agents[agent], l.times = true, append(l.times, p.first, p.last)
			if p.flow.MeasurementID != "" {
				l.measurements[p.flow.Platform+"/"+p.flow.MeasurementID] = true
			}
			if p.flow.Platform != "" {
				l.platforms[p.flow.Platform] = true
			}
		}
	}
	for ends, l := range links {
		rows = append(rows, serverRow(ends[0], ends[1], slices.Sorted(maps.Keys(l.exchanges)), len(l.times)/2, len(l.agents), len(l.measurements),
			slices.Sorted(maps.Keys(l.platforms)), slices.Min(l.times), slices.Max(l.times)))
	}
	slices.Sort(rows)
	return rows
}

// randomTraces wander through the addresses, with silent hops, repeats, loops and hops that have several replies.
func randomTraces(seed uint64, n int, addresses []netip.Addr, from time.Time) (replies []fie.Reply) {
	rng := rand.New(rand.NewPCG(seed, 0))
	some := func() netip.Addr { return addresses[rng.IntN(len(addresses))] }
	for id := range n {
		r := fie.Reply{
			TraceID: uint64(id), Protocol: []uint8{1, 6, 17}[rng.IntN(3)], Source: some(), Destination: some(), SourcePort: uint16(rng.IntN(2)),
			Platform: []string{"atlas", "ark", ""}[rng.IntN(3)], AgentName: []string{"paris", "lyon", ""}[rng.IntN(3)], TTL: uint8(rng.IntN(3)),
		}
		if r.Platform != "" {
			r.MeasurementID = fmt.Sprint(rng.IntN(2))
		}
		if r.Platform == "ark" && r.AgentName == "lyon" { // so that only one platform has an agent named lyon
			r.AgentName = "nice"
		}
		if rng.IntN(2) == 0 {
			r.AgentAddr = some()
		}
		began, at := from.Add(time.Duration(rng.IntN(3000))*time.Second), rng.IntN(len(addresses))
		for range 1 + rng.IntN(12) {
			// Neighbours in the list are often of one AS.
			if at = (at + rng.IntN(4)) % len(addresses); rng.IntN(4) == 0 {
				at = rng.IntN(len(addresses))
			}
			for range []int{0, 1, 1, 1, 1, 1, 2, 3}[rng.IntN(8)] {
				r.ReplyAddr, r.Captured = addresses[(at+rng.IntN(8)/7)%len(addresses)], began.Add(time.Duration(rng.IntN(9))*time.Second)
				replies = append(replies, r)
			}
			r.TTL++
		}
	}
	rng.Shuffle(len(replies), func(i, j int) { replies[i], replies[j] = replies[j], replies[i] })
	return replies
}
