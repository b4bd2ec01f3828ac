package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/ini.v1"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/text"
)

// Forever is the [Options.Retention] of a topic that deletes nothing.
const Forever = -time.Millisecond

const (
	defaultRetention = 30 * 24 * time.Hour
	maxConfig        = 64 << 10 // bytes; the INI parser's time grows with the square of the keys
)

// Options says where messages go. Brokers and Topic are required.
type Options struct {
	Brokers []string // as host:port
	Topic   string

	// These three apply when the topic is created; one that exists is not changed.
	Partitions        int // default 10; -1 leaves it to the broker
	ReplicationFactor int // default 2; -1 leaves it to the broker
	// Retention is 30 days by default, or [Forever] if the first results are
	// older than that, since the broker would delete them at once.
	Retention time.Duration

	// IdleTimeout is how long the brokers may go without answering, or without taking
	// any message, before the run fails. The default is 25 seconds.
	IdleTimeout time.Duration
	// ClientOptions are applied last, for such things as TLS and SASL.
	ClientOptions []kgo.Opt
}

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (o Options) withDefaults() (Options, error) {
	o.Partitions = cmp.Or(o.Partitions, 10)
	o.ReplicationFactor = cmp.Or(o.ReplicationFactor, 2)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 25*time.Second)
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
		return o, fmt.Errorf("the timeout is %v; it must be positive", o.IdleTimeout)
	}
	return o, nil
}

// ReadConfig reads options from an INI file, whose first two keys are required:
//
//	[output]
//	kafka_topic = ihr_ark_traceroutev4
//	[kafka]
//	bootstrap_servers = one:9092,two:9092
//	num_partitions = 10
//	replication_factor = 2
//	retention_ms = 2592000000
//
// Keys in [DEFAULT] count for both sections, and other keys are ignored. A file
// over 64 KiB is an error.
func ReadConfig(path string) (Options, error) {
	content, err := text.ReadFile(path, maxConfig)
	if err != nil {
		return Options{}, err
	}
	options, err := parseConfig(content)
	return options, files.Named(path, err)
}

func parseConfig(content []byte) (Options, error) {
	lines := dedent(strings.Split(string(content), "\n"))
	file, err := ini.LoadSources(ini.LoadOptions{InsensitiveKeys: true, AllowShadows: true, AllowPythonMultilineValues: true}, []byte(strings.Join(lines, "\n")))
	if err != nil {
		// The library quotes the line, which may hold a password, but does not number it.
		cause, quoted, _ := strings.Cut(err.Error(), ": ")
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == strings.TrimSpace(quoted) }); i >= 0 {
			cause = fmt.Sprintf("line %d: %s", i+1, cause)
		}
		return Options{}, fmt.Errorf("%s; the file must hold [sections] and key = value lines", cause)
	}
	c := config{file: file}
	options := Options{
		Topic: c.required("output", "kafka_topic"),
		Brokers: strings.FieldsFunc(c.required("kafka", "bootstrap_servers"), func(r rune) bool {
			return r == ',' || unicode.IsSpace(r)
		}),
		Partitions:        int(c.number("num_partitions", math.MaxInt32)),
		ReplicationFactor: int(c.number("replication_factor", math.MaxInt16)),
		Retention:         Forever,
	}
	if ms := c.number("retention_ms", math.MaxInt64); ms <= math.MaxInt64/int64(time.Millisecond) {
		options.Retention = time.Duration(ms) * time.Millisecond
	}
	if c.err != nil {
		return Options{}, c.err
	}
	_, err = options.withDefaults()
	return options, err
}

// dedent leaves indented only the lines that continue a value, which for Python's
// configparser are those that stand deeper than their key.
func dedent(lines []string) []string {
	keyIndent := math.MaxInt
	for i, line := range lines {
		rest := strings.TrimSpace(line)
		switch indent := strings.Index(line, rest); {
		case rest == "" || rest[0] == '#' || rest[0] == ';':
			lines[i] = ""
		case rest[0] == '[' && strings.HasSuffix(rest, "]"):
			lines[i], keyIndent = rest, math.MaxInt
		case indent <= keyIndent:
			lines[i], keyIndent = rest, indent
		}
	}
	return lines
}

// A config keeps the first error of its look-ups.
type config struct {
	file *ini.File
	err  error
}

// value ignores letter case, and also knows Kafka's own spelling, such as retention.ms.
func (c *config) value(section, name string) string {
	names := c.file.SectionStrings()
	for _, from := range []string{section, ini.DefaultSection} {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, from) }); i >= 0 {
			from = names[i]
		}
		for _, key := range c.file.Section(from).Keys() {
			if strings.NewReplacer(".", "_", "-", "_").Replace(key.Name()) != name {
				continue
			}
			if len(key.ValueWithShadows()) > 1 {
				c.fail("[%s] %s is set twice", from, name)
			}
			return strings.TrimSpace(key.String())
		}
	}
	return ""
}

func (c *config) required(section, name string) string {
	value := c.value(section, name)
	if value == "" {
		c.fail("[%s] %s is missing", section, name)
	}
	return value
}

// number returns 0 for a key that is not set.
func (c *config) number(name string, most int64) int64 {
	value := c.value("kafka", name)
	n, err := strconv.ParseInt(strings.ReplaceAll(value, "_", ""), 10, 64)
	if value != "" && (err != nil || n == 0 || n < -1 || n > most) {
		c.fail("[kafka] %s is %q; it must be a whole number from 1 to %d, or -1", name, value, most)
	}
	return n
}

func (c *config) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}
