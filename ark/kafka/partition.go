package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const fetchSize = 1 << 20 // compressed bytes

// Timestamps that have a special meaning to a ListOffsets request.
const (
	logEnd   = -1
	logStart = -2
)

// anyReplica is the replica id with which ListOffsets also sees messages that the leader
// has stored and its followers have not. Consumers get those only later.
const anyReplica = -2

var errNotReplicated = errors.New("messages that the leader has stored are not replicated yet")

// A partitionReader reads ranges of offsets from one partition's leader. kgo's consumer cannot
// be used here: if the last messages of a range have been deleted, it never reports that the
// range is done.
type partitionReader struct {
	connection *connection
	partition  int32
	topicID    [16]byte
	leader     int32 // -1 if it must be looked up
	epoch      int32 // the leader's epoch, sent so that a former leader refuses the request
}

func (c *connection) partitionReaders() ([]*partitionReader, error) {
	return ask(c, func() (readers []*partitionReader, err error) {
		topic, err := c.describeTopic()
		for _, p := range topic.Partitions {
			readers = append(readers, &partitionReader{c, p.Partition, topic.TopicID, p.Leader, p.LeaderEpoch})
		}
		return readers, cmp.Or(err, kerr.ErrorForCode(topic.ErrorCode))
	})
}

// askLeader is [ask] for a request to the leader, which is looked up anew after any error.
func askLeader[T any](r *partitionReader, request func(leader *kgo.Broker) (T, error)) (T, error) {
	return ask(r.connection, func() (answer T, err error) {
		if r.leader < 0 {
			topic, err := r.connection.describeTopic()
			i := slices.IndexFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == r.partition })
			if i < 0 || topic.Partitions[i].Leader < 0 {
				return answer, cmp.Or[error](err, kerr.LeaderNotAvailable)
			}
			r.leader, r.epoch = topic.Partitions[i].Leader, topic.Partitions[i].LeaderEpoch
		}
		if answer, err = request(r.connection.client.Broker(int(r.leader))); err != nil {
			r.leader, err = -1, fmt.Errorf("partition %d: %w", r.partition, err)
		}
		return answer, err
	})
}

// offsetAt returns the offset of the first message whose timestamp is millis or later,
// or -1 if there is none. It also takes logStart and logEnd.
func (r *partitionReader) offsetAt(millis int64) (int64, error) {
	return askLeader(r, func(leader *kgo.Broker) (int64, error) { return r.listOffset(leader, millis) })
}

func (r *partitionReader) listOffset(leader *kgo.Broker, millis int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.Timestamp = r.partition, r.epoch, millis
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = anyReplica
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: r.connection.options.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(r.connection.ctx, leader)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, kerr.UnknownTopicOrPartition
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// read passes on the messages from one offset up to another, except those that are deleted meanwhile.
func (r *partitionReader) read(from, to int64, use func([]*kgo.Record) error) error {
	for from < to {
		messages, err := askLeader(r, func(leader *kgo.Broker) ([]*kgo.Record, error) {
			messages, next, err := r.fetch(leader, from)
			if next > from {
				from = next
				return messages, nil
			}
			if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
				return nil, err
			}
			// No message came. Retention may have moved the log's start, or a new leader may have truncated its end.
			start, startErr := r.listOffset(leader, logStart)
			end, endErr := r.listOffset(leader, logEnd)
			if err := cmp.Or(startErr, endErr); err != nil || start <= from && end >= to {
				return nil, cmp.Or(err, errNotReplicated)
			}
			from, to = max(from, start), min(to, end)
			return nil, nil
		})
		if err != nil {
			return err
		}
		if err := use(slices.DeleteFunc(messages, func(m *kgo.Record) bool { return m.Offset >= to })); err != nil {
			return err
		}
	}
	return nil
}

// fetch returns the committed messages from an offset on, and the offset after them.
func (r *partitionReader) fetch(leader *kgo.Broker, offset int64) ([]*kgo.Record, int64, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = r.partition, offset, fetchSize
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.IsolationLevel, request.MaxBytes = -1, 1, fetchSize // as a consumer, read_committed
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.connection.options.Topic, TopicID: r.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(r.connection.ctx, leader)
	if err != nil {
		return nil, offset, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, offset, kerr.ErrorForCode(response.ErrorCode) // a throttled answer is empty
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted()}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	return fetched.Records, next, fetched.Err
}

var decompressor = kgo.DefaultDecompressor()
