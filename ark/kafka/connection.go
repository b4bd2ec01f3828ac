package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mpat-go/mpat"
)

const (
	maxBuffered = 16 << 20         // bytes waiting for the brokers, beyond which Write waits
	stallNotice = 15 * time.Second // without progress, after which the user is told
)

// A connection is a Kafka client with a single rule for stalls. Every request is retried, and the
// connection fails once no request or message has made progress for the idle timeout.
type connection struct {
	options Options
	client  *kgo.Client
	ctx     context.Context // ends at the first failure, and with it every request
	fail    context.CancelCauseFunc

	progress  atomic.Int64 // requests answered and messages acknowledged
	asking    atomic.Int64 // requests without an answer yet
	lastError atomic.Pointer[error]
	watchdog  sync.WaitGroup
}

// newConnection does not connect before the first request.
func newConnection(ctx context.Context, options Options) (_ *connection, err error) {
	c := &connection{options: options}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	// kgo.RecordDeliveryTimeout cannot be used. It counts from a message's timestamp, which here
	// is the time of the trace.
	settings := []kgo.Opt{
		kgo.WithContext(c.ctx),
		kgo.SeedBrokers(options.Brokers...),
		kgo.DefaultProduceTopic(options.Topic),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int { return partition })),
		kgo.MaxBufferedBytes(maxBuffered),
		kgo.RetryTimeout(5 * time.Second), // then ask decides whether to go on
		// A new topic takes a moment to be known to every broker.
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.UnknownTopicRetries(-1),
	}
	if options.TLS != nil {
		settings = append(settings, kgo.DialTLSConfig(options.TLS))
	}
	if options.SASL != nil {
		settings = append(settings, kgo.SASL(options.SASL))
	}
	if c.client, err = kgo.NewClient(append(settings, options.ClientOptions...)...); err != nil {
		c.fail(nil)
		return nil, fmt.Errorf("setting up the Kafka client: %w", err)
	}
	c.watchdog.Go(c.watch)
	return c, nil
}

func (c *connection) close() {
	c.fail(nil)
	c.client.Close()
	c.watchdog.Wait()
}

// follow fails the connection if ctx ends before the returned function is called.
func (c *connection) follow(ctx context.Context) (release func() bool) {
	return context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })
}

func (c *connection) brokers() string { return "Kafka at " + strings.Join(c.options.Brokers, ",") }

// ask repeats a request until it succeeds, is refused, or the connection fails.
func ask[T any](c *connection, request func() (T, error)) (T, error) {
	c.asking.Add(1)
	defer c.asking.Add(-1)
	pauses := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second}
	answer, err := backoff.Retry(c.ctx, func() (T, error) {
		answer, err := request()
		if err == nil || !c.isTemporary(err) {
			return answer, backoff.Permanent(err)
		}
		c.lastError.Store(&err)
		return answer, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err == nil {
		c.progress.Add(1)
		c.lastError.Store(nil)
	} else if c.progress.Load() == 0 && errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w; the broker hung up, so check the security protocol, %s, and any login", err, c.options.protocol())
	}
	return answer, err
}

// isTemporary reports whether an error may be temporary, so that a retry can help. Before the
// brokers' first answer, a network error other than a timeout most likely means a wrong
// address or wrong security settings.
func (c *connection) isTemporary(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Retriable
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	network, ok := errors.AsType[net.Error](err)
	return c.progress.Load() > 0 || ok && network.Timeout()
}

// watch fails the connection after the idle timeout. The client itself would retry for ever.
func (c *connection) watch() {
	ticker := time.NewTicker(min(max(c.options.IdleTimeout/25, time.Millisecond), time.Second))
	defer ticker.Stop()
	for seen, since, told := int64(0), time.Now(), false; ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
		}
		switch progress := c.progress.Load(); {
		case progress != seen || c.asking.Load()+c.client.BufferedProduceRecords() == 0:
			seen, since, told = progress, time.Now(), false
		case time.Since(since) >= c.options.IdleTimeout:
			c.fail(c.stalled(c.options.IdleTimeout))
		case time.Since(since) >= stallNotice && !told:
			mpat.Announce(c.ctx, c.stalled(stallNotice).Error()+"; still trying")
			told = true
		}
	}
}

func (c *connection) stalled(length time.Duration) error {
	err := fmt.Errorf("no progress with %s for %v", c.brokers(), length)
	if last := c.lastError.Load(); last != nil {
		err = fmt.Errorf("%w (%w)", err, *last)
	}
	if c.progress.Load() == 0 {
		err = fmt.Errorf("%w; it has never answered, so check the address and the security protocol, %s", err, c.options.protocol())
	}
	return err
}
