package retina

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/fie"
)

const (
	maxAgentName = 255     // bytes
	maxAgents    = 1024    // agent names that the decoder caches
	maxSequence  = 1 << 48 // 700 years of the stream; a larger number could exhaust a table's sequence numbers
)

// A message is one line of the stream. It has no field for ip_version, which follows from the
// destination address.
type message struct {
	Agent struct {
		Name string `json:"agent_id"`
	} `json:"agent"`
	DirectiveID uint64     `json:"probing_directive_id"`
	Protocol    uint8      `json:"protocol"`
	Source      netip.Addr `json:"source_address"`
	Destination netip.Addr `json:"destination_address"`
	Near        reply      `json:"near_info"`
	Far         reply      `json:"far_info"`
	Produced    time.Time  `json:"production_timestamp"`
	Sequence    uint64     `json:"sequence_number"`
}

type reply struct {
	TTL      uint8      `json:"probe_ttl"`
	Addr     netip.Addr `json:"reply_address"`
	Sent     time.Time  `json:"sent_timestamp"`
	Received time.Time  `json:"received_timestamp"`
}

// A decoder reads lines. Its zero value works.
type decoder struct {
	scanner scanner
	agents  map[string]agent
}

type agent struct {
	name string     // shared by all its FIEs
	addr netip.Addr // the name as an IP address, if it is one
}

// decode reads one line into f. It tries the fast scanner first, and falls back on
// encoding/json for any line that the scanner does not accept.
func (d *decoder) decode(line []byte, f *fie.FIE) (err error) {
	var m message
	name, scanned := d.scanner.scan(line, &m)
	if !scanned {
		if m, err = unmarshal(line); err != nil {
			return err
		}
		name = []byte(m.Agent.Name)
	}
	return d.convert(&m, name, f)
}

func unmarshal(line []byte) (message, error) {
	m := message{Sequence: math.MaxUint64} // so that convert refuses a line without sequence_number
	err := json.Unmarshal(line, &m)
	return m, err
}

// convert fills f from a message. It refuses any value that a table could not hold, so that
// one bad line cannot make an insert fail.
func (d *decoder) convert(m *message, name []byte, f *fie.FIE) error {
	switch {
	case !m.Destination.IsValid():
		return errors.New("it has no destination_address")
	case m.Sequence >= maxSequence:
		return errors.New("its sequence_number is missing or implausible")
	case len(name) > maxAgentName:
		return fmt.Errorf("its agent_id is over the limit of %d bytes", maxAgentName)
	}
	f.SequenceNumber, f.DirectiveID, f.Protocol = m.Sequence, m.DirectiveID, m.Protocol
	f.Source, f.Destination = normalize(m.Source), normalize(m.Destination)
	a := d.agent(name)
	if f.AgentName, f.AgentID = a.name, a.addr; !f.AgentID.IsValid() {
		f.AgentID = f.Source
	}
	f.Near, f.Far, f.Produced = m.Near.hop(), m.Far.hop(), m.Produced.UTC()
	if !storable(f.Produced) || !storable(f.Near.Sent) || !storable(f.Near.Received) || !storable(f.Far.Sent) || !storable(f.Far.Received) {
		return errors.New("it has a time outside the years 1970 to 2106")
	}
	return nil
}

func (d *decoder) agent(name []byte) agent {
	a, known := d.agents[string(name)]
	if !known {
		if d.agents == nil || len(d.agents) == maxAgents {
			d.agents = map[string]agent{}
		}
		addr, _ := netip.ParseAddr(string(name)) // most names are not addresses
		a = agent{name: string(name), addr: normalize(addr)}
		d.agents[a.name] = a
	}
	return a
}

func (r *reply) hop() fie.Hop {
	if !r.Addr.IsValid() || r.Addr == netip.IPv6Unspecified() {
		return fie.Hop{}
	}
	var rtt time.Duration
	if !r.Sent.IsZero() && !r.Received.IsZero() {
		rtt = r.Received.Sub(r.Sent)
	}
	return fie.NewHop(r.TTL, normalize(r.Addr), r.Received, rtt)
}

func normalize(addr netip.Addr) netip.Addr { return addr.WithZone("").Unmap() }

func storable(t time.Time) bool { return uint64(t.Unix()) <= math.MaxUint32 || t.IsZero() }
