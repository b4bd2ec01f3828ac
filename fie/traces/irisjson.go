package traces

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/jsonread"
	"github.com/mpat-go/mpat/schema"
)

func init() { formats = append(formats, irisJSONFormat{}) }

// irisJSONFormat is what iris-exporter writes: a flow on each line.
type irisJSONFormat struct{}

func (irisJSONFormat) String() string { return "Iris's JSON Lines export" }

func (irisJSONFormat) matches(f *file) bool {
	return f.shape.Has("traceroute_start") || f.shape.Has("probe_dst_addr") && f.shape.Has("replies")
}

func (irisJSONFormat) read(f *file) error {
	return readRecords(f, "flow", func(record []byte) func(*irisDecoder, *batch) error {
		return func(d *irisDecoder, b *batch) error {
			flow, err := d.decode(record)
			if err == nil {
				flow.Platform = schema.Iris
				flow.MeasurementID, flow.AgentName = cmp.Or(flow.MeasurementID, f.clues.irisMeasurement), cmp.Or(flow.AgentName, f.clues.irisAgent)
				b.addFlow(flow, d.replies)
			}
			return err
		}
	})
}

type irisDecoder struct {
	jsonread.Decoder

	replies []Reply // the replies of the flow that was decoded last
}

func (d *irisDecoder) decode(record []byte) (flow Reply, err error) {
	j, hasReplies := &d.Decoder, false
	d.replies = d.replies[:0]
	j.ResetBytes(record)
	err = j.Object(func(key []byte) error {
		switch string(key) {
		case "measurement_uuid":
			return d.uuid(&flow.MeasurementID)
		case "agent_uuid":
			return d.uuid(&flow.AgentName)
		case "probe_protocol":
			return jsonread.Integer(j, &flow.Protocol)
		case "probe_src_addr":
			return j.Addr(&flow.Source)
		case "probe_dst_addr":
			return j.Addr(&flow.Destination)
		case "probe_src_port":
			return jsonread.Integer(j, &flow.SourcePort)
		case "probe_dst_port":
			return jsonread.Integer(j, &flow.DestinationPort)
		case "replies":
			hasReplies = true
			return j.Array(d.reply)
		}
		return j.Skip()
	})
	if err == nil && !hasReplies {
		err = errors.New(`not a flow from Iris: it has no "replies"`)
	}
	for i := range d.replies {
		r := &d.replies[i]
		r.SourcePort, r.DestinationPort = flow.SourcePort, flow.DestinationPort
		r.ReplyProtocol = inFamily[uint8](flow.Destination.Unmap(), icmp, icmpV6) // the export has only ICMP replies
	}
	return flow, err
}

func (d *irisDecoder) uuid(into *string) error {
	err := jsonread.Text(&d.Decoder, into)
	if *into == "unknown" {
		*into = ""
	}
	return err
}

func (d *irisDecoder) reply() error {
	r, err := jsonread.Append(&d.replies)
	if err != nil {
		return err
	}
	var tenths uint32
	err = d.tuple(&r.Captured, &r.TTL, &r.QuotedTTL, &r.ICMPType, &r.ICMPCode, &r.ReplyTTL, &r.ReplySize, &r.MPLSLabels, &r.ReplyAddr, &tenths)
	r.RTT = time.Duration(tenths) * fie.DefaultRTTResolution
	return err
}

// tuple reads an array whose elements have the types that its arguments point to.
func (d *irisDecoder) tuple(elements ...any) error {
	j, read := &d.Decoder, 0
	err := j.Array(func() error {
		if read++; read > len(elements) {
			return j.Skip()
		}
		switch into := elements[read-1].(type) {
		case *uint8:
			return jsonread.Integer(j, into)
		case *uint16:
			return jsonread.Integer(j, into)
		case *uint32:
			return jsonread.Integer(j, into)
		case *netip.Addr:
			return j.Addr(into)
		case *time.Time:
			return d.time(into)
		default:
			return j.Array(func() error { return d.label(into.(*[]schema.MPLSLabel)) })
		}
	})
	if err == nil && read != len(elements) {
		return fmt.Errorf("a list has %d values instead of %d", read, len(elements))
	}
	return err
}

func (d *irisDecoder) label(labels *[]schema.MPLSLabel) error {
	l, err := jsonread.Append(labels)
	if err != nil {
		return err
	}
	return d.tuple(&l.Label, &l.Exp, &l.BottomOfStack, &l.TTL)
}

func (d *irisDecoder) time(into *time.Time) error {
	text, err := d.Scalar()
	if err == nil && (into.UnmarshalText(bytes.Replace(text, []byte(" "), []byte("T"), 1)) != nil || into.Unix() < 0 || into.Unix() > math.MaxUint32) {
		return fmt.Errorf("%.40q is not a time such as 2022-07-17T22:14:26Z", text)
	}
	*into = into.UTC()
	return err
}
