package kafka

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const leastConfig = "[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = a:1,b:2\n"

const loginConfig = leastConfig + "security.protocol = SASL_PLAINTEXT\nsasl.username = ark\n"

func readConfigText(t *testing.T, content string) (Options, error) {
	path := filepath.Join(t.TempDir(), "kafka.ini")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return ReadConfig(path)
}

func TestReadConfig(t *testing.T) {
	for content, want := range map[string]Options{
		leastConfig: {},
		leastConfig + "security.protocol = plaintext\nmessage.timeout.ms = 600000\n":                                      {IdleTimeout: 10 * time.Minute},
		"[output]\nkafka_topic = ark\n[kafka]\nmetadata.broker.list = PLAINTEXT://a:1,\n  plaintext://b:2\n":              {},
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
		"[output] kafka_topic is missing":                                      "",
		"[kafka] bootstrap_servers is missing":                                 "[output]\nkafka_topic = ark\n",
		`num_partitions is "ten"`:                                              leastConfig + "num_partitions = ten\n",
		`retention_ms is "0"`:                                                  leastConfig + "retention_ms = 0\n",
		`replication_factor is "70000"`:                                        leastConfig + "replication_factor = 70000\n",
		"bootstrap_servers is set twice":                                       leastConfig + "bootstrap_servers = c:3\n",
		`"a b" is not a topic name`:                                            "[output]\nkafka_topic = a b\n[kafka]\nbootstrap_servers = a:1\n",
		"num_partitons is not a known key; did you mean num_partitions?":       leastConfig + "num_partitons = 3\n",
		"did you mean sasl.password?":                                          leastConfig + "sasl.pasword = secret\n",
		"linger.ms is not a known key; the known keys are bootstrap_servers, ": leastConfig + "linger.ms = 5\n",
		"[DEFAULT] security.protocl is not a known key":                        "[default]\nsecurity.protocl = SSL\n" + leastConfig,
		"[kafka] sasl.password has no = before its value":                      leastConfig + "sasl.password my-very-secret=1\n",
		"[output] security.protocol belongs in [kafka]":                        leastConfig + "[Output] ; again\nsecurity.protocol = SSL\n",
		"[kafka] kafka_topic belongs in [output]":                              leastConfig + "kafka_topic = ark\n",
		"security.protocol is set twice":                                       leastConfig + "security.protocol = SSL\nsecurity_protocol = PLAINTEXT\n",
		`security.protocol is "TLS"; it must be one of PLAINTEXT, SSL,`:        leastConfig + "security.protocol = TLS\n",
		"sasl.password is set, but security.protocol is PLAINTEXT":             leastConfig + "sasl.password = secret\n",
		"ssl.ca.location is set, but security.protocol is SASL_PLAINTEXT":      loginConfig + "ssl.ca.location = ca.pem\n",
		"sasl.mechanism is missing":                                            loginConfig + "sasl.password = secret\n",
		`sasl.mechanism is "GSSAPI"`:                                           loginConfig + "sasl.mechanisms = GSSAPI\nsasl.password = secret\n",
		"sasl.password is missing":                                             loginConfig + "sasl.mechanism = PLAIN\n",
		"sasl.password must be on one line":                                    loginConfig + "sasl.password =\n  secret\n",
		"ssl.ca.location: open missing.pem":                                    leastConfig + "security.protocol = ssl\nssl.ca.location = missing.pem\n",
		"holds no certificate":                                                 leastConfig + "security.protocol = ssl\nssl.ca.pem = secret\n",
		"one is missing":                                                       leastConfig + "security.protocol = ssl\nssl.key.pem = secret\n",
		"line 5 is indented":                                                   leastConfig + "  sasl.password = secret\n",
		"a line cannot be read":                                                leastConfig + "sasl.pasword = `secret\n",
		"broker number 3 must be host:port":                                    strings.TrimSpace(leastConfig) + ",SASL_SSL://ark:secret@c:3\n",
		"PLAINTEXT://c:3 does not go with the security protocol SSL":           strings.TrimSpace(leastConfig) + ",PLAINTEXT://c:3\nsecurity.protocol = SSL\n",
		"line 5": leastConfig + "password secret\n",
	} {
		_, err := readConfigText(t, content)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "kafka.ini")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestPasswordsAreTakenAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"a#b;c": "a#b;c", "a ; b # c": "a ; b # c", `" quoted"`: " quoted", `'"kept"'`: `"kept"`, "`tick": "`tick", `"""x`: `"""x`,
		`end\`: `end\`, "a=b:c": "a=b:c", "50%%": "50%", "50%": "50%", "%(sasl.username)s": "%(sasl.username)s", "pâß": "pâß",
	} {
		options, err := readConfigText(t, loginConfig+"SASL_Password: "+typed+" \r\nsasl.mechanism = plain\n")
		require.NoError(t, err, typed)
		_, login, err := options.SASL.Authenticate(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, "\x00ark\x00"+want, string(login))
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add("sasl.mechanism = PLAIN\n", "\n[DEFAULT]\nx = %(y)s\n  more\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "location") { // which would read any file
			t.Skip()
		}
		if _, err := parseConfig([]byte(loginConfig + before + "\nsasl.password = hunter2\n" + after)); err != nil && !strings.Contains(before+after, "hunter2") {
			require.NotContains(t, err.Error(), "hunter2")
			require.NotContains(t, err.Error(), "68756e74657232")
		}
	})
}
