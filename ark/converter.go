package ark

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// atlasFirmware is the version of Atlas's format that converted results claim.
const atlasFirmware = 5020

// ConvertOptions says how traces become Atlas results.
type ConvertOptions struct {
	// FakeIPs needs a row for each monitor whose source address is private. The
	// row also supplies the asn and fake_ip in ark_metadata.
	FakeIPs FakeIPs
	// Mode must fit the file's name. The default is the one that the name implies,
	// and ProbeData for IPv6.
	Mode Mode
	// AnyCycle accepts a file whose traces are from another cycle than its name says. All its
	// results carry the cycle in the name, and the traces from other cycles are counted.
	AnyCycle bool

	Force   bool // in [Convert], replace the outputs that exist; by default their inputs are skipped
	Workers int  // in [Convert], files at once; default GOMAXPROCS + 2
}

// A Converter turns the traces of one Ark file into Atlas results. It is safe for
// concurrent use.
type Converter struct {
	name     FileName // its Mode is never empty
	anyCycle bool
	fake     FakeIP
	listed   bool // the monitor has a row in the fake IPs
}

// NewConverter returns the converter for a file of the given name.
func NewConverter(name FileName, options ConvertOptions) (*Converter, error) {
	mode := cmp.Or(options.Mode, name.Mode, ProbeData)
	if err := mode.UnmarshalText([]byte(mode)); err != nil {
		return nil, err
	}
	if name.Mode != "" && name.Mode != mode {
		return nil, fmt.Errorf("the mode is %s, but the name is that of a %s file", mode, name.Mode)
	}
	name.Mode = mode
	c := &Converter{name: name, anyCycle: options.AnyCycle}
	c.fake, c.listed = options.FakeIPs.Lookup(name.Monitor)
	return c, nil
}

// Convert is a function for [mpat.Transform]. It drops and counts two kinds of trace: those
// with no reply from a public address, and those with a private or missing source when the
// monitor has no fake IP of that address family. It fails if a monitor with such a source has
// no row in the fake IPs, or if a trace is from another cycle than the file's name says.
func (c *Converter) Convert(ctx context.Context, traces []warts.Trace) ([]atlas.Result, error) {
	job := conversion{Converter: c}
	defer job.report(ctx)
	results := make([]atlas.Result, 0, len(traces))
	for i := range traces {
		kept, err := job.convert(&traces[i])
		if err != nil {
			return nil, err
		}
		if kept {
			results = append(results, job.detach())
		}
	}
	return results, nil
}

// isForeign reports whether a cycle contradicts the file's name. Like the original
// scripts, it trusts only a cycle that names its host.
func (c *Converter) isForeign(cycle *warts.Cycle) bool {
	return c.name.Cycle != 0 && cycle != nil && cycle.Hostname != "" && int64(cycle.ID) != int64(c.name.Cycle)
}

func (c *Converter) checkCycle(cycle *warts.Cycle) error {
	if c.isForeign(cycle) && !c.anyCycle {
		return fmt.Errorf("the name says cycle %d, but the file holds cycle %d (--any-cycle or AnyCycle accepts it)", c.name.Cycle, cycle.ID)
	}
	return nil
}

// A conversion is one goroutine's use of a Converter. Each result reuses the memory of the
// previous one.
type conversion struct {
	*Converter

	result   atlas.Result
	hops     []*warts.Hop
	replies  []atlas.Reply
	metadata *atlas.ArkMetadata

	noPublicReply, noFakeIP, foreign, otherICMP, offPath int64
}

func (c *conversion) report(ctx context.Context) {
	mpat.Count(ctx, TracesWithoutPublicReply, c.noPublicReply)
	mpat.Count(ctx, TracesWithoutFakeIP, c.noFakeIP)
	mpat.Count(ctx, TracesFromAnotherCycle, c.foreign)
	mpat.Count(ctx, RepliesOfOtherICMPType, c.otherICMP)
	mpat.Count(ctx, RepliesOutsidePath, c.offPath)
}

// convert sets c.result, unless the trace is dropped.
func (c *conversion) convert(t *warts.Trace) (kept bool, err error) {
	if err := c.checkCycle(t.Cycle); err != nil {
		return false, err
	}
	if c.isForeign(t.Cycle) {
		c.foreign++
	}
	if hasPublic := c.selectHops(t); !hasPublic {
		c.noPublicReply++
		return false, nil
	}
	family, fakeIP := 4, c.fake.IPv4
	if t.Destination.Is6() {
		family, fakeIP = 6, c.fake.IPv6
	}
	from := t.Source
	if addrs.IsPrivate(from) {
		if !c.listed {
			return false, fmt.Errorf("monitor %s has a private or missing source address (%v) and no row in the fake IPs; add a row for it", c.name.Monitor, from)
		}
		if from = fakeIP; !from.IsValid() {
			c.noFakeIP++
			return false, nil
		}
	}
	c.result = atlas.Result{
		Firmware: atlasFirmware, ProbeName: c.name.Monitor, Ark: c.metadataFor(t.Cycle, fakeIP),
		Start: wholeSeconds(t.Start), End: wholeSeconds(lastArrival(t)),
		Family: family, From: from, Source: t.Source, Destination: t.Destination, Protocol: protocolOf(t.Method),
		Hops: c.path(t),
	}
	return true, nil
}

// metadataFor returns a result's ark_metadata. Consecutive results with equal metadata share one value.
func (c *conversion) metadataFor(cycle *warts.Cycle, fakeIP netip.Addr) *atlas.ArkMetadata {
	cycleID := c.name.Cycle
	if cycleID == 0 && cycle != nil && c.name.Mode == ProbeData {
		cycleID = int(cycle.ID)
	}
	if m := c.metadata; m == nil || m.CycleID != cycleID || m.FakeIP != fakeIP {
		c.metadata = &atlas.ArkMetadata{Mode: string(c.name.Mode), Hostname: c.name.Monitor, CycleID: cycleID, ASN: c.fake.ASN, FakeIP: fakeIP}
		if c.name.Mode == PrefixProbing {
			c.metadata.Date = c.name.Date.Format(dateLayout)
		}
	}
	return c.metadata
}

// detach returns the result for the caller to keep. The next result gets new memory.
func (c *conversion) detach() atlas.Result {
	result := c.result
	c.result.Hops, c.replies = nil, nil
	return result
}

func wholeSeconds(t time.Time) time.Time { return t.Add(-time.Duration(t.Nanosecond())) }

// lastArrival returns when the last reply arrived. It is zero for old files, which have no send times.
func lastArrival(t *warts.Trace) (last time.Time) {
	for i := range t.Hops {
		if h := &t.Hops[i]; !h.Sent.IsZero() {
			if arrival := h.Sent.Add(h.RTT); arrival.After(last) {
				last = arrival
			}
		}
	}
	return last
}

func protocolOf(method warts.Method) atlas.Protocol {
	switch method {
	case warts.ICMPEcho, warts.ICMPEchoParis:
		return atlas.ICMP
	case warts.UDP, warts.UDPParis:
		return atlas.UDP
	case warts.TCP, warts.TCPAck:
		return atlas.TCP
	}
	return ""
}
