package atlasapi

import (
	"context"
	"sync"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlas"
)

const (
	// A window with fewer than smallWindow results spends more time on request latency than on
	// the download. The reader requests windows ahead only after such a window, because a
	// large answer would sit unread on an open connection.
	smallWindow = 2000
	// batchesAhead is how many batches of a window are buffered until its turn comes. That is
	// about the size of a small window.
	batchesAhead = 16
)

// A windowReader reads windows one at a time, and requests the next few meanwhile.
// It is used by one goroutine at a time, and must be closed.
type windowReader struct {
	client  *Client
	windows []window
	workers int

	ahead   int               // how many windows to request beyond the one being read
	started map[int]*transfer // by index in windows
	running sync.WaitGroup
}

// A transfer is a download in the background.
type transfer struct {
	batches chan []atlas.Result
	err     error // set before batches is closed
	cancel  context.CancelFunc
}

func (c *Client) newWindowReader(windows []window, workers int) *windowReader {
	return &windowReader{client: c, windows: windows, workers: workers, started: map[int]*transfer{}}
}

// source yields the results of the windows from first up to end. The windows before
// first may have been skipped, as those of a resumed fetch are.
func (r *windowReader) source(first, end int) mpat.SourceFunc[atlas.Result] {
	return func(ctx context.Context, emit func([]atlas.Result) error) (err error) {
		for i := first; i < end && err == nil; i++ {
			err = r.read(ctx, i, emit)
		}
		return err
	}
}

func (r *windowReader) read(ctx context.Context, i int, emit func([]atlas.Result) error) error {
	for next := i; next <= min(i+r.ahead, len(r.windows)-1); next++ {
		if r.started[next] == nil {
			r.started[next] = r.start(ctx, r.windows[next])
		}
	}
	t := r.started[i]
	delete(r.started, i)
	defer t.cancel()
	defer context.AfterFunc(ctx, t.cancel)()
	results := 0
	for batch := range t.batches {
		results += len(batch)
		if err := emit(batch); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.ahead = 0; results < smallWindow {
		r.ahead = r.workers - 1
	}
	return t.err
}

// start downloads a window in the background. The download keeps the values of ctx, so that it
// can add to the run's counts. It ignores the cancellation of ctx, which may end as soon as
// the current window has been read.
func (r *windowReader) start(ctx context.Context, w window) *transfer {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t := &transfer{batches: make(chan []atlas.Result, batchesAhead), cancel: cancel}
	r.running.Go(func() {
		defer close(t.batches)
		t.err = r.client.download(ctx, w, func(batch []atlas.Result) error {
			select {
			case t.batches <- batch:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	})
	return t
}

func (r *windowReader) close() {
	for _, t := range r.started {
		t.cancel()
	}
	r.running.Wait()
}
