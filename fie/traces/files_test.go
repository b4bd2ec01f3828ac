package traces_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func repliesIn(t *testing.T, name string, content []byte) []traces.Reply {
	t.Helper()
	list := replies(t, write(t, name, content))
	require.NotEmpty(t, list)
	return list
}

func drain(ctx context.Context, source mpat.Source[traces.Reply]) (mpat.Stats, error) {
	return mpat.From(source).Run(ctx, mpat.SinkFunc[traces.Reply](func(context.Context, []traces.Reply) error { return nil }))
}

func countsOf(t *testing.T, paths ...string) map[string]int64 {
	t.Helper()
	stats, err := drain(t.Context(), traces.Files(paths, traces.Options{}))
	require.NoError(t, err)
	return stats.Counts
}

// oneRecord has a file of each format that holds one record.
var oneRecord = map[string]string{
	"atlas":  result("ICMP", "8.8.8.8", `{"from":"4.0.0.1","rtt":1}`),
	"stream": `["atlas_result",` + result("ICMP", "8.8.8.8", `{"from":"4.0.0.1","rtt":1}`) + "]",
	"trace": `{"type":"trace","method":"udp-paris","src":"7.0.0.1","dst":"8.8.8.8","start":{"sec":1},"hops":[{"addr":"4.0.0.1","probe_ttl":1,"rtt":1,` +
		`"icmp_type":11,"icmpext":[{"mpls_labels":[{"mpls_label":16,"mpls_s":1}]}]}]}`,
	"tracelb": `{"Metadata":{},"CycleStart":{"hostname":"a"},"Trace":{"type":"tracelb","method":"icmp-echo","dst":"8.8.8.8","nodes":[{"links":[[{"addr":"*"}],` +
		`[{"addr":"4.0.0.1","probes":[{"ttl":3,"flowid":1,"replies":[{"rtt":1,"icmp_type":11}]},{"ttl":3,"flowid":2,"replies":null}]}]]}]}}`,
	"iris":  strings.TrimSpace(irisFlow),
	"warts": string(multipathWarts(warts.VaryTCPSourcePort, branch{7, 2, 200})),
	"csv":   csvHeader + strings.TrimSpace(csvRow),
}

func TestACutFileIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cut")
	for format, whole := range oneRecord {
		assert.Len(t, repliesIn(t, "a", []byte(whole)), 1, format)
		before, record := whole, whole // a whole record comes first, so finding no trace is not the error
		if format == "csv" {
			before, record = csvHeader+csvRow, strings.TrimSpace(csvRow)
		}
		for size := 1; size < len(record); size++ {
			require.NoError(t, os.WriteFile(path, []byte(before+record[:size]), 0o600))
			_, err := drain(t.Context(), traces.Files([]string{path}, traces.Options{}))
			require.ErrorContains(t, err, path, "%s, cut after %d bytes", format, size)
		}
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	with := func(format, old, replacement string) string {
		return oneRecord[format] + "\n" + strings.Replace(oneRecord[format], old, replacement, 1)
	}
	for text, want := range map[string]string{
		"<html>": `its format is unknown: it starts with "<html>". The known formats are ` +
			`RIPE Atlas results; caracal's and Iris's CSV; Iris's JSON Lines export; scamper's JSON, also as M-Lab writes it; warts`,
		`{"error":{"status":404}}`:                 "its format is unknown",
		with("trace", `"rtt":1,`, ""):              `line 2, record 2: key "hops": a reply has no "rtt"`,
		with("trace", `"probe_ttl":1,`, ""):        "line 2, record 2: a reply lacks its address or its probe's TTL",
		with("trace", ":16", ":1048576"):           `key "hops.icmpext.mpls_labels": label 1048576`,
		with("trace", `"type":"trace",`, ""):       `line 2, record 2: it has no "type"`,
		with("tracelb", `"flowid":1,`, ""):         `key "nodes.links.probes": a probe has no "flowid"`,
		with("tracelb", `"ttl":3`, `"ttl":300`):    `key "nodes.links.probes.ttl": 300 is not`,
		with("iris", ",31]", "]"):                  `line 2, flow 2: key "replies": a list has 9 values instead of 10`,
		with("iris", "1970-01-01T00:00:00Z", "yr"): `"yr" is not a time`,
		with("atlas", `"rtt":1`, `"rtt":"x"`):      `line 2, result 2: key "result.result.rtt"`,
	} {
		path := write(t, "bad", []byte(text))
		_, err := drain(t.Context(), traces.Files([]string{path}, traces.Options{}))
		require.ErrorContains(t, err, path+": ")
		assert.ErrorContains(t, err, want)
	}
}

func TestTextFromWindows(t *testing.T) {
	for format, text := range oneRecord {
		if format != "warts" {
			utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			require.NoError(t, err)
			assert.Equal(t, repliesIn(t, "a", []byte(text)), repliesIn(t, "b", []byte(utf16)), format)
		}
	}
}

func TestManyBatchesKeepTheirOrder(t *testing.T) {
	var text strings.Builder
	var list []warts.Trace
	for i := range 5000 {
		text.WriteString(strings.Replace(oneRecord["atlas"], `"paris_id":3`, fmt.Sprint(`"paris_id":`, i), 1))
		list = append(list, warts.Trace{Method: warts.UDP, SourcePort: uint16(5000 + i), Destination: addr("8.8.8.8"), Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1")}}})
	}
	all := replies(t, write(t, "a", []byte(text.String())), write(t, "b", encode(t, list...)))
	require.Len(t, all, 10_000)
	for i, r := range all {
		require.Equal(t, [2]int{i, i}, [2]int{int(r.TraceID), int(r.SourcePort)})
	}
}

func TestFromAtlasAgreesWithFiles(t *testing.T) {
	path := write(t, "a", []byte(strings.Join([]string{
		`{"fw":1,"result":"traceroute to 9.9.9.9","timestamp":1}`, `["atlas_subscribed",{}]`, oneRecord["stream"], result("UDP", "8.8.8.8"),
		result("UDP", "8.8.8.8", `{"from":"4.0.0.1","late":1},{"from":"4.0.0.2","rtt":1,"err":11.0}`),
		`{"timestamp":1,"prb_id":"ams-nl","ark_metadata":{"cycle_id":7146,"fake_ip":"145.0.0.1"},"from":"145.0.0.1","src_addr":"10.0.0.1",` +
			`"dst_addr":"8.8.8.8","result":[{"hop":1,"result":[{"from":"4.0.0.1","rtt":1}]}]}`,
	}, "\n")))
	source := traces.FromAtlas(atlas.Files(path), traces.Options{})
	list, err := mpat.Collect(t.Context(), source)
	require.NoError(t, err)
	assert.Equal(t, replies(t, path), list)
	assert.Equal(t, []string{"atlas 1 atlas-7", "ark 7146 ams-nl"}, identities(list))
	assert.Equal(t, "11 7.0.0.1 invalid IP", fmt.Sprint(list[1].ICMPCode, list[1].AgentAddr, list[2].AgentAddr), "a fake address is not the agent's")

	stats, err := drain(t.Context(), source)
	require.NoError(t, err)
	assert.Equal(t, countsOf(t, path), stats.Counts)
	assert.Len(t, stats.Counts, 5)
}

func TestAFolderFromArk(t *testing.T) {
	testenv.Slow(t)
	// Only the names of these files say which monitor made them.
	content := gzipped(t, encode(t, warts.Trace{Source: addr("7.0.0.1"), Destination: addr("8.8.8.8"), Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1")}}}))
	folder := t.TempDir()
	place := func(name string, content []byte) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	for name, content := range map[string][]byte{
		"1/aaa-nl.team-probing.c000001.20231114.warts.gz": content, "1/bbb-us.team-probing.c000001.20231114.warts.gz": content, "0-copy.gz": content,
		"1/.ccc-de.team-probing.c000001.20231114.warts.gz.X.tmp": content[:20], "1/ddd-de.team-probing.c000001.20231114.warts.gz.part": content[:20],
		"routeviews-rv2-20231114-1200.pfx2as.gz": gzipped(t, []byte("4.0.0.0\t9\t3356\n")), "fake_ips.csv": []byte("name,asn,ip\n"), "empty.json": []byte("[]"),
	} {
		place(name, content)
	}
	var notes []string
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes = append(notes, filepath.Base(p.Note)) }})
	db := storetest.Open(t)
	traces.ResumeAfterEachFile(t)
	stats, err := traces.Load(ctx, db, []string{folder}, store.Destination{Table: "traces"}, traces.Options{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{
		"traces": 2, "files skipped as copies": 1, "files skipped as hidden or unfinished": 2, "files of other kinds skipped": 2, "files with no traceroutes": 1,
	}, stats.Counts)
	assert.Subset(t, notes, []string{"fake_ips.csv is skipped, as it is in none of the known formats", "empty.json holds no traceroutes"})
	assert.Equal(t, []string{"ark 1 aaa-nl", "ark 1 bbb-us"}, storetest.Rows(t, db, "SELECT platform, measurement_id, agent_name FROM traces ORDER BY trace_id"))

	place("eee-fr.team-probing.c000001.20231114.warts.gz", []byte("<html>401 Unauthorized"))
	_, err = drain(t.Context(), traces.Files([]string{folder}, traces.Options{}))
	assert.ErrorContains(t, err, "eee-fr.team-probing.c000001.20231114.warts.gz: its format is unknown")
}

func TestCopiesAndOtherFormsAreStoredOnce(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	load := func(contents ...[]byte) mpat.Stats {
		var paths []string
		for _, content := range contents {
			paths = append(paths, write(t, "input", content))
		}
		stats, err := traces.Load(t.Context(), db, paths, store.Destination{Table: "traces", Policy: store.Append}, traces.Options{})
		require.NoError(t, err)
		return stats
	}
	multipath, rows := multipathWarts(warts.VaryICMPChecksum, branch{2, 2, 1}, branch{1, 3, 200}), csvRow+strings.Replace(csvRow, ",13,", ",14,", 1)
	later := strings.Replace(oneRecord["atlas"], "1700000000", "1700000900", 1)
	stats := load(multipath, gzipped(t, multipath), []byte(csvHeader+rows), []byte(oneRecord["atlas"]))
	assert.Equal(t, [2]int64{5, 1}, [2]int64{stats.Written, stats.Counts[store.SkippedTraces]})
	stats = load(asJSON(t, multipath), []byte(strings.Replace(csvRow, ",13,", ",14,", 1)+csvRow), []byte(oneRecord["stream"]+later))
	assert.Equal(t, [2]int64{1, 3}, [2]int64{stats.Written, stats.Counts[store.SkippedTraces]})
	assert.Equal(t, []string{"6 4"}, storetest.Rows(t, db, "SELECT count(), uniqExact(trace_id) FROM traces"))
}

func TestAFailedLoadResumesAfterItsUnchangedFiles(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	traces.ResumeAfterEachFile(t)
	var paths []string
	for _, text := range []string{oneRecord["atlas"], oneRecord["trace"], oneRecord["iris"], oneRecord["tracelb"][:99]} {
		paths = append(paths, write(t, "input", []byte(text)))
	}
	_, err := traces.Load(t.Context(), db, paths, store.Destination{Table: "traces"}, traces.Options{})
	require.ErrorContains(t, err, paths[3])

	require.NoError(t, os.WriteFile(paths[1], []byte(strings.Replace(oneRecord["trace"], "4.0.0.1", "4.0.0.22", 1)), 0o600))
	require.NoError(t, os.WriteFile(paths[3], []byte(oneRecord["tracelb"]), 0o600))
	stats, err := traces.Load(t.Context(), db, paths, store.Destination{Table: "traces"}, traces.Options{})
	require.NoError(t, err)
	assert.Equal(t, [2]int64{3, 4}, [2]int64{stats.Read, stats.Written})
	assert.Equal(t, []string{"atlas ::ffff:4.0.0.1", "scamper ::ffff:4.0.0.22", "iris 2a00::5", "mlab ::ffff:4.0.0.1"},
		storetest.Rows(t, db, "SELECT platform, reply_src_addr FROM traces ORDER BY trace_id"))
}

func TestAURLIsStreamedAndRetried(t *testing.T) {
	testenv.Slow(t)
	content := gzipped(t, encode(t, warts.Trace{Destination: addr("8.8.8.8"), Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1")}}}))
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		if requests.Add(1) == 1 {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write(content[:30])
			return
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	defer server.Close()
	db := storetest.Open(t)
	url := server.URL + "/2023/ams-nl.20231114.1700000000.warts.gz?key=secret"
	_, err := traces.Load(t.Context(), db, []string{url}, store.Destination{Table: "traces"}, traces.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"ark 20231114 ams-nl"}, storetest.Rows(t, db, "SELECT platform, measurement_id, agent_name FROM traces"))
	assert.EqualValues(t, 2, requests.Load())
	history, err := db.History(t.Context(), "traces")
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(history), "secret")
}

// FuzzFiles tries every reader, since a file's content chooses one.
func FuzzFiles(f *testing.F) {
	for _, text := range oneRecord {
		f.Add([]byte(text))
	}
	path := filepath.Join(f.TempDir(), "input")
	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		list, _ := mpat.Collect(t.Context(), traces.Files([]string{path}, traces.Options{}))
		for i, r := range list {
			require.True(t, r.Destination.IsValid() && r.ReplyAddr.IsValid())
			require.False(t, r.Source.Is4In6() || r.Destination.Is4In6() || r.ReplyAddr.Is4In6())
			require.True(t, i == 0 || list[i-1].TraceID <= r.TraceID)
		}
	})
}
