package kafka_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/internal/testenv"
)

const topic = "ark"

func startCluster(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, kafka.Options) {
	cluster, err := kfake.NewCluster(options...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, kafka.Options{Brokers: cluster.ListenAddrs(), Topic: topic}
}

func newClient(t *testing.T, o kafka.Options) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(o.Brokers...), kgo.ConsumeTopics(topic))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// consume returns everything in the topic.
func consume(t *testing.T, o kafka.Options) (messages []*kgo.Record) {
	client, total := newClient(t, o), 0
	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
	require.NoError(t, err)
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	for len(messages) < total {
		fetches := client.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		messages = append(messages, fetches.Records()...)
	}
	return messages
}

func linesOf(t *testing.T, texts ...string) mpat.Source[ark.Line] {
	path := filepath.Join(t.TempDir(), "lines")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(texts, "\n")+"\n"), 0o600))
	return ark.LineFiles(path)
}

// series returns n lines of one monitor, a second apart.
func series(t *testing.T, first time.Time, n int) mpat.Source[ark.Line] {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(`{"ark_metadata": {"hostname": "ams-nl"}, "timestamp": %d}`, first.Unix()+int64(i))
	}
	return linesOf(t, texts...)
}

func push(t *testing.T, lines mpat.Source[ark.Line], o kafka.Options) (stats mpat.Stats, notes string, err error) {
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += p.Note }})
	stats, err = mpat.From(lines).Run(ctx, kafka.NewSink(o))
	return stats, notes, err
}

func TestKeysPartitionsTimesAndCompression(t *testing.T) {
	_, o := startCluster(t)
	padding := `, "pad": "` + strings.Repeat("a", 500) + `"}` // a batch is compressed only if that helps
	_, _, err := push(t, linesOf(t,
		`{"from": "1.1.1.1", "ark_metadata": {"mode": "x", "hostname": "ams-nl"}, "timestamp": 1700000000`+padding,
		`{"ark_metadata": {"hostname": "san-us"}, "timestamp": 1700000001`+padding,
		`{"ark_metadata": {"mode": "x"}, "result": [{"from": "no"}], "from": "abz2-uk", "timestamp": 1700000002.5`+padding,
		`{"ark_metadata": null, "timestamp": 1700000003`+padding,
	), o)
	require.NoError(t, err)
	got := map[int64]string{}
	for _, m := range consume(t, o) {
		got[m.Timestamp.UnixMilli()] = fmt.Sprintf("%s on %d", m.Key, m.Partition)
		if m.Key == nil {
			got[m.Timestamp.UnixMilli()] = "null"
		}
		assert.EqualValues(t, kgo.CodecSnappy, m.Attrs.CompressionType())
		assert.Empty(t, m.Headers)
	}
	assert.Equal(t, map[int64]string{
		1700000000000: "ams-nl on 3", 1700000001000: "san-us on 1", 1700000002500: "abz2-uk on 6", 1700000003000: "null",
	}, got)
}

func describeTopic(t *testing.T, o kafka.Options) string {
	admin := kadm.NewClient(newClient(t, o))
	topics, err := admin.ListTopics(t.Context(), topic)
	require.NoError(t, err)
	configs, err := admin.DescribeTopicConfigs(t.Context(), topic)
	require.NoError(t, err)
	partitions, retention := topics[topic].Partitions, ""
	for _, config := range configs[0].Configs {
		if config.Key == "retention.ms" {
			retention = config.MaybeValue()
		}
	}
	return fmt.Sprintf("%dx%d for %s", len(partitions), partitions.NumReplicas(), retention)
}

func TestTopicCreation(t *testing.T) {
	_, o := startCluster(t)
	stats, _, err := push(t, series(t, time.Now(), 2), o)
	require.NoError(t, err)
	assert.Empty(t, stats.Counts)
	assert.Equal(t, "10x2 for 2592000000", describeTopic(t, o))

	o.Partitions, o.ReplicationFactor, o.Retention = 4, 1, time.Hour
	_, _, err = push(t, series(t, time.Now(), 2), o)
	require.NoError(t, err)
	assert.Equal(t, "10x2 for 2592000000", describeTopic(t, o), "a topic that exists is not changed")

	_, fresh := startCluster(t)
	o.Brokers = fresh.Brokers
	_, _, err = push(t, series(t, time.Now(), 2), o)
	require.NoError(t, err)
	assert.Equal(t, "4x1 for 3600000", describeTopic(t, o))
}

func TestTopicThatCannotBeCreated(t *testing.T) {
	_, o := startCluster(t, kfake.NumBrokers(1))
	_, _, err := push(t, series(t, time.Now(), 1), o)
	require.ErrorIs(t, err, kerr.InvalidReplicationFactor)
	assert.ErrorContains(t, err, "creating the topic ark with 10 partitions, replication factor 2")

	_, o = startCluster(t, kfake.NumBrokers(1), kfake.SeedTopics(3, topic))
	_, _, err = push(t, series(t, time.Now(), 1), o)
	assert.NoError(t, err)
}

func TestResultsOlderThanTheRetention(t *testing.T) {
	old := time.Now().AddDate(-1, 0, 0)
	_, o := startCluster(t)
	stats, notes, err := push(t, series(t, old, 3), o)
	require.NoError(t, err)
	assert.Equal(t, "10x2 for -1", describeTopic(t, o))
	assert.Contains(t, notes, "older than the default of 30 days")
	assert.Empty(t, stats.Counts)

	_, o = startCluster(t)
	for _, o.Retention = range []time.Duration{time.Hour, kafka.Forever} { // the second finds the first's topic
		old = old.Add(time.Hour)
		stats, notes, err = push(t, series(t, old, 3), o)
		require.NoError(t, err)
		assert.Contains(t, notes, "older than the retention.ms of ark (3600000)")
		assert.Equal(t, map[string]int64{"messages older than the topic's retention": 3}, stats.Counts)
	}
}

// refuse answers produce requests with an error while it returns one.
func refuse(cluster *kfake.Cluster, cause func() *kerr.Error) {
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		err := cause()
		if err == nil {
			return nil, nil, false
		}
		response := r.ResponseKind().(*kmsg.ProduceResponse)
		for _, asked := range r.(*kmsg.ProduceRequest).Topics {
			answer := kmsg.ProduceResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
			for _, p := range asked.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: err.Code})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response, nil, true
	})
}

func TestUndeliveredMessagesFailTheRun(t *testing.T) {
	testenv.Slow(t)
	for want, fault := range map[string]func(*kfake.Cluster){
		"TOPIC_AUTHORIZATION_FAILED": func(c *kfake.Cluster) { refuse(c, func() *kerr.Error { return kerr.TopicAuthorizationFailed }) },
		"no progress with Kafka":     func(c *kfake.Cluster) { refuse(c, func() *kerr.Error { return kerr.NotEnoughReplicas }) },
		"for 1s": func(c *kfake.Cluster) { // it never answers
			c.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				c.KeepControl()
				return nil, nil, true
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cluster, o := startCluster(t)
			fault(cluster)
			// A full buffer makes Write wait, and not only Commit.
			o.IdleTimeout, o.ClientOptions = time.Second, []kgo.Opt{kgo.MaxBufferedRecords(20)}
			for _, n := range []int{5, 50} {
				stats, _, err := push(t, series(t, time.Now(), n), o)
				require.ErrorContains(t, err, want)
				assert.ErrorContains(t, err, fmt.Sprintf("with 0 messages acknowledged and %d more that may have been stored", n))
				assert.Zero(t, stats.Written)
				assert.EqualValues(t, n, stats.Counts["messages sent but not acknowledged"])
			}
		})
	}
}

func TestAMessageOverTheLimitFailsTheRun(t *testing.T) {
	_, o := startCluster(t)
	_, _, err := push(t, linesOf(t, `{"from": "big", "timestamp": 1700000000, "pad": "`+strings.Repeat("a", 1<<20)+`"}`), o)
	require.ErrorIs(t, err, kerr.MessageTooLarge)
	assert.ErrorContains(t, err, `the result of "big" at 2023-11-14T22:13:20Z`)
}

func TestPassingFaultsLoseAndDoubleNothing(t *testing.T) {
	cluster, o := startCluster(t)
	var requests atomic.Int32
	refuse(cluster, func() *kerr.Error {
		if n := requests.Add(1); n == 2 || n == 9 {
			return kerr.NotLeaderForPartition
		}
		return nil
	})
	o.ClientOptions = []kgo.Opt{kgo.ProducerBatchMaxBytes(8 << 10)}
	first := time.Unix(1700000000, 0)
	_, _, err := push(t, series(t, first, 3000), o)
	require.NoError(t, err)
	messages := consume(t, o)
	require.Len(t, messages, 3000)
	require.Greater(t, requests.Load(), int32(9))
	for i, m := range messages {
		require.Equal(t, first.Unix()+int64(i), m.Timestamp.Unix())
	}
}

func TestUnreachableBroker(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	o := kafka.Options{Brokers: []string{silent.Addr().String()}, Topic: topic, IdleTimeout: 500 * time.Millisecond}
	_, _, err = push(t, series(t, time.Now(), 1), o)
	assert.ErrorContains(t, err, "no progress with Kafka at "+o.Brokers[0])

	require.NoError(t, silent.Close())
	_, _, err = push(t, series(t, time.Now(), 1), o)
	assert.ErrorContains(t, err, "Kafka at "+o.Brokers[0])

	_, _, err = push(t, linesOf(t), o)
	assert.NoError(t, err, "with nothing to send it does not connect")
}

func TestCancelEndsAStalledRun(t *testing.T) {
	cluster, o := startCluster(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	refuse(cluster, func() *kerr.Error {
		cancel()
		return kerr.NotEnoughReplicas
	})
	_, err := mpat.From(series(t, time.Now(), 5)).Run(ctx, kafka.NewSink(o))
	assert.ErrorIs(t, err, context.Canceled)
}
