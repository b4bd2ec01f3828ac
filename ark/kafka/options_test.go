package kafka

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const leastConfig = "[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = a:1,b:2\n"

func readConfigText(t *testing.T, content string) (Options, error) {
	path := filepath.Join(t.TempDir(), "kafka.ini")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return ReadConfig(path)
}

func TestReadConfig(t *testing.T) {
	for content, want := range map[string]Options{
		leastConfig: {},
		leastConfig + "num_partitions = 3\nreplication_factor = 1\nretention_ms = 60000\n":                                {Partitions: 3, ReplicationFactor: 1, Retention: time.Minute},
		leastConfig + "retention.ms = -1 ; keep\n":                                                                        {Retention: Forever},
		leastConfig + "retention_ms = 9223372036854775807\n":                                                              {Retention: Forever},
		"\uFEFF# note\r\n[Output]\r\nKafka_Topic: ark\r\n[kafka]\r\nbootstrap_servers = a:1,\r\n  b:2\r\n":                {},
		"[output]\n  kafka_topic = ark\n  other = 1\n[kafka]\n  bootstrap_servers = a:1, b:2\n  num_partitions = 3\n":     {Partitions: 3},
		"[DEFAULT]\nname = ark\nnum_partitions = 4\nbootstrap_servers = \"a:1, b:2\"\n[output]\nkafka_topic = %(name)s\n": {Partitions: 4},
	} {
		got, err := readConfigText(t, content)
		require.NoError(t, err, content)
		want.Topic, want.Brokers = "ark", []string{"a:1", "b:2"}
		assert.Equal(t, want, got, content)
	}
}

func TestBadConfigs(t *testing.T) {
	for want, content := range map[string]string{
		"[output] kafka_topic is missing":      "",
		"[kafka] bootstrap_servers is missing": "[output]\nkafka_topic = ark\n",
		`num_partitions is "ten"`:              leastConfig + "num_partitions = ten\n",
		`retention_ms is "0"`:                  leastConfig + "retention_ms = 0\n",
		`replication_factor is "70000"`:        leastConfig + "replication_factor = 70000\n",
		"bootstrap_servers is set twice":       leastConfig + "bootstrap_servers = c:3\n",
		`"a b" is not a topic name`:            "[output]\nkafka_topic = a b\n[kafka]\nbootstrap_servers = a:1\n",
		"line 5":                               leastConfig + "password secret\n",
	} {
		_, err := readConfigText(t, content)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "kafka.ini")
		assert.NotContains(t, err.Error(), "secret")
	}
}
