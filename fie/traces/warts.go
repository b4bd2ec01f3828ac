package traces

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/files"
)

func (l *loader) readWarts(ctx context.Context, path string) error {
	name, _ := ark.ParseFileName(path) // scamper's own files may have any name
	var stopped error                  // by the pipeline, which is no fault of the file
	err := files.Read(ctx, path, func(content io.Reader) error {
		decoder := warts.NewDecoder(content)
		defer func() {
			for kind, n := range decoder.Skipped() {
				l.counts["skipped "+kind+" records"] += n
			}
		}()
		for trace := new(warts.Trace); stopped == nil; {
			if err := decoder.Decode(trace); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			stopped = l.addWarts(trace, monitorOf(trace, name.Monitor))
		}
		return nil
	})
	return cmp.Or(stopped, err)
}

// monitorOf trusts the file's name above what is inside, which may name a container.
// Only Ark's own name for a monitor goes before it, as one file can hold several.
func monitorOf(t *warts.Trace, inFileName string) string {
	const arkDomain = ".ark.caida.org"
	var listed, host string
	if t.List != nil {
		listed = t.List.Monitor
	}
	if t.Cycle != nil {
		host = t.Cycle.Hostname
	}
	if monitor, ok := strings.CutSuffix(listed, arkDomain); ok {
		return monitor
	}
	return cmp.Or(inFileName, listed, strings.TrimSuffix(host, arkDomain))
}

func (l *loader) addWarts(t *warts.Trace, monitor string) error {
	shared := Reply{
		AgentName: monitor, Source: l.source(monitor, t.Source, t.Destination), Destination: t.Destination,
		SourcePort: t.SourcePort, DestinationPort: t.DestinationPort,
	}
	switch t.Method {
	case warts.ICMPEcho, warts.ICMPEchoParis:
		shared.Protocol, shared.DestinationPort = inFamily[uint8](t.Destination, icmp, icmpV6), 0
	case warts.UDP, warts.UDPParis:
		shared.Protocol = udp
	case warts.TCP, warts.TCPAck:
		shared.Protocol = tcp
	}
	if t.PathMTU != nil {
		l.counts["replies left out as path MTU discovery"] += int64(len(t.PathMTU.Hops))
	}
	return l.add(shared, func(shared Reply) {
		for _, hops := range [][]warts.Hop{t.Hops, t.LastDitch} {
			for i := range hops {
				l.batch = append(l.batch, shared)
				fillFromWarts(&l.batch[len(l.batch)-1], t, &hops[i])
			}
		}
	})
}

func fillFromWarts(r *Reply, t *warts.Trace, h *warts.Hop) {
	r.TTL, r.ReplyAddr, r.RTT = h.ProbeTTL, h.Addr.Unmap(), h.RTT
	r.ReplyTTL, r.QuotedTTL, r.ReplySize = h.ReplyTTL, h.QuotedTTL, h.ReplySize
	if sent := cmp.Or(h.Sent, t.Start); !sent.IsZero() { // old files have no send times
		r.Captured = sent.Add(h.RTT)
	}
	switch {
	case h.IsICMP():
		r.ReplyProtocol, r.ICMPType, r.ICMPCode = inFamily[uint8](h.Addr, icmp, icmpV6), h.ICMPType, h.ICMPCode
	case h.Flags&warts.TCPReply != 0:
		r.ReplyProtocol = tcp
	default:
		r.ReplyProtocol = udp
	}
	for _, label := range h.MPLS() {
		r.MPLSLabels = append(r.MPLSLabels, newLabel(label.Label, label.Exp, label.BottomOfStack, label.TTL))
	}
}
