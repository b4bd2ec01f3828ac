package atlas

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat/internal/jsonread"
)

// A NotTraceError is the error for a valid record that holds no hops to read: the
// result of another kind of measurement, a notice of the streaming API, or a result
// in Atlas's first format, which has traceroute's text in place of a list of hops.
type NotTraceError struct {
	Key string // the key under which to count the record: [StreamNotices], [FirstFormatResults] or a result of [SkippedResults]
}

// Error says what kind of record was found.
func (e *NotTraceError) Error() string {
	return "only traceroutes are read, and not " + strings.TrimPrefix(e.Key, "skipped ")
}

// firstListedFirmware is the first probe firmware that writes hops as a list, and not as text.
const firstListedFirmware = 4400

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It decodes as [Decoder.Decode] does,
// but the result shares no memory with other results.
func (r *Result) UnmarshalJSON(data []byte) error {
	d := decoders.Get().(*Decoder)
	defer decoders.Put(d)
	err := d.Decode(data, r)
	r.Hops = cloneHops(r.Hops)
	return err
}

var decoders = sync.Pool{New: func() any { return new(Decoder) }}

// cloneHops copies hops and their replies with two allocations, one for the hops and one for
// all replies.
func cloneHops(hops []Hop) []Hop {
	var count int
	for _, h := range hops {
		count += len(h.Replies)
	}
	hops, replies := slices.Clone(hops), make([]Reply, 0, count)
	for i, h := range hops {
		if h.Replies != nil {
			replies = append(replies, h.Replies...)
			hops[i].Replies = slices.Clip(replies[len(replies)-len(h.Replies):])
		}
	}
	return hops
}

// A Decoder decodes one result after another into the same memory. The zero value
// is ready to use.
type Decoder struct{ d decoder }

// Decode reads a result, bare or in the streaming API's ["atlas_result", {...}].
// The next call overwrites r.Hops and their replies.
//
// It refuses objects without a timestamp, and returns a [*NotTraceError] for records that hold
// no traceroute. An object without the key "type" is taken as a traceroute. If the destination
// is an IPv4 address, whether plain or written as ::ffff:192.0.2.1, all IPv4-mapped addresses
// in the result are unmapped.
func (d *Decoder) Decode(data []byte, r *Result) error {
	*r = Result{}
	result, err := d.d.unwrap(data)
	if err != nil {
		return err
	}
	return d.d.decode(result, r)
}

type decoder struct {
	jsonread.Decoder

	hops    []Hop
	replies []Reply
	timed   int // len(replies) when the key "rtt" was last read; a reply may have it before or after "from"
}

// unwrap returns the result in a message of the streaming API, or else its input.
func (d *decoder) unwrap(data []byte) (result []byte, err error) {
	if d.ResetBytes(data); d.Next() != jx.Array {
		return data, nil
	}
	var elements [][]byte
	err = d.Array(func() error {
		element, err := jsonread.Append(&elements)
		if err == nil {
			*element, err = d.Raw()
		}
		return err
	})
	var event string
	switch {
	case err != nil:
		return nil, err
	case len(elements) != 2 || json.Unmarshal(elements[0], &event) != nil || !strings.HasPrefix(event, "atlas_"):
		return nil, errors.New(`not a message of Atlas's streaming API, such as ["atlas_result", {...}]`)
	case event != "atlas_result":
		return nil, &NotTraceError{StreamNotices}
	}
	return elements[1], nil
}

func (d *decoder) decode(data []byte, r *Result) error {
	d.ResetBytes(data)
	var kind string
	var hasTimestamp, hopsAreText bool
	err := d.Object(func(key []byte) error {
		switch string(key) {
		case "type":
			return jsonread.Text(&d.Decoder, &kind)
		case "timestamp":
			hasTimestamp = true
		case "result":
			if hopsAreText = d.Next() == jx.String; hopsAreText {
				return d.Skip()
			}
		}
		return d.resultKey(key, r)
	})
	if err != nil && kind == "" { // another type of result can fail to decode before its "type" is reached
		kind = d.TypeOf(data)
	}
	switch {
	case kind != "" && !strings.EqualFold(kind, "traceroute"):
		return &NotTraceError{SkippedResults(kind)}
	case err != nil:
		return err
	case hopsAreText && r.Firmware > 0 && r.Firmware < firstListedFirmware:
		return &NotTraceError{FirstFormatResults}
	case hopsAreText:
		return errors.New(`key "result": found string instead of a list`)
	case !hasTimestamp:
		return errors.New(`not an Atlas result: it has no "timestamp"`)
	}
	unmapIPv4(r)
	return nil
}

// unmapIPv4 unmaps the IPv4-mapped addresses of a result. It leaves the replies of an IPv6
// trace unchanged, because some routers really do answer from a mapped address.
func unmapIPv4(r *Result) {
	r.From, r.Source = r.From.Unmap(), r.Source.Unmap()
	if r.Destination.Is4In6() {
		r.Destination, r.Family = r.Destination.Unmap(), 4
	}
	if !r.Destination.Is4() {
		return
	}
	for _, h := range r.Hops {
		for i := range h.Replies {
			reply := &h.Replies[i]
			if reply.From = reply.From.Unmap(); reply.Details != nil {
				reply.Details.QuotedDestination = reply.Details.QuotedDestination.Unmap()
			}
		}
	}
}

func (d *decoder) resultKey(key []byte, r *Result) error {
	switch string(key) {
	case "fw":
		return jsonread.Integer(&d.Decoder, &r.Firmware)
	case "mver":
		return jsonread.Text(&d.Decoder, &r.CodeVersion)
	case "msm_id":
		return jsonread.Integer(&d.Decoder, &r.MeasurementID)
	case "msm_name":
		return jsonread.Text(&d.Decoder, &r.MeasurementName)
	case "group_id":
		return jsonread.Integer(&d.Decoder, &r.GroupID)
	case "prb_id":
		return d.probe(r)
	case "ark_metadata":
		r.Ark = new(ArkMetadata)
		return d.Object(func(key []byte) error { return d.arkKey(key, r.Ark) })
	case "timestamp":
		return d.Time(&r.Start)
	case "endtime":
		return d.Time(&r.End)
	case "stored_timestamp":
		return d.Time(&r.Stored)
	case "af":
		return jsonread.Integer(&d.Decoder, &r.Family)
	case "from":
		return d.Addr(&r.From)
	case "src_addr":
		return d.Addr(&r.Source)
	case "dst_addr":
		return d.Addr(&r.Destination)
	case "dst_name":
		return jsonread.Text(&d.Decoder, &r.DestinationName)
	case "proto":
		return d.protocol(&r.Protocol)
	case "size":
		return jsonread.Integer(&d.Decoder, &r.Size)
	case "paris_id":
		return jsonread.Integer(&d.Decoder, &r.ParisID)
	case "lts":
		return jsonread.Integer(&d.Decoder, &r.LastSync)
	case "ttr":
		return d.Milliseconds(&r.ResolveTime)
	case "result":
		return d.path(&r.Hops)
	}
	return d.Skip()
}

func (d *decoder) probe(r *Result) error {
	if d.Next() != jx.String {
		return jsonread.Integer(&d.Decoder, &r.ProbeID)
	}
	err := jsonread.Text(&d.Decoder, &r.ProbeName)
	if r.ProbeName != "" && strings.Trim(r.ProbeName, "0123456789") == "" {
		r.ProbeID, err = strconv.Atoi(r.ProbeName)
		r.ProbeName = ""
	}
	return err
}

func (d *decoder) protocol(into *Protocol) error {
	var name string
	err := jsonread.Text(&d.Decoder, &name)
	*into = Protocol(strings.ToUpper(strings.TrimSpace(name)))
	if *into == "ICMP6" || *into == "ICMPV6" { // some converters write these; Atlas writes ICMP and gives the family in "af"
		*into = ICMP
	}
	if err == nil && !slices.Contains([]Protocol{ICMP, UDP, TCP, ""}, *into) {
		return fmt.Errorf("%.40q is not ICMP, UDP or TCP", name)
	}
	return err
}

func (d *decoder) arkKey(key []byte, m *ArkMetadata) error {
	switch string(key) {
	case "mode":
		return jsonread.Text(&d.Decoder, &m.Mode)
	case "hostname":
		return jsonread.Text(&d.Decoder, &m.Hostname)
	case "cycle_id":
		return jsonread.Integer(&d.Decoder, &m.CycleID)
	case "date":
		return jsonread.Text(&d.Decoder, &m.Date)
	case "asn":
		return jsonread.Text(&d.Decoder, &m.ASN)
	case "fake_ip":
		return d.Addr(&m.FakeIP)
	}
	return d.Skip()
}

func (d *decoder) path(hops *[]Hop) error {
	d.hops, d.replies, d.timed = d.hops[:0], d.replies[:0], 0
	err := jsonread.List(&d.Decoder, &d.hops, func(key []byte, h *Hop) error {
		switch string(key) {
		case "hop":
			return jsonread.Integer(&d.Decoder, &h.TTL)
		case "error":
			return jsonread.Text(&d.Decoder, &h.Error)
		case "result":
			if h.Replies != nil {
				return errors.New("the hop has this key twice")
			}
			first := len(d.replies)
			err := jsonread.List(&d.Decoder, &d.replies, d.replyKey)
			h.Replies = d.replies[first:]
			return err
		}
		return d.Skip()
	})
	if err != nil || len(d.hops) == 0 {
		return err
	}
	*hops = d.hops
	replies := d.replies // append may have reallocated it, so slice each hop's replies again
	for i := range d.hops {
		h := &d.hops[i]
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
		err := d.Addr(&r.From)
		r.Untimed = r.From.IsValid() && d.timed != len(d.replies)
		return err
	case "rtt":
		r.Untimed, d.timed = false, len(d.replies)
		return d.Milliseconds(&r.RTT)
	case "ttl":
		return jsonread.Integer(&d.Decoder, &r.TTL)
	case "size":
		return jsonread.Integer(&d.Decoder, &r.Size)
	case "mtu":
		return jsonread.Integer(&d.Decoder, &r.MTU)
	case "late":
		return jsonread.Integer(&d.Decoder, &r.Late)
	case "dup":
		r.Duplicate, err = d.Bool()
		return err
	case "err":
		return d.unreachable(&r.Err)
	case "error":
		return jsonread.Text(&d.Decoder, &details().Error)
	case "ittl":
		details().QuotedTTL = new(int)
		return jsonread.Integer(&d.Decoder, r.Details.QuotedTTL)
	case "itos":
		return jsonread.Integer(&d.Decoder, &details().QuotedTOS)
	case "edst":
		return d.Addr(&details().QuotedDestination)
	case "flags":
		return jsonread.Text(&d.Decoder, &details().TCPFlags)
	case "hdropts":
		return jsonread.List(&d.Decoder, new([]struct{}), func(key []byte, _ *struct{}) error {
			if string(key) == "mss" {
				return jsonread.Integer(&d.Decoder, &details().MSS)
			}
			return d.Skip()
		})
	case "dstoptsize":
		return jsonread.Integer(&d.Decoder, &details().DestinationOptionsSize)
	case "hbhoptsize":
		return jsonread.Integer(&d.Decoder, &details().HopByHopOptionsSize)
	case "icmpext":
		details().Extensions = new(Extensions)
		return d.Object(func(key []byte) error { return d.extensionsKey(key, r.Details.Extensions) })
	}
	return d.Skip()
}

// unreachable reads the key "err". It normalises a numeric code, because pandas turns 11 into
// 11.0.
func (d *decoder) unreachable(into *Unreachable) error {
	err := jsonread.Text(&d.Decoder, into)
	if code, notNumber := strconv.ParseFloat(string(*into), 64); notNumber == nil && code == float64(uint8(code)) {
		*into = Unreachable(strconv.Itoa(int(code)))
	}
	return err
}

func (d *decoder) extensionsKey(key []byte, e *Extensions) error {
	switch string(key) {
	case "version":
		return jsonread.Integer(&d.Decoder, &e.Version)
	case "rfc4884":
		return jsonread.Integer(&d.Decoder, &e.RFC4884)
	case "obj":
		return jsonread.List(&d.Decoder, &e.Objects, d.extensionKey)
	}
	return d.Skip()
}

func (d *decoder) extensionKey(key []byte, e *Extension) error {
	switch string(key) {
	case "class":
		return jsonread.Integer(&d.Decoder, &e.Class)
	case "type":
		return jsonread.Integer(&d.Decoder, &e.Type)
	case "mpls":
		return jsonread.List(&d.Decoder, &e.MPLS, d.labelKey)
	}
	return d.Skip()
}

func (d *decoder) labelKey(key []byte, l *MPLSLabel) error {
	switch string(key) {
	case "label":
		return jsonread.Integer(&d.Decoder, &l.Label)
	case "exp":
		return jsonread.Integer(&d.Decoder, &l.Exp)
	case "ttl":
		return jsonread.Integer(&d.Decoder, &l.TTL)
	case "s":
		var s int
		err := jsonread.Integer(&d.Decoder, &s)
		l.BottomOfStack = s != 0
		return err
	}
	return d.Skip()
}
