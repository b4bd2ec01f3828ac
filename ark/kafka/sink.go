package kafka

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
)

const (
	maxBuffered = 16 << 20 // bytes waiting for the brokers, beyond which Write waits
	packChunk   = 128      // lines that one goroutine packs at a time
)

// NewSink is a sink that sends each line as one message. It connects, and creates
// the topic if need be, at the first line. Each partition gets its messages in the
// order given; for time order, use [ark.ReadBins] or [ark.InTimeOrder].
//
// The commit waits until the brokers have every message, and the run fails if any
// is refused or outlasts [Options.IdleTimeout]. An abort cannot take back what was
// delivered, so running again sends those messages twice.
func NewSink(options Options) mpat.Sink[ark.Line] { return sink(options) }

type sink Options

func (s sink) Open(ctx context.Context) (mpat.Writer[ark.Line], error) {
	options, err := Options(s).withDefaults()
	if err != nil {
		return nil, err
	}
	w := &writer{options: options}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	// Not kgo.RecordDeliveryTimeout: it counts from a message's timestamp, and ours are old.
	w.client, err = kgo.NewClient(append([]kgo.Opt{
		kgo.WithContext(w.ctx),
		kgo.SeedBrokers(options.Brokers...),
		kgo.DefaultProduceTopic(options.Topic),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int { return partition })),
		kgo.MaxBufferedBytes(maxBuffered),
		// A new topic takes a moment to be known to every broker.
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.UnknownTopicRetries(-1),
	}, options.ClientOptions...)...)
	if err != nil {
		w.fail(nil)
		return nil, fmt.Errorf("setting up the Kafka client: %w", err)
	}
	return w, nil
}

type writer struct {
	options Options
	client  *kgo.Client
	ctx     context.Context // ends at the first failure, and with it every request
	fail    context.CancelCauseFunc

	retention time.Duration
	expired   int64 // messages older than that
	sent      int64
	delivered atomic.Int64
	running   sync.WaitGroup // the watchdog and the messages without an outcome
}

func (w *writer) Write(ctx context.Context, lines []ark.Line) error {
	if len(lines) == 0 {
		return nil
	}
	defer w.follow(ctx)()
	messages := make([]kgo.Record, len(lines))
	var packers errgroup.Group
	packers.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(lines); i += packChunk {
		packers.Go(func() error { return toMessages(messages[i:], lines[i:min(i+packChunk, len(lines))]) })
	}
	if err := packers.Wait(); err != nil {
		return err
	}
	if w.sent == 0 {
		if err := w.connect(slices.MinFunc(lines, func(a, b ark.Line) int { return a.Time().Compare(b.Time()) }).Time()); err != nil {
			return err
		}
	}
	w.checkAge(ctx, lines)
	w.sent += int64(len(messages))
	w.running.Add(len(messages))
	outcome := w.outcome
	for i := range messages {
		w.client.Produce(w.ctx, &messages[i], outcome)
	}
	return w.failure()
}

// follow ends the write if ctx ends before the returned function is called.
func (w *writer) follow(ctx context.Context) (release func() bool) {
	return context.AfterFunc(ctx, func() { w.fail(context.Cause(ctx)) })
}

func (w *writer) connect(oldest time.Time) (err error) {
	timer := time.AfterFunc(w.options.IdleTimeout, func() { w.fail(w.silence()) })
	defer timer.Stop()
	if w.retention, err = ensureTopic(w.ctx, w.client, w.options, oldest); err != nil {
		w.fail(err)
		return context.Cause(w.ctx)
	}
	w.running.Go(w.watch)
	return nil
}

func (w *writer) silence() error {
	return fmt.Errorf("no progress with Kafka at %s for %v", strings.Join(w.options.Brokers, ","), w.options.IdleTimeout)
}

// watch fails the write when messages are waiting and none has been delivered for
// the timeout. The client itself would retry for ever.
func (w *writer) watch() {
	ticker := time.NewTicker(max(w.options.IdleTimeout/25, time.Millisecond))
	defer ticker.Stop()
	for seen, since := int64(0), time.Now(); ; {
		select {
		case <-w.ctx.Done():
			return
		case now := <-ticker.C:
			if delivered := w.delivered.Load(); delivered != seen || w.client.BufferedProduceRecords() == 0 {
				seen, since = delivered, now
			} else if now.Sub(since) >= w.options.IdleTimeout {
				w.fail(w.silence())
			}
		}
	}
}

func (w *writer) outcome(message *kgo.Record, err error) {
	defer w.running.Done()
	if err == nil {
		w.delivered.Add(1)
	} else if w.ctx.Err() == nil {
		w.fail(fmt.Errorf("the result of %q at %s: %w", message.Key, message.Timestamp.UTC().Format(time.RFC3339), err))
	}
}

func (w *writer) checkAge(ctx context.Context, lines []ark.Line) {
	if w.retention <= 0 {
		return
	}
	limit, before := time.Now().Add(-w.retention), w.expired
	for _, line := range lines {
		if line.Time().Before(limit) {
			w.expired++
		}
	}
	mpat.Count(ctx, "messages older than the topic's retention", w.expired-before)
	if before == 0 && w.expired > 0 {
		mpat.Announce(ctx, fmt.Sprintf("warning: results are older than the %s of %s (%d), so the broker may delete them at once; -1 keeps them",
			retentionKey, w.options.Topic, w.retention.Milliseconds()))
	}
}

// failure closes a write that has failed, and says how much of it was delivered.
func (w *writer) failure() error {
	if w.ctx.Err() == nil {
		return nil
	}
	w.close()
	delivered := w.delivered.Load()
	mpat.Count(w.ctx, "messages sent but not acknowledged", w.sent-delivered)
	return fmt.Errorf("sending to the topic %s stopped after %d messages were delivered: %w", w.options.Topic, delivered, context.Cause(w.ctx))
}

func (w *writer) Commit(ctx context.Context) error {
	defer w.follow(ctx)()
	if err := w.client.Flush(w.ctx); err != nil {
		w.fail(err)
	}
	if w.delivered.Load() != w.sent {
		w.fail(errors.New("not every message was acknowledged")) // unless the cause is known
		return w.failure()
	}
	w.close()
	return nil
}

func (w *writer) Abort(context.Context) error {
	w.close()
	return nil
}

func (w *writer) close() {
	w.fail(nil)
	if w.client != nil {
		w.client.Close()
		w.running.Wait()
		w.client = nil
	}
}
