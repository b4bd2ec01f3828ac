package scamperjson

import (
	"errors"
	"net/netip"

	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/jsonread"
)

// Multipath decodes a tracelb record. The result is valid until the next call, and its List is nil
// unless the record names its monitor. The record's counts nodec and probec are not checked, because
// they include nodes and probes that the JSON leaves out.
func (d *Decoder) Multipath(record []byte) (*warts.Multipath, error) {
	m, j := &d.multipath, &d.json
	*m = warts.Multipath{Replies: m.Replies[:0]}
	j.ResetBytes(record)
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "method":
			return method(j, &m.Method, warts.VaryTCPAckSourcePort)
		case "nodes":
			return j.Array(d.node)
		}
		return d.headerKey(key, header{&m.List, &m.Source, &m.Destination, &m.SourcePort, &m.DestinationPort, &m.Start})
	})
	for i := 0; i < len(m.Replies) && err == nil; i++ {
		err = settleHop(&m.Replies[i].Hop, m.Destination)
	}
	return m, err
}

// node reads the links that start at one address. They hold a list of entries for each later TTL.
func (d *Decoder) node() error {
	j := &d.json
	return j.Object(func(key []byte) error {
		if string(key) != "links" {
			return j.Skip()
		}
		return j.Array(func() error { return j.Array(d.entry) })
	})
}

// entry reads the probes that one address answered. The entry for "*" has no replies.
func (d *Decoder) entry() error {
	j, first := &d.json, len(d.multipath.Replies)
	var addr netip.Addr
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "addr":
			return j.Addr(&addr)
		case "probes":
			return j.Array(d.probe)
		}
		return j.Skip()
	})
	for i := first; i < len(d.multipath.Replies); i++ {
		d.multipath.Replies[i].Addr = addr
	}
	return err
}

func (d *Decoder) probe() error {
	j, first := &d.json, len(d.multipath.Replies)
	var probe warts.FlowReply
	var hasFlow bool
	err := j.Object(func(key []byte) error {
		switch string(key) {
		case "tx":
			return d.timeval(&probe.Sent)
		case "ttl":
			return jsonread.Integer(j, &probe.ProbeTTL)
		case "flowid":
			hasFlow = true
			return jsonread.Integer(j, &probe.FlowID)
		case "replies":
			return j.Array(d.flowReply)
		}
		return j.Skip()
	})
	if err == nil && !hasFlow {
		return errors.New(`a probe has no "flowid"`)
	}
	for i := first; i < len(d.multipath.Replies); i++ {
		r := &d.multipath.Replies[i]
		r.Sent, r.ProbeTTL, r.FlowID = probe.Sent, probe.ProbeTTL, probe.FlowID
	}
	return err
}

func (d *Decoder) flowReply() error {
	r, err := jsonread.Append(&d.multipath.Replies)
	if err != nil {
		return err
	}
	return d.reply(&r.Hop, func(key []byte) error {
		if string(key) == "ttl" {
			return jsonread.Integer(&d.json, &r.ReplyTTL)
		}
		return d.json.Skip()
	})
}
