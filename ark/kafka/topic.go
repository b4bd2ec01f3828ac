package kafka

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mpat-go/mpat"
)

const retentionKey = "retention.ms"

// topicSettings are zero if the account may not read them.
type topicSettings struct {
	retention     time.Duration // not positive if there is none
	logAppendTime bool          // the broker replaces each message's timestamp with its own time
}

// describeTopic returns only the request's error; the topic's own is in its ErrorCode.
func (c *connection) describeTopic() (topic kmsg.MetadataResponseTopic, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.options.Topic}}
	response, err := request.RequestWith(c.ctx, c.client)
	if err != nil {
		return topic, err
	}
	if len(response.Topics) != 1 {
		return topic, kerr.UnknownTopicOrPartition
	}
	return response.Topics[0], nil
}

// ensureTopic creates the topic unless it exists. Asking first lets an account that
// may not create topics write to one.
func (c *connection) ensureTopic(oldest time.Time) (topicSettings, error) {
	o := c.options
	topic, err := ask(c, c.describeTopic)
	if err == nil && topic.ErrorCode == kerr.TopicAuthorizationFailed.Code {
		err = kerr.TopicAuthorizationFailed
	}
	if err != nil {
		return topicSettings{}, fmt.Errorf("asking %s for the topic %s: %w", c.brokers(), o.Topic, err)
	}
	if topic.ErrorCode != kerr.UnknownTopicOrPartition.Code {
		return c.readSettings(), nil
	}

	retention, reason := cmp.Or(o.Retention, defaultRetention), ""
	if o.Retention == 0 && time.Since(oldest) > defaultRetention {
		retention, reason = Forever, ", as the results are older than the default of 30 days"
	}
	configs := map[string]*string{retentionKey: new(strconv.FormatInt(retention.Milliseconds(), 10))}
	created, err := ask(c, func() (kadm.CreateTopicResponse, error) {
		return kadm.NewClient(c.client).CreateTopic(c.ctx, int32(o.Partitions), int16(o.ReplicationFactor), configs, o.Topic)
	})
	shape := fmt.Sprintf("the topic %s with %d partitions, replication factor %d and %s=%d",
		o.Topic, o.Partitions, o.ReplicationFactor, retentionKey, retention.Milliseconds())
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return c.readSettings(), nil
	case err != nil:
		return topicSettings{}, fmt.Errorf("creating %s: %w%s", shape, err, strings.TrimRight(" "+created.ErrMessage, " "))
	}
	mpat.Announce(c.ctx, "created "+shape+reason)
	return topicSettings{retention: retention}, nil
}

func (c *connection) readSettings() (settings topicSettings) {
	resources, _ := ask(c, func() (kadm.ResourceConfigs, error) {
		return kadm.NewClient(c.client).DescribeTopicConfigs(c.ctx, c.options.Topic)
	})
	for _, resource := range resources {
		for _, config := range resource.Configs {
			switch config.Key {
			case retentionKey:
				settings.retention, _ = time.ParseDuration(config.MaybeValue() + "ms") // 0 beyond 292 years
			case "message.timestamp.type":
				settings.logAppendTime = config.MaybeValue() == "LogAppendTime"
			}
		}
	}
	return settings
}

// takeTurn waits for the file lock of [Options.TakeTurns]. The kernel releases it if the process dies.
// The lock is named after the topic alone, since the same cluster can be reached at many addresses.
func (c *connection) takeTurn() (*flock.Flock, error) {
	name := fmt.Sprintf("mpat-kafka-%d-%.8x.lock", os.Getuid(), sha256.Sum256([]byte(c.options.Topic)))
	lock := flock.New(filepath.Join(os.TempDir(), name))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		mpat.Announce(c.ctx, "waiting for another run that sends to "+c.options.Topic)
		_, err = lock.TryLockContext(c.ctx, 100*time.Millisecond)
	}
	return lock, err
}
