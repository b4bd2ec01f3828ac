package kafka

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
)

const parallelReads = 4 // partitions

// An inventory knows which messages the topic held when the run began.
//
// Late results are appended, so a result can be anywhere after the first message with its
// timestamp. The inventory therefore reads each partition from that message to the end.
type inventory struct {
	connection *connection
	partitions []*partitionReader
	unread     []int64 // by partition, the offset before which nothing has been read

	clockSkew time.Duration // how far a message's timestamp may lie before its result's
	since     time.Time     // results of this time and later are known
	margin    time.Duration // how much further back than needed the next read goes
	tallies   []*tally      // one for each read
}

// newInventory notes where the partitions end, so that the run's own messages never count.
func newInventory(c *connection, settings topicSettings) (*inventory, error) {
	partitions, err := c.partitionReaders()
	if err != nil {
		return nil, err
	}
	v := &inventory{connection: c, partitions: partitions, unread: make([]int64, len(partitions))}
	if settings.logAppendTime {
		v.clockSkew = 24 * time.Hour
	}
	return v, v.eachPartition(func(i int, p *partitionReader) (err error) {
		v.unread[i], err = p.offsetAt(logEnd)
		return err
	})
}

func (v *inventory) eachPartition(do func(int, *partitionReader) error) error {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, p := range v.partitions {
		group.Go(func() error {
			err := do(i, p)
			if errors.Is(err, kerr.TopicAuthorizationFailed) {
				err = fmt.Errorf("%w; let the account read the topic, or skip the check for duplicates with --send-all (Options.SendAll)", err)
			}
			if err != nil {
				v.connection.fail(fmt.Errorf("reading the topic to see which results it has: %w", err)) // stops the others
			}
			return err
		})
	}
	return group.Wait()
}

// reachBack reads the topic back to a given time, unless it has done so already. Lines in time
// order need only one read. For unordered lines each read goes further back than asked, by a
// growing margin, so that there are at most a dozen reads.
func (v *inventory) reachBack(oldest time.Time) error {
	if !v.since.IsZero() && !oldest.Before(v.since) {
		return nil
	}
	v.since = oldest.Truncate(time.Second).Add(-v.margin)
	v.margin = min(max(4*v.margin, time.Hour), 50*365*24*time.Hour)

	starts, total := make([]int64, len(v.partitions)), int64(0)
	err := v.eachPartition(func(i int, p *partitionReader) (err error) {
		if v.unread[i] > 0 {
			starts[i], err = p.offsetAt(max(0, v.since.Add(-v.clockSkew).UnixMilli()))
		}
		if starts[i] < 0 || starts[i] > v.unread[i] {
			starts[i] = v.unread[i]
		}
		return err
	})
	for i, start := range starts {
		total += v.unread[i] - start
	}
	if err != nil || total == 0 {
		return err
	}
	mpat.Announce(v.connection.ctx, fmt.Sprintf("reading %d messages of %s to see which results it has", total, v.connection.options.Topic))
	return v.read(starts)
}

// read tallies the messages from the given offsets up to those already read.
func (v *inventory) read(starts []int64) error {
	var builder tallyBuilder
	var building sync.Mutex
	defer builder.close()
	err := v.eachPartition(func(i int, p *partitionReader) error {
		return p.read(starts[i], v.unread[i], func(messages []*kgo.Record) error {
			fingerprints := make([]fingerprint, len(messages))
			for j, message := range messages {
				fingerprints[j] = fingerprintOf(message.Value)
			}
			building.Lock()
			defer building.Unlock()
			return builder.add(fingerprints)
		})
	})
	if err != nil {
		return err
	}
	t, err := builder.finish(v.connection.ctx)
	if err == nil {
		v.tallies, v.unread = append(v.tallies, t), starts
	}
	return err
}

// take reports whether the topic has a copy of a message that no earlier call took.
func (v *inventory) take(value []byte) (bool, error) {
	if len(v.tallies) == 0 {
		return false, nil
	}
	f := fingerprintOf(value)
	for _, t := range v.tallies {
		if taken, err := t.take(f); taken || err != nil {
			return taken, err
		}
	}
	return false, nil
}

func (v *inventory) close() {
	for _, t := range v.tallies {
		t.close()
	}
}
