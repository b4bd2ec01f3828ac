package traces

import (
	"cmp"
	"context"
	"net/netip"
	"runtime"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/addrs"
)

// A batch holds the replies of some complete traces. Its traces are numbered from 0, and deliver
// renumbers them.
type batch struct {
	fakeIPs ark.FakeIPs
	replies []Reply
	traces  uint64
	counts  counts

	fill  func() error // if set, decodes the batch's traces; several batches are filled in parallel
	endOf string       // if set, the batch is empty and marks the end of the file with this name
}

func newBatch(options Options, capacity int) *batch {
	return &batch{fakeIPs: options.FakeIPs, replies: make([]Reply, 0, capacity), counts: counts{}}
}

// deliver fills batches on all cores and emits their replies in order, with the
// traces numbered from 0. It returns the number of traces.
func deliver(ctx context.Context, batches mpat.Source[*batch], emit func([]Reply) error) (traces uint64, err error) {
	filled := mpat.Transform(mpat.From(batches), fillBatches, mpat.Workers(runtime.GOMAXPROCS(0)+2))
	var beforeFile uint64
	for some, err := range filled.Batches(ctx) {
		if err != nil {
			return traces, err
		}
		for _, b := range some {
			for i := range b.replies {
				b.replies[i].TraceID += traces
			}
			traces += b.traces
			mpat.Count(ctx, TracesRead, int64(b.traces))
			b.counts.report(ctx)
			if b.endOf != "" {
				if traces == beforeFile {
					mpat.Count(ctx, FilesWithoutTraces, 1)
					mpat.Announce(ctx, b.endOf+" holds no traceroutes")
				}
				beforeFile = traces
			}
			if err := emit(b.replies); err != nil {
				return traces, err
			}
		}
	}
	return traces, nil
}

func fillBatches(_ context.Context, batches []*batch) ([]*batch, error) {
	for _, b := range batches {
		if b.fill != nil {
			if err := b.fill(); err != nil {
				return nil, err
			}
		}
	}
	return batches, nil
}

// counts collects values for [mpat.Stats.Counts] until they can be reported to a run.
type counts map[string]int64

func (c counts) report(ctx context.Context) {
	for what, n := range c {
		mpat.Count(ctx, what, n)
	}
}

// addTrace adds one trace to the batch. Shared holds the fields that all its replies have in common,
// and addReplies must call addReply for each reply.
func (b *batch) addTrace(shared *Reply, addReplies func()) {
	shared.TraceID, shared.Round = b.traces, 1
	b.traces++
	before := len(b.replies)
	switch addReplies(); {
	case len(b.replies) == before:
		b.counts[TracesWithoutHops]++
	case !shared.Destination.IsValid():
		b.counts[TracesWithoutDestination]++
		b.replies = b.replies[:before]
	case addrs.IsPrivate(shared.Source):
		b.counts[TracesWithPrivateSource]++
	}
}

// addUnordered is addTrace for a format whose replies come in no fixed order. It
// sorts them, so that a trace gives the same rows however it was written.
func (b *batch) addUnordered(shared *Reply, addReplies func()) {
	before := len(b.replies)
	b.addTrace(shared, addReplies)
	slices.SortFunc(b.replies[before:], byFlowAndTTL)
}

func byFlowAndTTL(a, b Reply) int {
	if order := cmp.Or(cmp.Compare(a.SourcePort, b.SourcePort), cmp.Compare(a.DestinationPort, b.DestinationPort), cmp.Compare(a.TTL, b.TTL)); order != 0 {
		return order
	}
	return cmp.Or(compareReplies(&a, &b), cmp.Compare(a.Round, b.Round))
}

// addReply appends a copy of shared, for the caller to complete.
func (b *batch) addReply(shared *Reply) *Reply {
	b.replies = append(b.replies, *shared)
	return &b.replies[len(b.replies)-1]
}

// source returns the source address to store. That is the monitor's fake address if its own is private
// and a fake one exists, and otherwise its own.
func (b *batch) source(monitor string, own, destination netip.Addr) netip.Addr {
	if len(b.fakeIPs) == 0 || !addrs.IsPrivate(own) {
		return own
	}
	fake, _ := b.fakeIPs.Lookup(monitor)
	return cmp.Or(inFamily(destination, fake.IPv4, fake.IPv6), own)
}
