package kafka

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/ini.v1"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/text"
)

const maxConfig = 64 << 10 // bytes; the INI parser's time grows with the square of the keys

// kafkaKeys are the keys of [kafka]: first the original script's, then librdkafka's.
var kafkaKeys = []string{
	"bootstrap_servers", "num_partitions", "replication_factor", "retention_ms",
	"client.id", "message.timeout.ms", "security.protocol", "sasl.mechanism", "sasl.username", "sasl.password",
	"ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location", "ssl.certificate.pem",
	"ssl.key.location", "ssl.key.pem", "ssl.key.password",
	"ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification",
}

// aliases are librdkafka's second names for some keys.
var aliases = map[string]string{
	"metadata.broker.list": "bootstrap.servers", "sasl.mechanisms": "sasl.mechanism", "delivery.timeout.ms": "message.timeout.ms",
}

// canonical gives all the spellings of a key one form.
func canonical(key string) string {
	key = strings.NewReplacer("_", ".", "-", ".").Replace(key)
	return cmp.Or(aliases[key], key)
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
//	security.protocol = SASL_SSL
//	sasl.mechanism = SCRAM-SHA-512
//	sasl.username = ark
//	sasl.password = secret
//	ssl.ca.location = ca.pem
//
// TLS and SASL are set under librdkafka's names, which docs/kafka.md lists. Keys in
// [DEFAULT] count for both sections. An unknown key in [kafka] is an error, and so is
// a file over 64 KiB. No error holds a password.
func ReadConfig(path string) (Options, error) {
	content, err := text.ReadFile(path, maxConfig)
	if err != nil {
		return Options{}, err
	}
	options, err := parseConfig(content)
	return options, files.Named(path, err)
}

func parseConfig(content []byte) (Options, error) {
	c, err := loadConfig(content)
	if err != nil {
		return Options{}, err
	}
	c.checkKeys()
	options := Options{Topic: c.required("output", "kafka_topic")}
	c.readSecurity(&options, strings.FieldsFunc(c.required("kafka", "bootstrap_servers"), func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	}))
	options.Partitions = int(c.number("num_partitions", math.MaxInt32))
	options.ReplicationFactor = int(c.number("replication_factor", math.MaxInt16))
	options.Retention = Forever
	if ms := c.number("retention_ms", math.MaxInt64); ms <= math.MaxInt64/int64(time.Millisecond) {
		options.Retention = time.Duration(ms) * time.Millisecond
	}
	options.IdleTimeout = math.MaxInt64 // what 0 means to librdkafka
	if c.value("kafka", "message.timeout.ms") != "0" {
		options.IdleTimeout = time.Duration(c.number("message.timeout.ms", math.MaxInt32)) * time.Millisecond
	}
	if id := c.value("kafka", "client.id"); id != "" {
		options.ClientOptions = []kgo.Opt{kgo.ClientID(id)}
	}
	if c.err != nil {
		return Options{}, c.err
	}
	_, err = options.withDefaults()
	return options, err
}

// A config keeps the first error of its look-ups.
type config struct {
	file *ini.File
	err  error
}

var (
	sectionLine = regexp.MustCompile(`^\[\s*([^\]]*?)\s*\]\s*([#;].*)?$`)
	loginLine   = regexp.MustCompile(`(?i)^(sasl[._-]username|sasl[._-]password|ssl[._-]key[._-]password)\s*[=:]\s*(.*)$`)
	quotedValue = regexp.MustCompile(`^"(.*)"$|^'(.*)'$`)
	// indentedKey matches "key = value" and "key: value", but neither host:port nor base64's padding.
	indentedKey = regexp.MustCompile(`^\s+[\w.-]+\s*(=\s*[^=\s]|:\s)`)
)

func loadConfig(content []byte) (*config, error) {
	lines := dedent(strings.Split(string(content), "\n"))
	for i, line := range lines {
		if indentedKey.MatchString(line) {
			return nil, fmt.Errorf("line %d is indented, which would make it part of the value above", i+1)
		}
		if match := sectionLine.FindStringSubmatch(line); match != nil {
			lines[i] = strings.Replace("["+strings.ToLower(match[1])+"]", "[default]", "[DEFAULT]", 1)
		}
		// The INI library would read #, ; and backticks in a password as syntax, so the password is
		// hex-encoded first.
		if match := loginLine.FindStringSubmatch(line); match != nil {
			value := strings.ReplaceAll(quotedValue.ReplaceAllString(match[2], "$1$2"), "%%", "%")
			lines[i] = match[1] + " = " + hex.EncodeToString([]byte(value))
		}
	}
	file, err := ini.LoadSources(ini.LoadOptions{InsensitiveKeys: true, AllowShadows: true, AllowPythonMultilineValues: true}, []byte(strings.Join(lines, "\n")))
	if err != nil {
		// The library's error quotes the line, which may hold a password, and does not number it.
		_, quoted, _ := strings.Cut(strings.TrimSpace(err.Error()), ": ")
		place := "a line"
		if i := slices.Index(lines, quoted); i >= 0 && quoted != "" {
			place = fmt.Sprint("line ", i+1)
		}
		return nil, fmt.Errorf("%s cannot be read; the file must hold [sections] and key = value lines", place)
	}
	return &config{file: file}, nil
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
		case sectionLine.MatchString(rest):
			lines[i], keyIndent = rest, math.MaxInt
		case indent <= keyIndent:
			lines[i], keyIndent = rest, indent
		}
	}
	return lines
}

// checkKeys refuses keys that would otherwise be silently ignored: an unknown key in [kafka],
// a misspelt key in [DEFAULT], and a key in [output] that belongs in [kafka].
func (c *config) checkKeys() {
	for _, section := range []string{"kafka", ini.DefaultSection, "output"} {
		for _, key := range c.file.Section(section).KeyStrings() {
			// Where a line lacks its "=", what follows the first word may be a password.
			word, _, _ := strings.Cut(strings.ReplaceAll(key, "\t", " "), " ")
			distance := func(known string) int { return levenshtein.ComputeDistance(canonical(key), canonical(known)) }
			nearest := slices.MinFunc(kafkaKeys, func(a, b string) int { return distance(a) - distance(b) })
			switch d := distance(nearest); {
			case d == 0 && section == "output":
				c.fail("[output] %s belongs in [kafka]", word)
			case d == 0, section == "output", section != "kafka" && d > 2:
			case word != key && slices.Contains(kafkaKeys, word):
				c.fail("[%s] %s has no = before its value", section, word)
			case d <= len(nearest)/3:
				c.fail("[%s] %s is not a known key; did you mean %s?", section, word, nearest)
			case canonical(key) == "kafka.topic":
				c.fail("[kafka] %s belongs in [output]", word)
			default:
				c.fail("[kafka] %s is not a known key; the known keys are %s", word, strings.Join(kafkaKeys, ", "))
			}
		}
	}
}

// value finds a key under any of its spellings, or returns "".
func (c *config) value(section, name string) string {
	for _, from := range []string{section, ini.DefaultSection} {
		keys := slices.DeleteFunc(c.file.Section(from).Keys(), func(key *ini.Key) bool { return canonical(key.Name()) != canonical(name) })
		if len(keys) == 0 {
			continue
		}
		if len(keys) > 1 || len(keys[0].ValueWithShadows()) > 1 {
			c.fail("[%s] %s is set twice", from, name)
		}
		value := strings.TrimSpace(keys[0].String())
		if strings.Contains(value, "\n") && name != "bootstrap_servers" && !strings.HasSuffix(name, ".pem") {
			c.fail("[%s] %s must be on one line; an indented line continues it", from, name)
		}
		if loginLine.MatchString(name + "=") {
			login, err := hex.DecodeString(value)
			if err != nil {
				c.fail("[%s] %s must be on one line, after its key", from, name)
			}
			return string(login)
		}
		return value
	}
	return ""
}

// choice returns the option that a key names in any letter case, or "" if it is not set.
func (c *config) choice(name string, options ...string) string {
	value := c.value("kafka", name)
	if i := slices.IndexFunc(options, func(option string) bool { return strings.EqualFold(option, value) }); i >= 0 {
		return options[i]
	}
	if value != "" {
		c.fail("[kafka] %s is %q; it must be one of %s", name, value, strings.Join(options, ", "))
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
