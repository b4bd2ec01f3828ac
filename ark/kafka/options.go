package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Forever is the [Options.Retention] of a topic that deletes nothing.
const Forever = -time.Millisecond

const defaultRetention = 30 * 24 * time.Hour

// Options says where messages go. Brokers and Topic are required.
type Options struct {
	// Brokers are host:port. One may start with a protocol, as in SSL://host:9093,
	// which must then agree with TLS and SASL.
	Brokers []string
	Topic   string

	TLS  *tls.Config    // nil means plain text; the zero Config trusts the system's authorities
	SASL sasl.Mechanism // nil means no login

	// These three apply when the topic is created; one that exists is not changed.
	Partitions        int // default 10; -1 leaves it to the broker
	ReplicationFactor int // default 2; -1 leaves it to the broker
	// Retention is 30 days by default, or [Forever] if the first results are
	// older than that, since the broker would delete them at once.
	Retention time.Duration

	// SendAll sends every line without reading the topic first, so a second run sends them all
	// again. It is for a replay, or for an account that may only write.
	SendAll bool
	// TakeTurns makes a run wait for other runs that write to the same topic, so that they do not
	// both send the same missing results. It covers only runs of this user on this machine that
	// also set TakeTurns.
	TakeTurns bool

	// IdleTimeout is how long the brokers may go without answering, or without taking
	// any message, before the run fails. The default is 5 minutes, as in librdkafka.
	IdleTimeout time.Duration
	// ClientOptions are passed to franz-go after the sink's own options, and override them.
	ClientOptions []kgo.Opt
}

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (o Options) withDefaults() (_ Options, err error) {
	o.Partitions = cmp.Or(o.Partitions, 10)
	o.ReplicationFactor = cmp.Or(o.ReplicationFactor, 2)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 5*time.Minute)
	switch {
	case len(o.Brokers) == 0:
		return o, errors.New("no Kafka brokers are given")
	case !topicPattern.MatchString(o.Topic):
		return o, fmt.Errorf("%q is not a topic name, which has up to 249 letters, digits, dots, hyphens and underscores", o.Topic)
	case o.Partitions < -1 || o.Partitions > math.MaxInt32:
		return o, fmt.Errorf("a topic cannot have %d partitions", o.Partitions)
	case o.ReplicationFactor < -1 || o.ReplicationFactor > math.MaxInt16:
		return o, fmt.Errorf("a topic cannot have %d replicas", o.ReplicationFactor)
	case o.Retention != 0 && o.Retention != Forever && o.Retention < time.Millisecond:
		return o, fmt.Errorf("a topic cannot have a retention of %v", o.Retention)
	case o.IdleTimeout < 0:
		return o, fmt.Errorf("the idle timeout is %v; it must be positive", o.IdleTimeout)
	}
	o.Brokers, _, err = splitBrokers(o.Brokers, o.protocol())
	return o, err
}
