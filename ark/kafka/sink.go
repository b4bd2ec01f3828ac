package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
)

const packChunk = 128 // lines that one goroutine packs at a time

// NewSink is a sink that sends each line that the topic lacks as one message. It
// connects, and creates the topic if need be, at the first line. Each partition gets its
// messages in the order given; for time order, use [ark.ReadBins] or [ark.InTimeOrder].
//
// The commit waits until the brokers have every message, and the run fails if any is
// refused or outlasts [Options.IdleTimeout]. An abort cannot take back what was sent,
// and running again sends the rest. The run's Written is what the brokers acknowledged.
func NewSink(options Options) mpat.Sink[ark.Line] { return sink(options) }

type sink Options

func (s sink) Open(ctx context.Context) (mpat.Writer[ark.Line], error) {
	options, err := Options(s).withDefaults()
	if err != nil {
		return nil, err
	}
	c, err := newConnection(ctx, options)
	if err != nil {
		return nil, err
	}
	return &writer{connection: c}, nil
}

type writer struct {
	*connection
	started, ended bool
	settings       topicSettings
	turn           *flock.Flock // nil without TakeTurns
	inventory      *inventory   // nil with SendAll

	counted      int64 // this writer's share of the run's Written so far
	expired      int64 // messages sent that are older than the retention
	sent         int64
	acknowledged atomic.Int64
	pending      sync.WaitGroup // messages without an outcome
}

func (w *writer) Write(ctx context.Context, lines []ark.Line) error {
	if len(lines) == 0 {
		return nil
	}
	defer w.follow(ctx)()
	w.countWritten()
	if err := w.send(lines); err != nil || w.ctx.Err() != nil {
		w.fail(err)
		return w.failure()
	}
	w.counted += int64(len(lines)) // the pipeline adds these
	return nil
}

func (w *writer) send(lines []ark.Line) error {
	messages := make([]kgo.Record, len(lines))
	var packers errgroup.Group
	packers.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(lines); i += packChunk {
		packers.Go(func() error { return toMessages(messages[i:], lines[i:min(i+packChunk, len(lines))]) })
	}
	err := packers.Wait()
	oldest := slices.MinFunc(lines, func(a, b ark.Line) int { return a.Time().Compare(b.Time()) }).Time()
	if err == nil && !w.started {
		w.started, err = true, w.start(oldest)
	}
	if err == nil && w.inventory != nil {
		messages, err = w.lacking(messages, oldest)
	}
	if err != nil {
		return err
	}
	w.checkAge(messages)
	w.sent += int64(len(messages))
	w.pending.Add(len(messages))
	outcome := w.outcome
	for i := range messages {
		w.client.Produce(w.ctx, &messages[i], outcome)
	}
	return nil
}

func (w *writer) start(oldest time.Time) (err error) {
	if w.options.TakeTurns {
		if w.turn, err = w.takeTurn(); err != nil {
			return err
		}
	}
	if w.settings, err = w.ensureTopic(oldest); err == nil && !w.options.SendAll {
		w.inventory, err = newInventory(w.connection, w.settings)
	}
	return err
}

// lacking returns the messages that the topic does not have, and counts the others.
func (w *writer) lacking(messages []kgo.Record, oldest time.Time) ([]kgo.Record, error) {
	if err := w.inventory.reachBack(oldest); err != nil {
		return nil, err
	}
	lacking := messages[:0]
	for _, message := range messages {
		stored, err := w.inventory.take(message.Value)
		if err != nil {
			return nil, err
		}
		if !stored {
			lacking = append(lacking, message)
		}
	}
	mpat.Count(w.ctx, SkippedResults, int64(len(messages)-len(lacking)))
	if len(lacking) == len(messages) {
		return messages, nil
	}
	// The client's buffer counts only what it is given, so a few messages must not keep their whole batch in memory.
	lacking = slices.Clone(lacking)
	for i := range lacking {
		lacking[i].Key, lacking[i].Value = slices.Clone(lacking[i].Key), slices.Clone(lacking[i].Value)
	}
	return lacking, nil
}

func (w *writer) outcome(message *kgo.Record, err error) {
	defer w.pending.Done()
	if err == nil {
		w.acknowledged.Add(1)
		w.progress.Add(1)
	} else if w.ctx.Err() == nil {
		w.fail(fmt.Errorf("the result of %q at %s: %w", message.Key, message.Timestamp.UTC().Format(time.RFC3339), err))
	}
}

func (w *writer) checkAge(messages []kgo.Record) {
	if w.settings.retention <= 0 || w.settings.logAppendTime {
		return
	}
	limit, before := time.Now().Add(-w.settings.retention), w.expired
	for i := range messages {
		if messages[i].Timestamp.Before(limit) {
			w.expired++
		}
	}
	mpat.Count(w.ctx, ExpiredMessages, w.expired-before)
	if before == 0 && w.expired > 0 {
		mpat.Announce(w.ctx, fmt.Sprintf("warning: results are older than the %s of %s (%d), so the broker may delete them at once, "+
			"and the next run would send them again; set it to -1 to keep them", retentionKey, w.options.Topic, w.settings.retention.Milliseconds()))
	}
}

// countWritten corrects the run's Written from the lines given to the messages acknowledged.
func (w *writer) countWritten() {
	acknowledged := w.acknowledged.Load()
	mpat.Advance(w.ctx, 0, acknowledged-w.counted)
	w.counted = acknowledged
}

// failure ends a write that has failed. Its error says how many messages were acknowledged.
func (w *writer) failure() error {
	w.end()
	acknowledged, state := w.acknowledged.Load(), ""
	if w.sent > 0 {
		state = fmt.Sprintf(" with %d messages acknowledged", acknowledged)
	}
	if w.sent > acknowledged {
		state += fmt.Sprintf(" and %d more that may have been stored", w.sent-acknowledged)
	}
	return fmt.Errorf("sending to the topic %s stopped%s: %w", w.options.Topic, state, context.Cause(w.ctx))
}

func (w *writer) Commit(ctx context.Context) error {
	defer w.follow(ctx)()
	if err := w.client.Flush(w.ctx); w.acknowledged.Load() != w.sent {
		w.fail(cmp.Or(err, errors.New("not every message was acknowledged"))) // unless the cause is known
		return w.failure()
	}
	w.end()
	return nil
}

func (w *writer) Abort(context.Context) error {
	w.end()
	return nil
}

func (w *writer) end() {
	if w.ended {
		return
	}
	w.ended = true
	w.close()
	w.pending.Wait()
	w.countWritten()
	mpat.Count(w.ctx, UnacknowledgedMessages, w.sent-w.acknowledged.Load())
	if w.inventory != nil {
		w.inventory.close()
	}
	if w.turn != nil {
		_ = w.turn.Close() // the lock ends with the file
	}
}
