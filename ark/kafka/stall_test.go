package kafka_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A stall begins at the first request of some kind, and lasts for a time on synctest's clock.
type stall func(cluster *kfake.Cluster, lasts func() bool)

func silentFrom(first kmsg.Key) stall {
	return func(cluster *kfake.Cluster, lasts func() bool) {
		begun := false
		cluster.Control(func(r kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			begun = begun || r.Key() == first.Int16()
			return nil, nil, begun && lasts()
		})
	}
}

func failing(key kmsg.Key, err *kerr.Error) stall {
	return func(cluster *kfake.Cluster, lasts func() bool) {
		cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: -1, When: func(kmsg.Request) bool { return lasts() }})
	}
}

func TestStalls(t *testing.T) {
	for name, begin := range map[string]stall{
		"from the start":           silentFrom(kmsg.ApiVersions),
		"at the topic's settings":  silentFrom(kmsg.DescribeConfigs),
		"at the offsets":           silentFrom(kmsg.ListOffsets),
		"while reading":            silentFrom(kmsg.Fetch),
		"at the producer's id":     silentFrom(kmsg.InitProducerID),
		"while sending":            silentFrom(kmsg.Produce),
		"stored, not acknowledged": failing(kmsg.Produce, kerr.RequestTimedOut),
		"no leader":                failing(kmsg.Fetch, kerr.NotLeaderForPartition),
	} {
		for _, length := range []time.Duration{2 * time.Minute, time.Hour} {
			t.Run(name+"/"+length.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var network kfake.VirtualNetwork
					// One broker only: with two, a goroutine of kgo can wait for a mutex, which stops synctest's clock.
					cluster, o := startCluster(t, kfake.ListenFn(network.Listen), kfake.Ports(9001))
					o.ReplicationFactor, o.ClientOptions = 1, []kgo.Opt{kgo.Dialer(network.DialContext)}
					_, _, err := push(t, series(t, time.Now(), 50), o)
					require.NoError(t, err)

					start := time.Now()
					lines := series(t, start, 200)
					begin(cluster, func() bool { return time.Since(start) < length })
					stats, notes, err := push(t, lines, o)
					assert.Contains(t, notes, "still trying")
					if length == time.Hour {
						require.ErrorContains(t, err, "for 5m0s")
						assert.Zero(t, stats.Written)
						return
					}
					require.NoError(t, err)
					assert.GreaterOrEqual(t, time.Since(start), length)
					assert.EqualValues(t, 150, stats.Written)
					assert.EqualValues(t, 200, cluster.PartitionInfo(topic, 3).HighWatermark)
				})
			})
		}
	}
}
