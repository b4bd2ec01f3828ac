package atlas

import (
	"encoding/json"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// MarshalJSON implements [encoding/json.Marshaler] with [Result.AppendJSON].
func (r Result) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// AppendJSON appends the result as one compact JSON object, without a newline.
// Round-trip times always have a decimal point, so they stay floats in MessagePack.
func (r Result) AppendJSON(b []byte) []byte {
	b = appendInt(b, `{"fw":`, r.Firmware)
	if r.ProbeName != "" {
		b = appendText(b, `,"prb_id":`, r.ProbeName)
	} else {
		b = appendInt(b, `,"prb_id":`, r.ProbeID)
	}
	b = appendInt(b, `,"msm_id":`, r.MeasurementID)
	if r.Ark != nil {
		b = r.Ark.appendJSON(append(b, `,"ark_metadata":`...))
	}
	b = append(b, `,"type":"traceroute"`...)
	b = optional(b, `,"proto":`, string(r.Protocol), appendText)
	b = optional(b, `,"src_addr":`, r.Source, appendAddr)
	b = optional(b, `,"dst_name":`, r.DestinationName, appendText)
	b = optional(b, `,"dst_addr":`, r.Destination, appendAddr)
	b = optional(b, `,"af":`, r.Family, appendInt)
	b = appendTime(b, `,"timestamp":`, r.Start)
	b = optional(b, `,"endtime":`, r.End, appendTime)
	b = optional(b, `,"stored_timestamp":`, r.Stored, appendTime)
	b = optional(b, `,"mver":`, r.CodeVersion, appendText)
	b = optional(b, `,"msm_name":`, r.MeasurementName, appendText)
	b = optional(b, `,"group_id":`, r.GroupID, appendInt)
	b = optional(b, `,"size":`, r.Size, appendInt)
	b = optional(b, `,"paris_id":`, r.ParisID, appendInt)
	b = optional(b, `,"lts":`, r.LastSync, appendInt)
	b = optional(b, `,"ttr":`, r.ResolveTime, appendMilliseconds)
	b = appendAddr(b, `,"from":`, r.From)
	return append(appendList(b, `,"result":`, r.Hops, (*Hop).appendJSON), '}')
}

func (m *ArkMetadata) appendJSON(b []byte) []byte {
	b = appendText(b, `{"mode":`, m.Mode)
	b = appendText(b, `,"hostname":`, m.Hostname)
	if m.Date != "" {
		b = appendText(b, `,"date":`, m.Date)
	} else {
		b = appendInt(b, `,"cycle_id":`, m.CycleID)
	}
	b = appendText(b, `,"asn":`, m.ASN)
	if !m.FakeIP.IsValid() {
		return append(b, `,"fake_ip":"0"}`...)
	}
	return append(appendAddr(b, `,"fake_ip":`, m.FakeIP), '}')
}

func (h *Hop) appendJSON(b []byte) []byte {
	if h.Error == "" {
		b = appendInt(b, `{"hop":`, h.TTL)
	} else {
		b = optional(appendText(b, `{"error":`, h.Error), `,"hop":`, h.TTL, appendInt)
	}
	if h.Error == "" || len(h.Replies) > 0 {
		b = appendList(b, `,"result":`, h.Replies, (*Reply).appendJSON)
	}
	return append(b, '}')
}

func (r *Reply) appendJSON(b []byte) []byte {
	switch {
	case r.From.IsValid():
	case r.Details != nil && r.Details.Error != "":
		return append(appendText(b, `{"error":`, r.Details.Error), '}')
	default:
		return append(b, `{"x":"*"}`...)
	}
	b = appendAddr(b, `{"from":`, r.From)
	if !r.Untimed {
		b = appendMilliseconds(b, `,"rtt":`, r.RTT)
	}
	b = optional(b, `,"err":`, r.Err, appendUnreachable)
	b = optional(b, `,"mtu":`, r.MTU, appendInt)
	b = optional(b, `,"ttl":`, r.TTL, appendInt)
	b = optional(b, `,"size":`, r.Size, appendInt)
	b = optional(b, `,"late":`, r.Late, appendInt)
	if r.Duplicate {
		b = append(b, `,"dup":true`...)
	}
	if r.Details != nil {
		b = r.Details.appendKeys(b)
	}
	return append(b, '}')
}

func (d *Details) appendKeys(b []byte) []byte {
	b = optional(b, `,"error":`, d.Error, appendText)
	if d.QuotedTTL != nil {
		b = appendInt(b, `,"ittl":`, *d.QuotedTTL)
	}
	b = optional(b, `,"itos":`, d.QuotedTOS, appendInt)
	b = optional(b, `,"edst":`, d.QuotedDestination, appendAddr)
	b = optional(b, `,"flags":`, d.TCPFlags, appendText)
	if d.MSS != 0 {
		b = append(appendInt(b, `,"hdropts":[{"mss":`, d.MSS), "}]"...)
	}
	b = optional(b, `,"dstoptsize":`, d.DestinationOptionsSize, appendInt)
	b = optional(b, `,"hbhoptsize":`, d.HopByHopOptionsSize, appendInt)
	if e := d.Extensions; e != nil {
		b = appendInt(b, `,"icmpext":{"version":`, e.Version)
		b = appendInt(b, `,"rfc4884":`, e.RFC4884)
		b = append(appendList(b, `,"obj":`, e.Objects, (*Extension).appendJSON), '}')
	}
	return b
}

func (e *Extension) appendJSON(b []byte) []byte {
	b = appendInt(b, `{"class":`, e.Class)
	b = appendInt(b, `,"type":`, e.Type)
	if len(e.MPLS) > 0 {
		b = appendList(b, `,"mpls":`, e.MPLS, (*MPLSLabel).appendJSON)
	}
	return append(b, '}')
}

func (l *MPLSLabel) appendJSON(b []byte) []byte {
	b = appendInt(b, `{"label":`, int(l.Label))
	b = appendInt(b, `,"exp":`, int(l.Exp))
	b = appendInt(b, `,"ttl":`, int(l.TTL))
	if l.BottomOfStack {
		return append(b, `,"s":1}`...)
	}
	return append(b, `,"s":0}`...)
}

// Each function below appends a key, with its punctuation, and then a value.

func optional[T comparable](b []byte, key string, value T, appendValue func([]byte, string, T) []byte) []byte {
	var zero T
	if value == zero {
		return b
	}
	return appendValue(b, key, value)
}

func appendList[T any](b []byte, key string, items []T, appendItem func(*T, []byte) []byte) []byte {
	b = append(append(b, key...), '[')
	for i := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(&items[i], b)
	}
	return append(b, ']')
}

func appendInt(b []byte, key string, n int) []byte {
	return strconv.AppendInt(append(b, key...), int64(n), 10)
}

func appendText(b []byte, key, text string) []byte {
	b = append(b, key...)
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(strings.ToValidUTF8(text, "\uFFFD")) // a string cannot fail
		return append(b, quoted...)
	}
	return append(append(append(b, '"'), text...), '"')
}

func appendAddr(b []byte, key string, addr netip.Addr) []byte {
	return append(addr.WithZone("").AppendTo(append(append(b, key...), '"')), '"')
}

func appendTime(b []byte, key string, t time.Time) []byte {
	if t.IsZero() {
		return appendInt(b, key, 0)
	}
	return strconv.AppendInt(append(b, key...), t.Unix(), 10)
}

func appendUnreachable(b []byte, key string, reason Unreachable) []byte {
	if code, err := strconv.Atoi(string(reason)); err == nil {
		return appendInt(b, key, code)
	}
	return appendText(b, key, string(reason))
}

// appendMilliseconds writes the fewest exact decimals, but at least one.
func appendMilliseconds(b []byte, key string, d time.Duration) []byte {
	b = append(b, key...)
	ns := uint64(d)
	if d < 0 {
		b, ns = append(b, '-'), -ns
	}
	b = append(strconv.AppendUint(b, ns/1e6, 10), '.')
	for rest := ns % 1e6; ; {
		b = append(b, '0'+byte(rest/1e5))
		if rest = rest % 1e5 * 10; rest == 0 {
			return b
		}
	}
}
