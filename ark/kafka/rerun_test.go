package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/internal/testenv"
)

const alreadyThere = "results already in the topic"

var longAgo = time.Unix(1700000000, 0)

// contents returns the topic's values as sorted JSON.
func contents(t *testing.T, o kafka.Options) (texts []string) {
	for _, message := range consume(t, o) {
		var text strings.Builder
		_, err := msgp.UnmarshalAsJSON(&text, message.Value)
		require.NoError(t, err)
		texts = append(texts, text.String())
	}
	slices.Sort(texts)
	return texts
}

// Each run gets a random selection, with repeats and in any order. The topic must then hold
// as many copies of a line as any one run had, whatever its partitions have become.
func TestTheTopicHoldsTheUnionOfAllRuns(t *testing.T) {
	testenv.Slow(t)
	for seed := range uint64(8) {
		rng, want := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
		cluster, o := startCluster(t)
		require.NoError(t, cluster.CreateTopic(topic, 3, map[string]string{
			"retention.ms": "-1", "message.timestamp.type": []string{"CreateTime", "LogAppendTime"}[seed/7],
		}))
		for run := range 5 {
			var texts []string
			copies, lacking, firstDay := map[string]int{}, int64(0), rng.Int64N(20)
			for range 1 + rng.IntN(200) {
				key := []string{`"from":"a",`, `"from":"b",`, `"from":"c",`, ""}[rng.IntN(4)]
				text := fmt.Sprintf(`{%s"timestamp":%d}`, key, longAgo.Unix()+(firstDay+rng.Int64N(12))*86400+rng.Int64N(2))
				if copies[text]++; copies[text] > want[text] {
					want[text]++
					lacking++
				}
				texts = append(texts, text)
			}
			stats, _, err := push(t, mpat.From(linesOf(t, texts...)).Rebatch(1+rng.IntN(4), 0), o)
			require.NoError(t, err)
			require.Equal(t, lacking, stats.Written, "seed %d, run %d", seed, run)
			require.Equal(t, stats.Read-lacking, stats.Counts[alreadyThere])

			_, err = kadm.NewClient(newClient(t, o)).CreatePartitions(t.Context(), 1, topic)
			require.NoError(t, err)
			cluster.ShufflePartitionLeaders()
		}
		got := map[string]int{}
		for _, text := range contents(t, o) {
			got[text]++
		}
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestMessagesOfOtherProducersCount(t *testing.T) {
	_, o := startCluster(t, kfake.SeedTopics(2, topic))
	script := []byte("\x82\xa2fw\xcd\x13\x9c\xa9timestamp\xce\x65\x53\xf1\x00") // as Python's msgpack packs it
	var messages []*kgo.Record
	for _, value := range [][]byte{[]byte("no MessagePack"), script, nil, script} {
		messages = append(messages, &kgo.Record{Topic: topic, Value: value, Timestamp: longAgo})
	}
	require.NoError(t, newClient(t, o).ProduceSync(t.Context(), messages...).FirstErr())

	line := `{"fw": 5020, "timestamp": 1700000000}`
	stats, _, err := push(t, linesOf(t, line, `{"fw":5020,"timestamp":1700000000}`, line), o)
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats.Written, "two of the three copies are there")
}

func TestARerunReadsOnlyFromItsFirstResultOn(t *testing.T) {
	_, o := startCluster(t)
	_, notes, err := push(t, series(t, longAgo, 5000), o)
	require.NoError(t, err)
	assert.NotContains(t, notes, "reading")

	stats, notes, err := push(t, series(t, longAgo.Add(4990*time.Second), 30), o)
	require.NoError(t, err)
	assert.Equal(t, "reading 10 messages of ark to see which results it has", notes)
	assert.EqualValues(t, 20, stats.Written)

	_, notes, err = push(t, series(t, longAgo.Add(5020*time.Second), 30), o)
	require.NoError(t, err)
	assert.Empty(t, notes)
}

func TestMessagesStoredButNotAcknowledgedAreNotSentAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cluster, o := startCluster(t)
	fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend, Count: -1})
	impatient := o
	impatient.IdleTimeout, impatient.ClientOptions = time.Second, []kgo.Opt{kgo.ProducerBatchMaxBytes(2 << 10)}
	stats, _, err := push(t, series(t, longAgo, 200), impatient)
	require.ErrorContains(t, err, "0 messages acknowledged and 200 more that may have been stored")
	assert.Zero(t, stats.Written)
	fault.Remove()
	stored := len(consume(t, o))
	require.Positive(t, stored)

	stats, _, err = push(t, series(t, longAgo, 200), o)
	require.NoError(t, err)
	assert.EqualValues(t, 200-stored, stats.Written)
	assert.Len(t, slices.Compact(contents(t, o)), 200)
	assert.Len(t, contents(t, o), 200)
}

// While a follower is stuck, consumers see neither the leader's newest messages nor their offsets.
func TestARerunWaitsForMessagesThatAreNotReplicatedYet(t *testing.T) {
	cluster, o := startCluster(t)
	_, _, err := push(t, series(t, longAgo, 200), o)
	require.NoError(t, err)
	var fetches atomic.Int32
	cluster.Control(func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		switch r := r.(type) {
		case *kmsg.ListOffsetsRequest:
			response := r.ResponseKind().(*kmsg.ListOffsetsResponse)
			response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: make([]kmsg.ListOffsetsResponseTopicPartition, 1)}}
			return response, nil, r.ReplicaID == -1
		case *kmsg.FetchRequest:
			response := r.ResponseKind().(*kmsg.FetchResponse)
			response.Topics = []kmsg.FetchResponseTopic{{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{kmsg.NewFetchResponseTopicPartition()}}}
			return response, nil, fetches.Add(1) < 3
		}
		return nil, nil, false
	})
	stats, _, err := push(t, series(t, longAgo, 200), o)
	require.NoError(t, err)
	assert.Zero(t, stats.Written)
}

func TestWhatRetentionDeletedIsLacking(t *testing.T) {
	for _, deleted := range []int64{50, 200} {
		cluster, o := startCluster(t)
		_, _, err := push(t, series(t, longAgo, 200), o)
		require.NoError(t, err)
		// The broker deletes them between the run's look at the offsets and its reading.
		cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.DropControl()
			cluster.SleepControl(func() { assert.NoError(t, cluster.DeleteRecords(topic, 3, deleted)) })
			return nil, nil, false
		})
		for _, want := range []int64{deleted, 0} {
			stats, _, err := push(t, series(t, longAgo, 200), o)
			require.NoError(t, err)
			assert.Equal(t, want, stats.Written)
		}
	}
}

func TestAnAccountThatMayNotRead(t *testing.T) {
	cluster, o := startCluster(t)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	for _, first := range []time.Time{longAgo, longAgo.Add(time.Hour)} {
		_, _, err := push(t, series(t, first, 5), o)
		require.NoError(t, err, "newer results need no reading")
	}
	_, _, err := push(t, series(t, longAgo, 5), o)
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	assert.ErrorContains(t, err, "--send-all")

	o.SendAll = true
	_, _, err = push(t, series(t, longAgo, 5), o)
	require.NoError(t, err)
	assert.EqualValues(t, 15, cluster.PartitionInfo(topic, 3).HighWatermark)
}

func TestRunsAtOnceTakeTurns(t *testing.T) {
	_, o := startCluster(t)
	t.Setenv("TMPDIR", t.TempDir())
	o.TakeTurns = true
	lines := series(t, longAgo, 2000)
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			_, _, err := push(t, lines, o)
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	assert.Len(t, consume(t, o), 2000)
}
