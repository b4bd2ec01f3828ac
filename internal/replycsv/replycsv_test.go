package replycsv

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
)

const (
	row = `1658096066,1,::ffff:10.0.3.2,192.0.2.1,24000,0,13,1,2001:db8::1,1,11,0,238,56,"[(38627,1,0,1),(7,0,1,2)]",3144,3`
	at  = "1658096066"
)

var header = strings.Join(caracalColumns, ",")

func parse(text string) (rows []fie.Reply, err error) {
	err = Read(strings.NewReader(text), func(r *Row) error {
		rows = append(rows, r.Reply)
		return nil
	})
	return rows, err
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	want := []fie.Reply{{
		Captured: time.Date(2022, 7, 17, 22, 14, 26, 0, time.UTC), Protocol: 1,
		Source: netip.MustParseAddr("::ffff:10.0.3.2"), Destination: netip.MustParseAddr("192.0.2.1"), SourcePort: 24000, TTL: 13, QuotedTTL: 1,
		ReplyAddr: netip.MustParseAddr("2001:db8::1"), ReplyProtocol: 1, ICMPType: 11, ReplyTTL: 238, ReplySize: 56, RTT: 314400 * time.Microsecond, Round: 3,
		MPLSLabels: []schema.MPLSLabel{{Label: 38627, Exp: 1, TTL: 1}, {Label: 7, BottomOfStack: 1, TTL: 2}},
	}}
	clean := header + "\n" + row + "\n"
	cells := strings.Split(clean, `"`)
	for _, text := range []string{
		clean,
		header + "\r" + row + "\r",
		"\uFEFFResults of July\r\n\r\n" + strings.ToUpper(header) + "\r\n,,,\r\n" + row + "\r\n" + header,
		strings.ReplaceAll(cells[0], ",", ";") + cells[1] + strings.ReplaceAll(cells[2], ",", ";"),
		"note," + header + ",\nhello, " + row + ",",
		strings.Replace(clean, at, "2022-07-17 22:14:26", 1),
		row, row + ",", "\n# caracal 0.6.1\n" + row + "\n", strings.Replace(row, at, at+"999999", 1), // no header; microseconds
		strings.NewReplacer("probe_dst_port,", "probe_dst_port,probe_flow_label,", "24000,0,", "24000,0,7,").Replace(clean),
		strings.Replace(clean, at, "2022-07-18T00:14:26+02:00", 1),
	} {
		rows, err := parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, rows, text)
		assert.True(t, Recognize([]byte(text)), text)
	}
}

func TestCaracalBeforeItWroteTimes(t *testing.T) {
	for rtt, want := range map[string]time.Duration{"123": 12300 * time.Microsecond, "12.3": 12300 * time.Microsecond, "12.0": 12 * time.Millisecond} {
		rows, err := parse(`17,10.0.3.2,192.0.2.1,24000,33434,13,1,4.0.0.1,1,11,0,238,56,"[38627,17]",` + rtt + ",1\n")
		require.NoError(t, err)
		assert.Equal(t, []fie.Reply{{
			Protocol: 17, Source: netip.MustParseAddr("10.0.3.2"), Destination: netip.MustParseAddr("192.0.2.1"), SourcePort: 24000, DestinationPort: 33434,
			TTL: 13, QuotedTTL: 1, ReplyAddr: netip.MustParseAddr("4.0.0.1"), ReplyProtocol: 1, ICMPType: 11, ReplyTTL: 238, ReplySize: 56,
			MPLSLabels: []schema.MPLSLabel{{Label: 38627}, {Label: 17}}, RTT: want, Round: 1,
		}}, rows)
	}
}

func TestCSVFaultsAreNamed(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(header+"\n"+row, old, replacement, 1) }
	for text, message := range map[string]string{
		"":                               "no line is a header",
		with("reply_ttl", "replyttl"):    "line 1: the header lacks reply_ttl",
		with("round", "rtt"):             "line 1: the header has rtt twice",
		with(",13,", ",256,"):            `line 2: probe_ttl is "256", which is not a plain whole number from 0 to 255`,
		with("24000", "24.000"):          "line 2: probe_src_port",
		with("192.0.2.1", ""):            "line 2: probe_dst_addr",
		with(at, "01/02/2022 10:00"):     "line 2: capture_timestamp",
		with(at, "#DIV/0!"):              "line 2: capture_timestamp",
		with(at, at+"000"):               "line 2: capture_timestamp",
		with("3144,3", "3144,"):          "line 2: round",
		with("probe_dst_addr", "target"): "no line is a header",
		"10.0.0.1,8.8.8.8,24000,33434,4,4,4.0.0.1,17,11,0,251,56,-1.0": "line 1: it starts with an address, as caracal's output did before version 0.4.20",
		with("(7,0,1,2)", "(7,0,1)"):                                   "line 2: reply_mpls_labels",
		with("3144,3", "3144"):                                         "line 2: it has 16 cells, but the table has 17",
		with("3144", "314,4"):                                          "line 2: it has 18 cells",
		with(`]"`, "]"):                                                "line 2: extraneous or missing",
		with(at, strings.Repeat("1", 1<<16)):                           "line 2: it is longer than 64 KiB",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, message)
	}
}

func FuzzCSV(f *testing.F) {
	f.Add(header + "\n" + row)
	f.Add(row)
	f.Add(`17,10.0.3.2,192.0.2.1,24000,33434,13,1,4.0.0.1,1,11,0,238,56,"[38627,17]",1.5,1`)
	f.Fuzz(func(t *testing.T, text string) {
		rows, _ := parse(text)
		for _, r := range rows {
			assert.True(t, r.Source.IsValid() && r.Destination.IsValid() && r.ReplyAddr.IsValid())
		}
	})
}
