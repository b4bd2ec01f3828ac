package traces

import (
	"cmp"
	"context"
	"net/netip"
	"runtime"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/addrs"
)

// A task decodes a few hundred traces into a batch. Tasks run on all cores, and
// their batches are delivered in the order of the tasks.
type task func(*batch) error

// A batch is the replies of some whole traces, which it numbers from 0.
type batch struct {
	fakeIPs ark.FakeIPs
	replies []Reply
	traces  uint64
	counts  map[string]int64
}

// runTasks emits the replies of the tasks, with the traces numbered from 0. It
// returns the number of traces.
func runTasks(ctx context.Context, tasks mpat.Source[task], options Options, emit func([]Reply) error) (traces uint64, err error) {
	batches := mpat.Transform(mpat.From(tasks), func(_ context.Context, tasks []task) ([]*batch, error) {
		b := &batch{fakeIPs: options.FakeIPs, counts: map[string]int64{}}
		for _, run := range tasks {
			if err := run(b); err != nil {
				return nil, err
			}
		}
		return []*batch{b}, nil
	}, mpat.Workers(runtime.GOMAXPROCS(0)+1))
	for one, err := range batches.Batches(ctx) {
		if err != nil {
			return traces, err
		}
		b := one[0]
		for i := range b.replies {
			b.replies[i].TraceID += traces
		}
		traces += b.traces
		mpat.Count(ctx, "traces", int64(b.traces))
		for what, n := range b.counts {
			mpat.Count(ctx, what, n)
		}
		if err := emit(b.replies); err != nil {
			return traces, err
		}
	}
	return traces, nil
}

// addTrace takes what the replies of a trace share, and a function that calls
// addReply for each of them.
func (b *batch) addTrace(shared *Reply, addReplies func()) {
	shared.TraceID, shared.Round = b.traces, 1
	b.traces++
	before := len(b.replies)
	switch addReplies(); {
	case len(b.replies) == before:
		b.counts["traces with no hops"]++
	case !shared.Destination.IsValid():
		b.counts["traces left out for having no destination"]++
		b.replies = b.replies[:before]
	case addrs.IsPrivate(shared.Source):
		b.counts["traces with a private or missing source"]++
	}
}

// addReply appends a copy of shared, for the caller to complete.
func (b *batch) addReply(shared *Reply) *Reply {
	b.replies = append(b.replies, *shared)
	return &b.replies[len(b.replies)-1]
}

// source replaces a monitor's private address with its fake one, if it has one.
func (b *batch) source(monitor string, own, destination netip.Addr) netip.Addr {
	if len(b.fakeIPs) == 0 || !addrs.IsPrivate(own) {
		return own
	}
	fake, _ := b.fakeIPs.Lookup(monitor)
	return cmp.Or(inFamily(destination, fake.IPv4, fake.IPv6), own)
}
