package iristest

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/schema"
)

const (
	row = `1658096066,1,::ffff:10.0.3.2,192.0.2.1,24000,0,13,1,2001:db8::1,1,11,0,238,56,"[(38627,1,0,1),(7,0,1,2)]",3144,3`
	at  = "1658096066"
)

var header = strings.Join(schema.Results().Inserted(), ",")

func parse(text string) (rows []iris.Result, err error) {
	err = decodeCSV(context.Background(), "", strings.NewReader(text), func(r iris.Result, _ int) error {
		r.Captured = r.Captured.UTC()
		rows = append(rows, r)
		return nil
	})
	return rows, err
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	want := []iris.Result{{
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
		strings.Replace(clean, at, "2022-07-18T00:14:26+02:00", 1),
	} {
		rows, err := parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, rows, text)
	}
}

func TestCSVFaultsAreNamed(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(header+"\n"+row, old, replacement, 1) }
	for text, message := range map[string]string{
		"":                                   "no line is a header",
		with("reply_ttl", "replyttl"):        "line 1: the header lacks reply_ttl",
		with("round", "rtt"):                 "line 1: the header has rtt twice",
		with(",13,", ",256,"):                `line 2: probe_ttl is "256", which is no plain whole number from 0 to 255`,
		with("24000", "24.000"):              "line 2: probe_src_port",
		with("192.0.2.1", ""):                "line 2: probe_dst_addr",
		with(at, "01/02/2022 10:00"):         "line 2: capture_timestamp",
		with("(7,0,1,2)", "(7,0,1)"):         "line 2: reply_mpls_labels",
		with("3144,3", "3144"):               "line 2: it has 16 cells, but the header has 17",
		with("3144", "314,4"):                "line 2: it has 18 cells",
		with(`]"`, "]"):                      "line 2: extraneous or missing",
		with(at, strings.Repeat("1", 1<<16)): "line 2: it is longer than 64 KiB",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, message)
	}
}

func FuzzCSV(f *testing.F) {
	f.Add(header + "\n" + row)
	f.Fuzz(func(t *testing.T, text string) {
		rows, _ := parse(text)
		for _, r := range rows {
			assert.True(t, r.Source.IsValid() && r.Destination.IsValid() && r.ReplyAddr.IsValid())
		}
	})
}
