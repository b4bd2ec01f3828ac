package atlas

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
)

// An otherType is the error for the result of another kind of measurement.
type otherType string

func (t otherType) Error() string { return fmt.Sprintf("a %s result is not a traceroute", string(t)) }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It refuses the results of
// other measurements and objects without a timestamp. A missing type is accepted.
func (r *Result) UnmarshalJSON(data []byte) error {
	return new(decoder).decode(data, r)
}

// A decoder gathers hops and replies in scratch space, so that each result gets
// just two arrays.
type decoder struct {
	jx.Decoder

	hops    []Hop
	replies []Reply
	timed   int // len(replies) at the last rtt, which may come before or after its from
}

func (d *decoder) decode(data []byte, r *Result) error {
	*r = Result{}
	d.ResetBytes(data)
	var kind string
	var hasTimestamp bool
	err := d.object(func(key []byte) error {
		if string(key) == "type" {
			return text(d, &kind)
		}
		hasTimestamp = hasTimestamp || string(key) == "timestamp"
		return d.resultKey(key, r)
	})
	if err != nil && kind == "" {
		kind = d.findType(data)
	}
	switch {
	case kind != "" && !strings.EqualFold(kind, "traceroute"):
		return otherType(kind)
	case err != nil:
		return err
	case !hasTimestamp:
		return errors.New(`not an Atlas result: it has no "timestamp"`)
	}
	return nil
}

// findType looks past a fault, which may only mean that this is no traceroute.
func (d *decoder) findType(data []byte) (kind string) {
	d.ResetBytes(data)
	_ = d.object(func(key []byte) error { // the caller has an error already
		if string(key) == "type" {
			return text(d, &kind)
		}
		return d.Skip()
	})
	return kind
}

func (d *decoder) resultKey(key []byte, r *Result) error {
	switch string(key) {
	case "fw":
		return integer(d, &r.Firmware)
	case "mver":
		return text(d, &r.CodeVersion)
	case "msm_id":
		return integer(d, &r.MeasurementID)
	case "msm_name":
		return text(d, &r.MeasurementName)
	case "group_id":
		return integer(d, &r.GroupID)
	case "prb_id":
		return d.probe(r)
	case "ark_metadata":
		r.Ark = new(ArkMetadata)
		return d.object(func(key []byte) error { return d.arkKey(key, r.Ark) })
	case "timestamp":
		return d.time(&r.Start)
	case "endtime":
		return d.time(&r.End)
	case "stored_timestamp":
		return d.time(&r.Stored)
	case "af":
		return integer(d, &r.Family)
	case "from":
		return d.addr(&r.From)
	case "src_addr":
		return d.addr(&r.Source)
	case "dst_addr":
		return d.addr(&r.Destination)
	case "dst_name":
		return text(d, &r.DestinationName)
	case "proto":
		return d.protocol(&r.Protocol)
	case "size":
		return integer(d, &r.Size)
	case "paris_id":
		return integer(d, &r.ParisID)
	case "lts":
		return integer(d, &r.LastSync)
	case "ttr":
		return d.milliseconds(&r.ResolveTime)
	case "result":
		return d.path(&r.Hops)
	}
	return d.Skip()
}

func (d *decoder) probe(r *Result) error {
	if d.Next() != jx.String {
		return integer(d, &r.ProbeID)
	}
	err := text(d, &r.ProbeName)
	if r.ProbeName != "" && strings.Trim(r.ProbeName, "0123456789") == "" {
		r.ProbeID, err = strconv.Atoi(r.ProbeName)
		r.ProbeName = ""
	}
	return err
}

func (d *decoder) protocol(into *Protocol) error {
	var name string
	err := text(d, &name)
	*into = Protocol(strings.ToUpper(strings.TrimSpace(name)))
	if err == nil && !slices.Contains([]Protocol{ICMP, UDP, TCP, ""}, *into) {
		return fmt.Errorf("%.40q is not ICMP, UDP or TCP", name)
	}
	return err
}

func (d *decoder) arkKey(key []byte, m *ArkMetadata) error {
	switch string(key) {
	case "mode":
		return text(d, &m.Mode)
	case "hostname":
		return text(d, &m.Hostname)
	case "cycle_id":
		return integer(d, &m.CycleID)
	case "date":
		return text(d, &m.Date)
	case "asn":
		return text(d, &m.ASN)
	case "fake_ip":
		return d.addr(&m.FakeIP)
	}
	return d.Skip()
}

func (d *decoder) path(hops *[]Hop) error {
	d.hops, d.replies, d.timed = d.hops[:0], d.replies[:0], 0
	err := list(d, &d.hops, func(key []byte, h *Hop) error {
		switch string(key) {
		case "hop":
			return integer(d, &h.TTL)
		case "error":
			return text(d, &h.Error)
		case "result":
			if h.Replies != nil {
				return errors.New("given twice")
			}
			first := len(d.replies)
			err := list(d, &d.replies, d.replyKey)
			h.Replies = d.replies[first:]
			return err
		}
		return d.Skip()
	})
	if err != nil || len(d.hops) == 0 {
		return err
	}
	*hops = slices.Clone(d.hops)
	replies := slices.Clone(d.replies)
	for i := range *hops {
		h := &(*hops)[i]
		if n := len(h.Replies); n > 0 {
			h.Replies, replies = replies[:n:n], replies[n:]
		} else {
			h.Replies = nil
		}
	}
	return nil
}

func (d *decoder) replyKey(key []byte, r *Reply) (err error) {
	details := func() *Details {
		if r.Details == nil {
			r.Details = new(Details)
		}
		return r.Details
	}
	switch string(key) {
	case "from":
		err := d.addr(&r.From)
		r.Untimed = r.From.IsValid() && d.timed != len(d.replies)
		return err
	case "rtt":
		r.Untimed, d.timed = false, len(d.replies)
		return d.milliseconds(&r.RTT)
	case "ttl":
		return integer(d, &r.TTL)
	case "size":
		return integer(d, &r.Size)
	case "mtu":
		return integer(d, &r.MTU)
	case "late":
		return integer(d, &r.Late)
	case "dup":
		r.Duplicate, err = d.Bool()
		return err
	case "err":
		return text(d, &r.Err)
	case "error":
		return text(d, &details().Error)
	case "ittl":
		details().QuotedTTL = new(int)
		return integer(d, r.Details.QuotedTTL)
	case "itos":
		return integer(d, &details().QuotedTOS)
	case "edst":
		return d.addr(&details().QuotedDestination)
	case "flags":
		return text(d, &details().TCPFlags)
	case "hdropts":
		return list(d, new([]struct{}), func(key []byte, _ *struct{}) error {
			if string(key) == "mss" {
				return integer(d, &details().MSS)
			}
			return d.Skip()
		})
	case "dstoptsize":
		return integer(d, &details().DestinationOptionsSize)
	case "hbhoptsize":
		return integer(d, &details().HopByHopOptionsSize)
	case "icmpext":
		details().Extensions = new(Extensions)
		return d.object(func(key []byte) error { return d.extensionsKey(key, r.Details.Extensions) })
	}
	return d.Skip()
}

func (d *decoder) extensionsKey(key []byte, e *Extensions) error {
	switch string(key) {
	case "version":
		return integer(d, &e.Version)
	case "rfc4884":
		return integer(d, &e.RFC4884)
	case "obj":
		return list(d, &e.Objects, d.extensionKey)
	}
	return d.Skip()
}

func (d *decoder) extensionKey(key []byte, e *Extension) error {
	switch string(key) {
	case "class":
		return integer(d, &e.Class)
	case "type":
		return integer(d, &e.Type)
	case "mpls":
		return list(d, &e.MPLS, d.labelKey)
	}
	return d.Skip()
}

func (d *decoder) labelKey(key []byte, l *MPLSLabel) error {
	switch string(key) {
	case "label":
		return integer(d, &l.Label)
	case "exp":
		return integer(d, &l.Exp)
	case "ttl":
		return integer(d, &l.TTL)
	case "s":
		var s int
		err := integer(d, &s)
		l.BottomOfStack = s != 0
		return err
	}
	return d.Skip()
}
