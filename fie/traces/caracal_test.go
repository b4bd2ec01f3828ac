package traces_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/storetest"
)

const (
	csvHeader = "capture_timestamp,probe_protocol,probe_src_addr,probe_dst_addr,probe_src_port,probe_dst_port,probe_ttl,quoted_ttl," +
		"reply_src_addr,reply_protocol,reply_icmp_type,reply_icmp_code,reply_ttl,reply_size,reply_mpls_labels,rtt,round\n"
	csvRow   = `1658096066,1,::ffff:10.0.3.2,::ffff:9.9.9.9,24000,0,13,1,::ffff:4.0.0.1,1,11,0,238,56,"[(16,0,1,1)]",3144,1` + "\n"
	irisFlow = `{"measurement_uuid":"m-1","agent_uuid":"a-1","probe_protocol":58,"probe_src_addr":"2a00::1","probe_dst_addr":"2a00::9","probe_src_port":24000,` +
		`"probe_dst_port":0,"replies":[["1970-01-01T00:00:00Z",5,1,3,0,250,96,[[16,0,1,1]],"2a00::5",31]]}` + "\n"
)

func shuffled(content []byte) []byte {
	lines := slices.Collect(bytes.Lines(content))
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(lines)-1, func(i, j int) { lines[i+1], lines[j+1] = lines[j+1], lines[i+1] })
	return slices.Concat(lines...)
}

// asCSV gives each trace as the lines that Iris writes for it.
func asCSV(list []traces.Reply) []string {
	byTrace := make([]string, list[len(list)-1].TraceID+1)
	for _, r := range list {
		var labels []string
		for _, l := range r.MPLSLabels {
			labels = append(labels, fmt.Sprintf("(%d,%d,%d,%d)", l.Label, l.Exp, l.BottomOfStack, l.TTL))
		}
		byTrace[r.TraceID] += fmt.Sprintf("%d,%d,::ffff:%v,::ffff:%v,%d,%d,%d,%d,::ffff:%v,%d,%d,%d,%d,%d,[%s],%d,%d\n",
			r.Captured.Unix(), r.Protocol, r.Source, r.Destination, r.SourcePort, r.DestinationPort, r.TTL, r.QuotedTTL, r.ReplyAddr,
			r.ReplyProtocol, r.ICMPType, r.ICMPCode, r.ReplyTTL, r.ReplySize, strings.Join(labels, ","), r.RTT.Microseconds()/100, r.Round)
	}
	slices.Sort(byTrace)
	return byTrace
}

func TestIrisSamplesGiveTheirRowsInAnyOrder(t *testing.T) {
	content := sample(t, "iris/results-20220717.csv")
	rows, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	require.NoError(t, err)
	var want []string
	for _, cells := range rows[1:] {
		want = append(want, strings.Join(cells, ",")+"\n")
	}
	list := repliesIn(t, "a", content)
	flows := asCSV(list)
	assert.Len(t, flows, 700)
	assert.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(strings.Lines(strings.Join(flows, ""))))
	assert.Equal(t, []string{"caracal 20220717 "}, identities(list))
	assert.Equal(t, flows, asCSV(repliesIn(t, "b", sample(t, "iris-export/flows-20220717.jsonl"))))
	assert.Equal(t, list, repliesIn(t, "c", shuffled(content)))

	temporary := t.TempDir()
	path := write(t, "d", shuffled(content))
	t.Setenv("TMPDIR", temporary)
	traces.SortOnDisk(t, 7<<10) // some buckets are spilled a second time
	assert.Equal(t, list, replies(t, path))
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)

	t.Setenv("TMPDIR", temporary+"/absent")
	_, err = mpat.Collect(t.Context(), traces.Files([]string{path}, traces.Options{}))
	assert.ErrorContains(t, err, path+": sorting its rows in the temporary folder")
}

func TestIrisSamplesGiveTheirFIEs(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	for _, content := range [][]byte{shuffled(sample(t, "iris/results-20220717.csv")), sample(t, "iris-export/flows-20220717.jsonl")} {
		_, err := traces.Load(t.Context(), db, []string{write(t, "a", content)}, store.Destination{Table: "traces", Policy: store.Replace}, traces.Options{})
		require.NoError(t, err)
		stats, err := fie.Compute(t.Context(), db, "traces", store.Destination{Table: "fies", Policy: store.Replace}, fie.Options{})
		require.NoError(t, err)
		assert.EqualValues(t, 1515, stats.Written)
	}
}

func TestIrisIdentity(t *testing.T) {
	const measurement, agent = "0a1b2c3d-0000-4000-8000-00000000000a", "0a1b2c3d-0000-4000-8000-00000000000b"
	unknown := strings.NewReplacer("m-1", "unknown", "a-1", "unknown").Replace(irisFlow)
	for _, c := range []struct{ name, content, want string }{
		{strings.ReplaceAll("results__"+measurement+"__"+agent+".csv", "-", "_"), csvHeader + csvRow, "iris " + measurement + " " + agent},
		{measurement + "__" + agent + "__jsonl.jsonl", unknown, "iris " + measurement + " " + agent},
		{measurement + "__" + agent + "__jsonl.jsonl", irisFlow, "iris m-1 a-1"},
		{"flows.jsonl", unknown, "iris  "},
		{"a.csv", "agent_uuid,measurement_uuid," + csvHeader + "a,m," + csvRow, "iris m a"},
		{"a.csv", "platform,agent_name,measurement_id," + csvHeader + "ark,ams-nl,7146," + csvRow, "ark 7146 ams-nl"},
	} {
		assert.Equal(t, []string{c.want}, identities(repliesIn(t, c.name, []byte(c.content))), c.name)
	}
	old := repliesIn(t, "a", []byte(irisFlow))[0]
	assert.Equal(t, "true 58 2a00::1 [{16 0 1 1}] 3.1ms", fmt.Sprint(old.Captured.IsZero(), old.ReplyProtocol, old.AgentAddr, old.MPLSLabels, old.RTT))
}

func TestCSVColumnsThatKeepFlowsApart(t *testing.T) {
	for column, want := range map[string]int64{"probe_flow_label": 2, "trace_id": 2, "agent_name": 2, "measurement_id": 2, "note": 1} {
		text := column + "," + csvHeader + "1," + csvRow + "2," + csvRow + "1," + csvRow
		assert.Equal(t, want, countsOf(t, write(t, "a", []byte(text)))["traces"], column)
	}
}

func TestAnExportedTableHoldsNothingNew(t *testing.T) {
	testenv.Slow(t)
	db, dest := storetest.Open(t), store.Destination{Table: "traces", Policy: store.Append}
	paths := []string{write(t, "a", multipathWarts(warts.VaryICMPChecksum, branch{2, 2, 1}, branch{1, 3, 200}))}
	for _, text := range []string{oneRecord["atlas"], oneRecord["trace"], oneRecord["csv"], strings.NewReplacer("m-1", "unknown", "1970", "2022").Replace(irisFlow)} {
		paths = append(paths, write(t, "a", []byte(text)))
	}
	_, err := traces.Load(t.Context(), db, paths, dest, traces.Options{})
	require.NoError(t, err)
	exported := filepath.Join(t.TempDir(), "traces.csv")
	_, err = export.File(t.Context(), db, "SELECT * FROM traces", exported)
	require.NoError(t, err)
	stats, err := traces.Load(t.Context(), db, []string{exported}, dest, traces.Options{})
	require.NoError(t, err)
	assert.Equal(t, [2]int64{6, 0}, [2]int64{stats.Read, stats.Written})
}

func TestOlderCaracal(t *testing.T) {
	echo := "1658096066,1,::ffff:7.0.0.1,::,24000,0,14,0,::ffff:9.9.9.9,1,0,0,238,56,[],3144,first\n"
	path := write(t, "a", []byte(csvHeader+echo+strings.ReplaceAll(csvRow, "10.0.3.2", "7.0.0.1")+strings.Replace(csvRow, "::ffff:9.9.9.9", "::", 1)))
	list := replies(t, path)
	require.Len(t, list, 2)
	assert.Equal(t, fmt.Sprint(list[0].TraceID, " 9.9.9.9 14 1"), fmt.Sprint(list[1].TraceID, list[1].Destination, list[1].TTL, list[1].Round))
	assert.Equal(t, map[string]int64{
		"traces": 2, "traces left out for having no destination": 1, "replies stored in round 1, as theirs is not a number up to 255": 1,
	}, countsOf(t, path))

	untimed := write(t, "a", []byte("1,7.0.0.1,9.9.9.9,24000,0,14,1,4.0.0.1,1,11,0,238,56,[],31.4,1\n"))
	assert.Equal(t, map[string]int64{"traces": 1, "replies with no time": 1}, countsOf(t, untimed))

	_, err := mpat.Collect(t.Context(), traces.Files([]string{testenv.Shared(t, "data/caracal")}, traces.Options{}))
	assert.ErrorContains(t, err, "v0.2.7-sample_results.csv: line 1: it starts with an address, as caracal's output did before version 0.4.20")
}

func TestAnEndlessFlowIsRefused(t *testing.T) {
	traces.SortOnDisk(t, 1<<10)
	_, err := mpat.Collect(t.Context(), traces.Files([]string{write(t, "a", []byte(csvHeader+strings.Repeat(csvRow, 100)))}, traces.Options{}))
	assert.ErrorContains(t, err, "a flow is over the limit")
}
