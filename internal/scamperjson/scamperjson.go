// Package scamperjson decodes the JSON that scamper and sc_warts2json write into
// the types of package warts. It fills only the fields that a table of replies needs.
package scamperjson

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/jsonread"
)

// A Decoder decodes records one at a time, and reuses its memory for each. The zero value is ready to use.
type Decoder struct {
	json jsonread.Decoder

	trace     warts.Trace
	multipath warts.Multipath
}

// Cycle decodes a cycle-start or cycle-stop record.
func (d *Decoder) Cycle(record []byte) (warts.Cycle, error) {
	c, j := warts.Cycle{List: new(warts.List)}, &d.json
	j.ResetBytes(record)
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "list_name":
			return jsonread.Text(j, &c.List.Name)
		case "id":
			return jsonread.Integer(j, &c.ID)
		case "hostname":
			return jsonread.Text(j, &c.Hostname)
		case "start_time":
			return j.Time(&c.Start)
		}
		return j.Skip()
	})
	return c, err
}

// Trace decodes a trace record. The result is valid until the next call, and its List is nil unless
// the record names its monitor.
func (d *Decoder) Trace(record []byte) (*warts.Trace, error) {
	t, j := &d.trace, &d.json
	*t = warts.Trace{Hops: t.Hops[:0]}
	var checksum uint16
	j.ResetBytes(record)
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "method":
			return method(j, &t.Method, warts.TCPAck)
		case "icmp_sum":
			return jsonread.Integer(j, &checksum)
		case "hops", "extra_hops": // extra_hops are the replies after the hop at which the trace stopped
			return d.hops(&t.Hops)
		}
		return d.headerKey(key, header{&t.List, &t.Source, &t.Destination, &t.SourcePort, &t.DestinationPort, &t.Start})
	})
	if checksum != 0 && (t.Method == warts.ICMPEcho || t.Method == warts.ICMPEchoParis) {
		t.Flags, t.DestinationPort = warts.ChecksumInPort, checksum
	}
	for i := 0; i < len(t.Hops) && err == nil; i++ {
		err = settleHop(&t.Hops[i], t.Destination)
	}
	return t, err
}

// A header points to the fields that a Trace and a Multipath have in common.
type header struct {
	list                        **warts.List
	source, destination         *netip.Addr
	sourcePort, destinationPort *uint16
	start                       *time.Time
}

func (d *Decoder) headerKey(key []byte, h header) error {
	switch j := &d.json; string(key) {
	case "monitor":
		*h.list = new(warts.List)
		return jsonread.Text(j, &(*h.list).Monitor)
	case "src":
		return j.Addr(h.source)
	case "dst":
		return j.Addr(h.destination)
	case "sport":
		return jsonread.Integer(j, h.sourcePort)
	case "dport":
		return jsonread.Integer(j, h.destinationPort)
	case "start":
		return d.timeval(h.start)
	}
	return d.json.Skip()
}

// method reads the name of a probing method, which is one of those from 1 to last. For an unknown name
// it leaves into unchanged.
func method[Method interface {
	~uint8
	fmt.Stringer
}](j *jsonread.Decoder, into *Method, last Method) error {
	name, err := j.Scalar()
	for m := Method(1); m <= last; m++ {
		if strings.EqualFold(m.String(), string(name)) {
			*into = m
		}
	}
	return err
}

// timeval reads a time from the keys sec and usec. It ignores ftime, which is in the time zone of the
// machine that wrote the file.
func (d *Decoder) timeval(into *time.Time) error {
	var seconds, microseconds uint32
	err := d.json.Object(func(key []byte) error {
		switch string(key) {
		case "sec":
			return jsonread.Integer(&d.json, &seconds)
		case "usec":
			return jsonread.Integer(&d.json, &microseconds)
		}
		return d.json.Skip()
	})
	if seconds != 0 || microseconds != 0 {
		*into = time.Unix(int64(seconds), int64(microseconds)*1000).UTC()
	}
	return err
}

func (d *Decoder) hops(hops *[]warts.Hop) error {
	j := &d.json
	return j.Array(func() error {
		h, err := jsonread.Append(hops)
		if err != nil {
			return err
		}
		return d.reply(h, func(key []byte) error {
			switch string(key) {
			case "addr":
				return j.Addr(&h.Addr)
			case "probe_ttl":
				return jsonread.Integer(j, &h.ProbeTTL)
			case "tx":
				return d.timeval(&h.Sent)
			case "reply_ttl":
				return jsonread.Integer(j, &h.ReplyTTL)
			case "reply_size":
				return jsonread.Integer(j, &h.ReplySize)
			}
			return j.Skip()
		})
	})
}

// reply reads the keys that a reply has in both trace and tracelb records, and calls otherKey for the rest.
func (d *Decoder) reply(h *warts.Hop, otherKey func(key []byte) error) error {
	var hasRTT, isICMP, isTCP bool
	j := &d.json
	h.QuotedTTL = 1 // the default, which settleHop clears if the reply quotes nothing
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "rtt":
			hasRTT = true
			return j.Milliseconds(&h.RTT)
		case "icmp_type":
			isICMP = true
			return jsonread.Integer(j, &h.ICMPType)
		case "icmp_code":
			return jsonread.Integer(j, &h.ICMPCode)
		case "icmp_q_ttl":
			return jsonread.Integer(j, &h.QuotedTTL)
		case "tcp_flags":
			isTCP = true
			return jsonread.Integer(j, &h.TCPFlags)
		case "icmpext":
			return jsonread.List(j, &h.Extensions, d.extensionKey)
		}
		return otherKey(key)
	})
	switch {
	case err == nil && !hasRTT:
		return errors.New(`a reply has no "rtt"`)
	case isTCP && (!isICMP || h.TCPFlags != 0):
		h.Flags = warts.TCPReply
	case !isICMP:
		h.Flags = warts.UDPReply
	}
	return err
}

// extensionKey reads one key of an ICMP extension. It encodes MPLS labels in their wire format, and
// skips the data of other extensions.
func (d *Decoder) extensionKey(key []byte, e *warts.Extension) error {
	j := &d.json
	if string(key) != "mpls_labels" {
		return j.Skip()
	}
	e.Class, e.Type = 1, 1
	return j.Array(func() error {
		var label uint32
		var exp, bottom, ttl uint8
		err := j.Object(func(key []byte) error {
			switch string(key) {
			case "mpls_label":
				return jsonread.Integer(j, &label)
			case "mpls_exp":
				return jsonread.Integer(j, &exp)
			case "mpls_s":
				return jsonread.Integer(j, &bottom)
			case "mpls_ttl":
				return jsonread.Integer(j, &ttl)
			}
			return j.Skip()
		})
		if err == nil && (label >= 1<<20 || exp > 7 || bottom > 1) {
			return fmt.Errorf("label %d with exp %d and s %d does not fit an MPLS header", label, exp, bottom)
		}
		e.Data = binary.BigEndian.AppendUint32(e.Data, label<<12|uint32(exp)<<9|uint32(bottom)<<8|uint32(ttl))
		return err
	})
}

// settleHop checks a hop and fills in what depends on the trace's address family. It runs after the
// whole record is read, because the destination may come after the hops.
func settleHop(h *warts.Hop, destination netip.Addr) error {
	if !h.Addr.IsValid() || h.ProbeTTL == 0 {
		return errors.New("a reply lacks its address or its probe's TTL")
	}
	if destination.Unmap().Is4() {
		h.Addr = h.Addr.Unmap()
	}
	if !h.QuotesProbe() {
		h.QuotedTTL = 0
	}
	return nil
}
