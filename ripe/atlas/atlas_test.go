package atlas_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// everyKey is a result with every key, including those that the sample files lack.
const everyKey = `{"fw":5080,"mver":"2.6.2","type":"traceroute","msm_id":5,"msm_name":"a \"{name\\","group_id":4,"prb_id":"tst-zz",` +
	`"ark_metadata":{"mode":"prefix_probing","hostname":"tst-zz","date":"20250923","asn":"1_2","fake_ip":"0"},` +
	`"timestamp":1700000000,"endtime":1700000009,"stored_timestamp":1700000099,"af":6,"from":"2a00::1","src_addr":"fd00::1",` +
	`"dst_addr":"2a00::9","dst_name":"é.example","proto":"TCP","size":48,"paris_id":3,"lts":-1,"ttr":0.123456,"result":[` +
	`{"error":"no route"},{"hop":1,"error":"sendto failed"},{"hop":2,"result":[]},` +
	`{"hop":3,"result":[{"x":"*"},{"error":"bind failed"},{"from":"2a00::2","late":2,"ttl":60,"size":96}]},` +
	`{"hop":255,"result":[{"from":"2a00::3","rtt":12.0,"err":6,"mtu":1280,"dup":true,"ittl":0,"itos":8,"edst":"2a00::8"},` +
	`{"from":"2a00::9","rtt":0.001,"err":"h","flags":"SA","hdropts":[{"mss":1440}],"dstoptsize":8,"hbhoptsize":16,` +
	`"icmpext":{"version":2,"rfc4884":1,"obj":[{"class":2,"type":8},{"class":1,"type":1,"mpls":[` +
	`{"exp":5,"label":1048575,"s":0,"ttl":1},{"exp":0,"label":16,"s":1,"ttl":255}]}]}}]}]}`

func read(t *testing.T, content string) (results []atlas.Result, stats mpat.Stats, err error) {
	path := filepath.Join(t.TempDir(), "results.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	stats, err = mpat.From(atlas.Files(path)).Run(t.Context(), mpat.SinkFunc[atlas.Result](func(_ context.Context, batch []atlas.Result) error {
		results = append(results, batch...)
		return nil
	}))
	if err != nil {
		assert.ErrorContains(t, err, path)
	}
	return results, stats, err
}

func TestSamplesKeepEveryValue(t *testing.T) {
	for name, count := range map[string]int{"msm-29792007.jsonl": 14, "firmware-4460-4720.jsonl": 13} {
		path := testenv.Shared(t, "data/atlas/"+name)
		results, err := mpat.Collect(t.Context(), atlas.Files(path))
		require.NoError(t, err)
		require.Len(t, results, count)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for i, line := range slices.Collect(bytes.Lines(content)) {
			var want, got map[string]any
			require.NoError(t, json.Unmarshal(line, &want))
			require.NoError(t, json.Unmarshal(results[i].AppendJSON(nil), &got))
			if want["paris_id"] == 0.0 {
				delete(want, "paris_id")
			}
			assert.Equal(t, want, got, "%s line %d", name, i+1)
		}
	}
}

func TestEveryKey(t *testing.T) {
	var r atlas.Result
	require.NoError(t, json.Unmarshal([]byte(everyKey), &r))
	written, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, everyKey, string(written))

	assert.Equal(t, time.Date(2023, 11, 14, 22, 13, 20, 0, time.UTC), r.Start)
	assert.Equal(t, atlas.Reply{}, r.Hops[3].Replies[0])
	assert.Equal(t, atlas.Reply{From: netip.MustParseAddr("2a00::2"), Late: 2, Untimed: true, TTL: 60, Size: 96}, r.Hops[3].Replies[2])
	last := r.Hops[4].Replies
	assert.Equal(t, atlas.Unreachable("6"), last[0].Err)
	assert.Equal(t, 12*time.Millisecond, last[0].RTT)
	assert.Empty(t, last[0].MPLS())
	assert.Equal(t, []atlas.MPLSLabel{{Label: 1048575, Exp: 5, TTL: 1}, {Label: 16, BottomOfStack: true, TTL: 255}}, last[1].MPLS())

	assert.Zero(t, testing.AllocsPerRun(10, func() { written = (atlas.Result{ProbeName: "a", Hops: r.Hops[:4]}).AppendJSON(written[:0]) }))
}

func TestRoundTripTimesAreTheShortestFloat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		microseconds := rapid.Int64Range(-1<<32, 1<<32).Draw(t, "microseconds")
		want := strconv.FormatFloat(float64(microseconds)/1000, 'f', -1, 64)
		if !strings.Contains(want, ".") {
			want += ".0"
		}
		r := atlas.Result{Hops: []atlas.Hop{{Replies: []atlas.Reply{{From: netip.IPv6Loopback(), RTT: time.Duration(microseconds) * time.Microsecond}}}}}
		written := r.AppendJSON(nil)
		require.Contains(t, string(written), `"rtt":`+want+"}")
		var again atlas.Result
		require.NoError(t, again.UnmarshalJSON(written))
		require.Equal(t, r, again)
	})
}

func TestLayoutsGiveTheSameResults(t *testing.T) {
	var one atlas.Result
	require.NoError(t, one.UnmarshalJSON([]byte(everyKey)))
	lines, array := everyKey+"\n"+everyKey+"\n", "["+everyKey+","+everyKey+"]"
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, []byte(array), "", "\t"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"lines": lines, "array": array, "indented": indented.String(), "UTF-16": utf16, "byte order mark": "\uFEFF" + array,
		"blank lines and CRLF": "\r\n" + everyKey + "\r\n\r\n" + everyKey, "joined arrays": "[" + everyKey + "][][" + everyKey + "]",
		"rewritten": strings.NewReplacer(`"af":6`, `"af":"6"`, `"size":48`, `"size":48.0,"new":[{}]`, `"x":"*"`, `"x":"*","rtt":null`, "TCP", "tcp").Replace(lines),
	} {
		results, _, err := read(t, content)
		require.NoError(t, err, name)
		assert.Equal(t, []atlas.Result{one, one}, results, name)
	}
}

func TestOtherMeasurementsAreCounted(t *testing.T) {
	results, stats, err := read(t, `{"timestamp":1,"result":[{"rtt":1.5}],"type":"ping"}{"result":{"abuf":"x"},"type":"dns"}`+everyKey)
	require.NoError(t, err)
	assert.Len(t, results, 1)
	assert.Equal(t, map[string]int64{"skipped ping results": 1, "skipped dns results": 1}, stats.Counts)
}

func TestAnEmptyFileIsCounted(t *testing.T) {
	_, stats, err := read(t, "")
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"files without results": 1}, stats.Counts)
}

func TestValuesAreNotInvented(t *testing.T) {
	var r atlas.Result
	require.NoError(t, r.UnmarshalJSON([]byte(`{"prb_id":"82","timestamp":1,"result":[{"hop":1,"result":[
		{"rtt":0,"from":"1.1.1.1"},{"from":"1.1.1.1","rtt":null}]}]}`)))
	assert.Equal(t, 82, r.ProbeID)
	assert.Contains(t, string(r.AppendJSON(nil)), `[{"from":"1.1.1.1","rtt":0.0},{"from":"1.1.1.1"}]`)
}

func TestWhatHoldsNoHopsIsCounted(t *testing.T) {
	const good = `{"fw":5080,"timestamp":1,"prb_id":7}`
	lines := []string{
		`{"result":"traceroute to 9.9.9.9 NEWLINE 1 4.69.0.1 1.5 ms","fw":1,"timestamp":1}`, `["atlas_subscribed",{"msm":1}]`,
		`["atlas_error","slow down ]"]`, `["atlas_result",` + good + `]`, "[\n  \"atlas_result\",\n  {\"type\":\"ping\"}\n]", good,
	}
	for _, text := range []string{strings.Join(lines, "\n"), "[" + strings.Join(lines, ",") + "]"} {
		results, stats, err := read(t, text)
		require.NoError(t, err)
		want := atlas.Result{Firmware: 5080, Start: time.Unix(1, 0).UTC(), ProbeID: 7}
		assert.Equal(t, []atlas.Result{want, want}, results)
		assert.Equal(t, map[string]int64{
			"skipped results in Atlas's first format": 1, "skipped notices of the streaming API": 2, "skipped ping results": 1,
		}, stats.Counts)
	}
}

func TestCodesAndAddressesHaveOneSpelling(t *testing.T) {
	decode := func(text string) (r atlas.Result) {
		require.NoError(t, json.Unmarshal([]byte(text), &r))
		return r
	}
	const template = `{"timestamp":1,"af":%d,"from":"%[2]s8.8.4.4","src_addr":"%[2]s10.0.0.2","dst_addr":%q,` +
		`"result":[{"hop":1,"result":[{"from":"%[2]s4.69.0.1","edst":"%[2]s9.9.9.8","rtt":1,"err":%[4]s}]}]}`
	plain := decode(fmt.Sprintf(template, 4, "", "9.9.9.9", "11"))
	assert.Equal(t, atlas.Unreachable("11"), plain.Hops[0].Replies[0].Err)
	for _, code := range []string{"11.0", `"11.0"`, "1.1e1"} {
		assert.Equal(t, plain, decode(fmt.Sprintf(template, 6, "::ffff:", "::ffff:9.9.9.9", code)))
	}
	overIPv6 := decode(fmt.Sprintf(template, 6, "::ffff:", "2a00::1", "11"))
	assert.Equal(t, "::ffff:4.69.0.1", overIPv6.Hops[0].Replies[0].From.String())
}

func TestErrorsNameThePlace(t *testing.T) {
	reply := func(keys string) string { return `{"timestamp":1,"result":[{"hop":1,"result":[{` + keys + `}]}]}` }
	for want, bad := range map[string]string{
		`key "result.result.from": "1.2.3" is not an IP address`: reply(`"from":"1.2.3"`),
		`key "result.result.rtt": "fast" is not a number`:        reply(`"rtt":"fast"`),
		`key "result.result.rtt": 1e+30 is not a duration`:       reply(`"rtt":1e30`),
		`key "result.result.ttl": 1.5 is not a whole number`:     reply(`"ttl":1.5`),
		`key "result.result.icmpext.obj.mpls.ttl": 256 is not`:   reply(`"icmpext":{"obj":[{"mpls":[{"ttl":256}]}]}`),
		`key "result.result": over the limit of 65536 entries`:   reply(strings.Repeat("},{", 1<<16)),
		`key "result": found string instead of a list`:           `{"fw":5020,"result":"1 10.0.0.1 0.5"}`,
		`key "timestamp": 1700000000000 is not a time`:           `{"timestamp":1700000000000}`,
		`key "result.result.rtt": found no JSON value; NaN`:      reply(`"rtt":NaN`),
		`key "proto": "SCTP" is not`:                             `{"timestamp":1,"proto":"SCTP"}`,
		`key "deep"`:                                             `{"deep":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}",
		`not an Atlas result`:                                    `{"error":{"status":404}}`,
		`not a message of Atlas's streaming API`:                 `["result",{"timestamp":1}]`,
		`found '<' where`:                                        `<html>`,
		`the result is never closed`:                             `{"fw":1,"result":[` + "\n" + everyKey,
		`the result is not closed within the`:                    `{"dst_name":"` + strings.Repeat("x", 16<<20) + `"}`,
	} {
		_, _, err := read(t, everyKey+"\n\n"+bad)
		assert.ErrorContains(t, err, "line 3, result 2: "+want)
	}
}

func TestCutAtEveryOffset(t *testing.T) {
	whole := `[{"timestamp":1,"dst_name":"\"}","result":[{"hop":1}]}, {"timestamp":2}]`
	for size := 1; size < len(whole); size++ {
		_, _, err := read(t, whole[:size])
		require.ErrorContains(t, err, "never closed", "cut at %d", size)
	}
}

func TestFileSink(t *testing.T) {
	want := make([]atlas.Result, 2000)
	for i := range want {
		require.NoError(t, want[i].UnmarshalJSON([]byte(everyKey)))
		want[i].MeasurementID = i
	}
	broken := errors.New("broken")
	for name, start := range map[string]string{"out.json": "{", "out.json.gz": "\x1f\x8b"} {
		folder := t.TempDir()
		path := filepath.Join(folder, name)
		_, err := mpat.From(mpat.Items(want...)).Run(t.Context(), atlas.NewFile(path))
		require.NoError(t, err)
		_, err = mpat.From(mpat.SourceFunc[atlas.Result](func(_ context.Context, emit func([]atlas.Result) error) error {
			return errors.Join(emit(want[:1]), broken)
		})).Run(t.Context(), atlas.NewFile(path))
		require.ErrorIs(t, err, broken)

		got, err := mpat.Collect(t.Context(), atlas.Files(path))
		require.NoError(t, err)
		assert.True(t, assert.ObjectsAreEqual(want, got), "an abort leaves the old file")
		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, bytes.HasPrefix(stored, []byte(start)))
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	}
	_, err := atlas.NewFile(filepath.Join(t.TempDir(), "out.json.bz2")).Open(t.Context())
	require.ErrorContains(t, err, "the only supported compression is .gz")
}

// Any input that decodes must encode as valid JSON, and that JSON must decode and encode to
// the same text.
func FuzzResult(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte(`{"timestamp":"1","result":[{"result":[{"from":"1.1.1.1","rtt":1e-2}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second atlas.Result
		if first.UnmarshalJSON(data) != nil {
			return
		}
		written := first.AppendJSON(nil)
		require.True(t, json.Valid(written), "%s", written)
		require.NoError(t, second.UnmarshalJSON(written))
		require.Equal(t, string(written), string(second.AppendJSON(nil)))
	})
}
