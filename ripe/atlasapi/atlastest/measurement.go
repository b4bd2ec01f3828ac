package atlastest

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/ripe/atlas"
)

// A Measurement describes a measurement that a [Server] offers. Zero times and counts are sent
// as null.
type Measurement struct {
	ID       int
	Type     string // default "traceroute"
	Start    time.Time
	Stop     time.Time     // zero while it is ongoing
	Interval time.Duration // between one probe's results, default 15 minutes
	OneOff   bool          // each probe has one result, and there is no interval
	Probes   int
	Private  bool // it needs [Options.Key]
}

func (m Measurement) interval() time.Duration { return cmp.Or(m.Interval, 15*time.Minute) }

type object = map[string]any

func (m Measurement) describe() object {
	positive := func(n int64) any {
		if n <= 0 {
			return nil
		}
		return n
	}
	described := object{
		"id": m.ID, "type": cmp.Or(m.Type, "traceroute"), "af": 4, "protocol": "ICMP", "target": target.String(), "description": nil,
		"is_public": !m.Private, "is_oneoff": m.OneOff, "status": object{"id": 2, "name": "Ongoing", "when": nil},
		"start_time": positive(m.Start.Unix()), "stop_time": positive(m.Stop.Unix()),
		"participant_count": positive(int64(m.Probes)), "interval": nil, "estimated_results_per_day": nil,
	}
	if !m.OneOff {
		described["interval"] = int64(m.interval() / time.Second)
		described["estimated_results_per_day"] = positive(int64(m.Probes) * int64(24*time.Hour) / int64(m.interval()))
	}
	if !m.Stop.IsZero() && time.Since(m.Stop) > 0 {
		described["status"] = object{"id": 4, "name": "Stopped", "when": m.Stop.Unix()}
	}
	return described
}

var target = netip.MustParseAddr("193.0.14.129")

// Generate returns synthetic results from the measurement's start to its stop, or to the
// present. They are ICMP traceroutes of 8 to 15 hops from the probes 1, 2 and so on. Each was
// stored 22 to 360 seconds after it began. The same seed gives the same results.
func (m Measurement) Generate(seed uint64) []atlas.Result {
	random := rand.New(rand.NewPCG(seed, uint64(m.ID)))
	end := cmp.Or(m.Stop, time.Now())
	var results []atlas.Result
	for round := m.Start.Truncate(time.Second).UTC(); !m.Start.IsZero() && round.Before(end); round = round.Add(m.interval()) {
		for probe := 1; probe <= m.Probes; probe++ {
			offset := time.Duration(probe-1) * 37 * time.Second % m.interval()
			if start := round.Add(offset); start.Before(end) {
				results = append(results, m.trace(random, probe, start))
			}
		}
		if m.OneOff {
			break
		}
	}
	return results
}

func (m Measurement) trace(random *rand.Rand, probe int, start time.Time) atlas.Result {
	r := atlas.Result{
		Firmware: 5080, MeasurementID: m.ID, MeasurementName: "Traceroute", ProbeID: probe, Protocol: atlas.ICMP, Family: 4,
		Start: start, End: start.Add(3 * time.Second), Stored: start.Add(time.Duration(22+random.IntN(339)) * time.Second),
		From: netip.AddrFrom4([4]byte{80, byte(probe >> 8), byte(probe), 2}), Source: netip.AddrFrom4([4]byte{192, 168, 1, 2}),
		Destination: target, DestinationName: target.String(), Size: 48, ParisID: 1 + random.IntN(16),
		Hops: make([]atlas.Hop, 8+probe%8),
	}
	for i := range r.Hops {
		router := netip.AddrFrom4([4]byte{62, byte(i), byte(probe >> i), byte(1 + r.ParisID%2)}) // paths join towards the target
		if i == len(r.Hops)-1 {
			router = target
		}
		r.Hops[i] = atlas.Hop{TTL: i + 1, Replies: make([]atlas.Reply, 3)}
		for j := range r.Hops[i].Replies {
			if random.IntN(10) > 0 {
				rtt := time.Duration(2000*(i+1)+random.IntN(3000)) * time.Microsecond
				r.Hops[i].Replies[j] = atlas.Reply{From: router, RTT: rtt, TTL: 255 - i, Size: 76}
			}
		}
	}
	return r
}
