package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mpat-go/mpat"
)

const retentionKey = "retention.ms"

// ensureTopic creates the topic unless it exists, and returns its retention, which
// is not positive if there is none or it is unknown. Asking first lets an account
// that may not create topics write to one.
func ensureTopic(ctx context.Context, client *kgo.Client, o Options, oldest time.Time) (time.Duration, error) {
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx, o.Topic)
	if err != nil {
		return 0, fmt.Errorf("asking Kafka at %s for the topic %s: %w", strings.Join(o.Brokers, ","), o.Topic, err)
	}
	if topic, listed := topics[o.Topic]; listed && !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
		return retentionOf(ctx, admin, o.Topic), nil
	}

	retention, reason := cmp.Or(o.Retention, defaultRetention), ""
	if o.Retention == 0 && time.Since(oldest) > defaultRetention {
		retention, reason = Forever, ", as the results are older than the default of 30 days"
	}
	configs := map[string]*string{retentionKey: new(strconv.FormatInt(retention.Milliseconds(), 10))}
	created, err := admin.CreateTopic(ctx, int32(o.Partitions), int16(o.ReplicationFactor), configs, o.Topic)
	shape := fmt.Sprintf("the topic %s with %d partitions, replication factor %d and %s=%d",
		o.Topic, o.Partitions, o.ReplicationFactor, retentionKey, retention.Milliseconds())
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return retentionOf(ctx, admin, o.Topic), nil
	case err != nil:
		return 0, fmt.Errorf("creating %s: %w%s", shape, err, strings.TrimRight(" "+created.ErrMessage, " "))
	}
	mpat.Announce(ctx, "created "+shape+reason)
	return retention, nil
}

// retentionOf returns 0 if the account may not read the topic's settings.
func retentionOf(ctx context.Context, admin *kadm.Client, topic string) time.Duration {
	resources, _ := admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range resources {
		for _, config := range resource.Configs {
			if config.Key == retentionKey {
				retention, _ := time.ParseDuration(config.MaybeValue() + "ms") // 0 beyond 292 years
				return retention
			}
		}
	}
	return 0
}
