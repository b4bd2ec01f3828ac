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
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
)

func parseAddrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		addr, _ := netip.ParseAddr(text) // "" is an absent side
		list = append(list, addr)
	}
	return list
}

var (
	someRouters = parseAddrs("", "", "4.0.0.1", "4.0.0.2", "4.1.0.1", "4.1.1.1", "5.0.0.1", "200.0.0.1", "10.0.0.1", "192.0.0.9", "8.8.8.8",
		"2a00::1", "2a00:1::1", "2600::", "fe80::1")
	someDestinations = parseAddrs("8.8.8.8", "8.8.8.255", "8.8.9.0", "8.9.8.8", "9.8.8.8", "223.0.0.1", "192.168.0.1",
		"2a00::1", "2a00::ffff:0:0:2", "2a00:0:0:1::1", "2600:1::1", "2600:1:10::1", "2600:1:1::1")
	somePrefixes = []ripe.Prefix{
		{ASN: 1, Network: netip.MustParsePrefix("4.0.0.0/8")}, {ASN: 2, Network: netip.MustParsePrefix("4.1.0.0/16")},
		{ASN: 3, Network: netip.MustParsePrefix("4.1.1.0/24")}, {ASN: 2, Network: netip.MustParsePrefix("4.1.1.0/24")},
		{ASN: 1, Network: netip.MustParsePrefix("5.0.0.0/8")}, {ASN: 6, Network: netip.MustParsePrefix("2a00::/16")},
		{ASN: 4100000000, Network: netip.MustParsePrefix("2a00:1::/32")},
	}
)

// randomFIEs mixes computed and streamed FIEs, drawn from so few values that they overlap.
// Each agent leaves some destinations unprobed, which depend on the seed. Some agents
// have rows without a platform, and two platforms share an agent's name, an agent's
// address and a measurement's ID.
func randomFIEs(seed uint64, n int) (fies []fie.FIE) {
	rng := rand.New(rand.NewPCG(seed, 1))
	ids := parseAddrs("7.0.0.1", "7.0.0.2", "2a01::7")
	agents := []fie.FIE{
		{AgentID: ids[0], Source: ids[0]}, {AgentID: ids[2], Source: ids[2]}, {AgentName: "7.0.0.1", AgentID: ids[0]}, {},
		{AgentName: "paris"}, {AgentName: "paris", AgentID: ids[1], Source: ids[1]}, {AgentName: `o'sa"ka\`, AgentID: ids[1], Source: ids[1]},
		{Platform: schema.Iris, AgentName: "paris"}, {Platform: schema.Ark, AgentName: "paris"}, {Platform: schema.Iris, AgentName: `o'sa"ka\`},
		{Platform: schema.Retina, AgentID: ids[2]}, {Platform: "one's own", Source: ids[2]},
	}
	hop := func() fie.Hop {
		addr := someRouters[rng.IntN(len(someRouters))]
		if !addr.IsValid() {
			return fie.Hop{}
		}
		received := time.Unix(1_700_000_000+rng.Int64N(1000), 0)
		if rng.IntN(20) == 0 {
			received = time.Time{}
		}
		return fie.NewHop(uint8(1+rng.IntN(30)), addr, received, time.Duration(rng.IntN(5))*100*time.Microsecond)
	}
	for len(fies) < n {
		agent, destination := rng.IntN(len(agents)), rng.IntN(len(someDestinations))
		if (agent+destination+int(seed))%4 == 0 {
			continue
		}
		f := agents[agent]
		f.SequenceNumber, f.Destination, f.Near, f.Far = uint64(len(fies)), someDestinations[destination], hop(), hop()
		f.Produced = time.Unix(1_700_000_500, 0)
		if f.Platform != "" {
			f.MeasurementID = []string{f.Platform + "-a", f.Platform + "-b", "7"}[rng.IntN(3)]
		}
		fies = append(fies, f)
	}
	return fies
}

func agentOf(f fie.FIE) string {
	switch {
	case f.AgentName != "":
		return f.AgentName
	case f.AgentID.IsValid():
		return f.AgentID.String()
	case f.Source.IsValid():
		return f.Source.String()
	}
	return "::"
}

func timeOf(f fie.FIE) time.Time { return cmp.Or(f.Far.Received, f.Near.Received, f.Produced) }

func selectFIEs(fies []fie.FIE, s fie.Selection) []fie.FIE {
	return slices.DeleteFunc(slices.Clone(fies), func(f fie.FIE) bool {
		named := slices.Contains(s.Measurements, f.MeasurementID) || slices.Contains(s.Measurements, f.Platform+"/"+f.MeasurementID)
		return len(s.Measurements) > 0 && !named || timeOf(f).Before(s.From) || !s.To.IsZero() && timeOf(f).After(s.To)
	})
}

// nameAgents puts the platform before each agent that several platforms have among all the FIEs read.
func nameAgents(fies, all []fie.FIE) []fie.FIE {
	shared := map[string]bool{}
	for agent, group := range groupBy(all, agentOf) {
		shared[agent] = len(platformsOf(group)) > 1
	}
	fies = slices.Clone(fies)
	for i, f := range fies {
		if f.Platform != "" && shared[agentOf(f)] {
			fies[i].AgentName = f.Platform + "/" + agentOf(f)
		}
	}
	return fies
}

func platformsOf(fies []fie.FIE) []string {
	groups := groupBy(fies, func(f fie.FIE) string { return f.Platform })
	delete(groups, "")
	return slices.Sorted(maps.Keys(groups))
}

// measurementOf is empty if the measurement is unknown.
func measurementOf(f fie.FIE) string {
	if f.MeasurementID == "" {
		return ""
	}
	return f.Platform + "/" + f.MeasurementID
}

// agentsOf is how the diff and the route changes tell agents apart.
func agentsOf(pooled bool) func(fie.FIE) string {
	if pooled {
		return func(fie.FIE) string { return "" }
	}
	return agentOf
}

func prefixOf(f fie.FIE) netip.Addr {
	if f.Destination.Is4() {
		return netip.PrefixFrom(f.Destination, 24).Masked().Addr()
	}
	return netip.PrefixFrom(f.Destination, 64).Masked().Addr()
}

// used returns the FIEs that an analysis uses, and the counts of the others.
func used(fies []fie.FIE, filter fie.Filter) (kept []fie.FIE, counts map[string]int64) {
	counts = map[string]int64{}
	for _, f := range fies {
		switch near, far := f.Near.Addr, f.Far.Addr; {
		case !near.IsValid() || !far.IsValid() || near == far:
			counts["FIEs left out for a missing or repeated address"]++
		case filter&fie.NoPrivate != 0 && (addrs.IsPrivate(near) || addrs.IsPrivate(far) || addrs.IsPrivate(f.Destination)):
			counts["FIEs left out for a private address"]++
		case filter&fie.NoDestination != 0 && (near == f.Destination || far == f.Destination):
			counts["FIEs left out for a reply from the destination"]++
		default:
			kept = append(kept, f)
		}
	}
	return kept, counts
}

func groupBy[K comparable](fies []fie.FIE, key func(fie.FIE) K) map[K][]fie.FIE {
	groups := map[K][]fie.FIE{}
	for _, f := range fies {
		groups[key(f)] = append(groups[key(f)], f)
	}
	return groups
}

// stored formats an address as the server does.
func stored(addr netip.Addr) string { return netip.AddrFrom16(addr.As16()).String() }

func farOf(f fie.FIE) netip.Addr { return f.Far.Addr }

func textArray(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = "'" + strings.ReplaceAll(text, "'", `\'`) + "'"
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

func nextHops(fies []fie.FIE) string {
	var texts []string
	for _, addr := range slices.SortedFunc(maps.Keys(groupBy(fies, farOf)), netip.Addr.Compare) {
		texts = append(texts, stored(addr))
	}
	return textArray(texts)
}

func originsOf(addr netip.Addr) (asns []uint32) {
	longest := 0
	for _, p := range somePrefixes {
		if p.Network.Contains(addr) && p.Network.Bits() > longest {
			longest, asns = p.Network.Bits(), nil
		}
		if p.Network.Contains(addr) && p.Network.Bits() == longest {
			asns = append(asns, p.ASN)
		}
	}
	slices.Sort(asns)
	return asns
}

func linkOf(f fie.FIE) [2]netip.Addr { return [2]netip.Addr{f.Near.Addr, f.Far.Addr} }

func referenceLinks(fies []fie.FIE, withOrigins bool) (rows []string) {
	least := func(rtts []int64) string {
		if len(rtts) == 0 {
			return `\N`
		}
		return fmt.Sprint(slices.Min(rtts))
	}
	for link, group := range groupBy(fies, linkOf) {
		var times, nearRTTs, farRTTs []int64
		for _, f := range group {
			for _, seen := range []time.Time{f.Near.Received, f.Far.Received} {
				if seen.IsZero() {
					seen = f.Produced
				}
				times = append(times, seen.Unix())
			}
			if f.Near.RTT > 0 || f.Far.RTT > 0 {
				nearRTTs, farRTTs = append(nearRTTs, f.Near.RTT.Microseconds()), append(farRTTs, f.Far.RTT.Microseconds())
			}
		}
		row := fmt.Sprintf("%s %s %d %d %d %d %d %s %s", stored(link[0]), stored(link[1]), len(group), len(groupBy(group, agentOf)),
			len(groupBy(group, prefixOf)), slices.Min(times), slices.Max(times), least(nearRTTs), least(farRTTs))
		measurements := groupBy(group, measurementOf)
		delete(measurements, "")
		row += fmt.Sprintf(" %d %s", len(measurements), textArray(platformsOf(group)))
		if near, far := originsOf(link[0]), originsOf(link[1]); withOrigins {
			list := func(asns []uint32) string { return strings.ReplaceAll(fmt.Sprint(asns), " ", ",") }
			row += fmt.Sprintf(" %s %s %v", list(near), list(far), near != nil && far != nil && !slices.Equal(near, far))
		}
		rows = append(rows, row)
	}
	return rows
}

func referenceRouteScores(fies []fie.FIE) (rows []string) {
	for router, group := range groupBy(fies, func(f fie.FIE) netip.Addr { return f.Near.Addr }) {
		rows = append(rows, fmt.Sprintf("%s %d %d %s", stored(router), len(groupBy(group, prefixOf)), len(groupBy(group, farOf)), nextHops(group)))
	}
	return rows
}

func routeOf(f fie.FIE) string { return stored(f.Near.Addr) + " " + stored(prefixOf(f)) }

func referenceForwardingTable(fies []fie.FIE) (rows []string) {
	for route, group := range groupBy(fies, routeOf) {
		rows = append(rows, route+" "+nextHops(group))
	}
	return rows
}

func referenceDiff(oldFIEs, newFIEs []fie.FIE, options fie.AnalysisOptions) (rows []string) {
	all, agentOf, filter := slices.Concat(oldFIEs, newFIEs), agentsOf(options.PoolAgents), options.Filter
	oldFIEs, newFIEs = nameAgents(oldFIEs, all), nameAgents(newFIEs, all)
	probe := func(f fie.FIE) string { return agentOf(f) + " " + prefixOf(f).String() }
	key := func(f fie.FIE) string { return agentOf(f) + " " + routeOf(f) }
	oldKept, _ := used(oldFIEs, filter)
	newKept, _ := used(newFIEs, filter)
	oldProbes, newProbes, before, after := groupBy(oldFIEs, probe), groupBy(newFIEs, probe), groupBy(oldKept, key), groupBy(newKept, key)
	for k, group := range groupBy(slices.Concat(oldKept, newKept), key) {
		status := "changed"
		switch {
		case nextHops(before[k]) == nextHops(after[k]):
			continue
		case oldProbes[probe(group[0])] == nil:
			status = "not_probed_in_old"
		case newProbes[probe(group[0])] == nil:
			status = "not_probed_in_new"
		case before[k] == nil:
			status = "added"
		case after[k] == nil:
			status = "removed"
		}
		rows = append(rows, strings.Join([]string{k, status, nextHops(before[k]), nextHops(after[k])}, " "))
	}
	return rows
}

func referenceRouteChanges(fies []fie.FIE, every time.Duration, options fie.AnalysisOptions) (rows []string) {
	kept, _ := used(nameAgents(fies, fies), options.Filter)
	slices.SortFunc(kept, func(a, b fie.FIE) int {
		return cmp.Or(timeOf(a).Compare(timeOf(b)), cmp.Compare(a.MeasurementID, b.MeasurementID))
	})
	observationOf := measurementOf
	if every > 0 {
		observationOf = func(f fie.FIE) string { return fmt.Sprint(timeOf(f).Unix() / int64(every.Seconds())) }
	}
	overlap := func(a, b []fie.FIE) bool {
		hops := groupBy(a, farOf)
		return slices.ContainsFunc(b, func(f fie.FIE) bool { return hops[f.Far.Addr] != nil })
	}
	last := func(fies []fie.FIE) fie.FIE { return fies[len(fies)-1] }
	for key, group := range groupBy(kept, func(f fie.FIE) string { return agentsOf(options.PoolAgents)(f) + " " + routeOf(f) }) {
		history := slices.SortedFunc(maps.Values(groupBy(group, observationOf)), func(a, b []fie.FIE) int {
			return cmp.Or(timeOf(a[0]).Compare(timeOf(b[0])), timeOf(last(a)).Compare(timeOf(last(b))), cmp.Compare(a[0].MeasurementID, b[0].MeasurementID))
		})
		for i := 1; i < len(history); i++ {
			if before, after := history[i-1], history[i]; !overlap(before, after) {
				rows = append(rows, fmt.Sprintf("%s %s %s %s %s %d %d %v", key, nextHops(before), nextHops(after), last(before).MeasurementID,
					after[0].MeasurementID, timeOf(last(before)).Unix(), timeOf(after[0]).Unix(), overlap(slices.Concat(history[:i]...), after)))
			}
		}
	}
	return rows
}
