package retina

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/retina/retinatest"
)

const sample = `{"agent":{"agent_id":"retina-us-west4"},"probing_directive_id":18446744073709551615,"ip_version":4,"protocol":17,` +
	`"destination_address":"203.0.113.9","near_info":{"probe_ttl":7,"reply_address":"198.51.100.1",` +
	`"sent_timestamp":"2026-06-11T09:30:04.9769Z","received_timestamp":"2026-06-11T09:30:05Z"},"far_info":{"probe_ttl":8,` +
	`"reply_address":"198.51.100.77","sent_timestamp":"2026-06-11T09:30:03.4Z","received_timestamp":"2026-06-11T09:30:05Z"},` +
	`"production_timestamp":"2026-06-11T09:30:05.412337901Z","sequence_number":3}`

func edited(t *testing.T, old, replacement string) []byte {
	require.Contains(t, sample, old)
	return []byte(strings.Replace(sample, old, replacement, 1))
}

func TestDecode(t *testing.T) {
	addr, received := netip.MustParseAddr, time.Date(2026, 6, 11, 9, 30, 5, 0, time.UTC)
	for name, c := range map[string]struct {
		old, replacement string
		change           func(*fie.FIE)
	}{
		"as it is":       {"", "", func(*fie.FIE) {}},
		"spaces":         {`"protocol":17,`, ` "protocol" : 17 , `, func(*fie.FIE) {}},
		"a new key":      {`"protocol":17,`, `"protocol":17,"flow":{"ports":[1,2]},`, func(*fie.FIE) {}},
		"a zone":         {"09:30:04.9769Z", "11:30:04.9769+02:00", func(*fie.FIE) {}},
		"mapped":         {`"203.0.113.9"`, `"::ffff:203.0.113.9"`, func(*fie.FIE) {}},
		"an escape":      {"us-west4", `z\u00fcrich`, func(f *fie.FIE) { f.AgentName = "retina-zürich" }},
		"no reply":       {"198.51.100.77", "", func(f *fie.FIE) { f.Far = fie.Hop{} }},
		"unset produced": {"2026-06-11T09:30:05.412337901Z", "0001-01-01T00:00:00Z", func(f *fie.FIE) { f.Produced = time.Time{} }},
		"unset sent":     {"2026-06-11T09:30:04.9769Z", "0001-01-01T00:00:00Z", func(f *fie.FIE) { f.Near.RTT = 0 }},
		"a source": {`"protocol":17,`, `"protocol":17,"source_address":"10.0.9.2",`, func(f *fie.FIE) {
			f.Source, f.AgentID = addr("10.0.9.2"), addr("10.0.9.2")
		}},
		"an address as the name": {`retina-us-west4"},`, `192.0.2.1"},"source_address":"10.0.9.2",`, func(f *fie.FIE) {
			f.AgentName, f.AgentID, f.Source = "192.0.2.1", addr("192.0.2.1"), addr("10.0.9.2")
		}},
	} {
		want := fie.FIE{
			SequenceNumber: 3, AgentName: "retina-us-west4", DirectiveID: 1<<64 - 1, Protocol: 17, Destination: addr("203.0.113.9"),
			Near:     fie.Hop{TTL: 7, Addr: addr("198.51.100.1"), Sent: received, Received: received, RTT: 23100 * time.Microsecond},
			Far:      fie.Hop{TTL: 8, Addr: addr("198.51.100.77"), Sent: received.Add(-2 * time.Second), Received: received, RTT: 1600 * time.Millisecond},
			Produced: received.Add(412337901),
		}
		c.change(&want)
		var got fie.FIE
		require.NoError(t, new(decoder).decode(edited(t, c.old, c.replacement), &got), name)
		assert.Equal(t, want, got, name)
	}
}

func TestDecodeRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{"18446744073709551615", "18446744073709551616", "uint64"},
		{`"probe_ttl":7`, `"probe_ttl":256`, "uint8"},
		{"203.0.113.9", "203.0.113.256", "IPv4 field"},
		{`"destination_address":"203.0.113.9",`, "", "no destination_address"},
		{`,"sequence_number":3`, "", "sequence_number"},
		{`"sequence_number":3`, `"sequence_number":18446744073709551614`, "sequence_number"},
		{"2026-06-11T09:30:05.4", "2200-06-11T09:30:05.4", "outside the years"},
		{"2026-06-11T09:30:04.9", "1960-06-11T09:30:04.9", "outside the years"},
		{"2026-06-11T09:30:05.4", "2026-02-30T09:30:05.4", "out of range"},
		{"us-west4", strings.Repeat("x", maxAgentName), "over the limit"},
	} {
		assert.ErrorContains(t, new(decoder).decode(edited(t, c[0], c[1]), new(fie.FIE)), c[2])
	}
	for length := range len(sample) {
		assert.Error(t, new(decoder).decode([]byte(sample[:length]), new(fie.FIE)))
	}
}

func TestScannerTakesTheServersLines(t *testing.T) {
	var d decoder
	for _, want := range retinatest.Generate(1, 2000) {
		line := []byte(retinatest.Line(want))
		_, scanned := d.scanner.scan(line, new(message))
		require.True(t, scanned, "%s", line)
		var got fie.FIE
		require.NoError(t, d.decode(line, &got))
		require.Equal(t, want, got)
	}
	line, f := []byte(sample), new(fie.FIE)
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = d.decode(line, f) }))
}

// FuzzScanner checks that the scanner reads a line as encoding/json does, or not at all.
func FuzzScanner(f *testing.F) {
	f.Add([]byte(sample))
	for _, generated := range retinatest.Generate(2, 30) {
		f.Add([]byte(retinatest.Line(generated)))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var fast message
		if name, scanned := new(scanner).scan(line, &fast); scanned {
			fast.Agent.Name = string(name)
			slow, err := unmarshal(line)
			require.NoError(t, err)
			require.Equal(t, slow, fast)
		}
		_ = new(decoder).decode(line, new(fie.FIE)) // must not panic
	})
}

func BenchmarkDecode(b *testing.B) {
	var lines [][]byte
	for _, f := range retinatest.Generate(1, 10_000) {
		lines = append(lines, []byte(retinatest.Line(f)))
	}
	var (
		d decoder
		f fie.FIE
	)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := d.decode(lines[i%len(lines)], &f); err != nil {
			b.Fatal(err)
		}
	}
}
