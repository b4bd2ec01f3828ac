package ark_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
)

const teamFile = ".team-probing.c000001.20231114"

// wartsOfCycle encodes n traces that differ in their start and their length.
func wartsOfCycle(t *testing.T, id uint32, n int) []byte {
	var out bytes.Buffer
	encoder := warts.NewEncoder(&out)
	cycle := &warts.Cycle{List: &warts.List{}, ID: id, Hostname: "container"}
	for i := range n {
		trace := plainTrace()
		trace.Cycle, trace.Start = cycle, trace.Start.Add(time.Duration(i)*time.Second)
		trace.Hops = append(trace.Hops, icmpHop(uint8(2+i%5), "8.8.8.8", 3, uint8(i%4)))
		require.NoError(t, encoder.Encode(&trace))
	}
	return out.Bytes()
}

// placeWarts writes a file and its folder, with gzip if the name says so.
func placeWarts(t *testing.T, folder, name string, content []byte) string {
	if strings.HasSuffix(name, ".gz") {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(content)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		content = packed.Bytes()
	}
	path := filepath.Join(folder, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// convertedIn reads every file in a folder, hidden ones included.
func convertedIn(t *testing.T, folder string) map[string][]atlas.Result {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	outputs := map[string][]atlas.Result{}
	for _, entry := range entries {
		outputs[entry.Name()], err = mpat.Collect(t.Context(), atlas.Files(filepath.Join(folder, entry.Name())))
		require.NoError(t, err)
	}
	return outputs
}

func TestTheThreeInterfacesAgree(t *testing.T) {
	out := t.TempDir()
	path := placeWarts(t, t.TempDir(), "tst-zz"+teamFile+".warts.gz", wartsOfCycle(t, 1, 5000))
	options := ark.ConvertOptions{FakeIPs: testFakes}
	stats, err := ark.Convert(t.Context(), []string{path}, out, options)
	require.NoError(t, err)
	assert.Equal(t, []int64{5000, 5000}, []int64{stats.Read, stats.Written})
	want := convertedIn(t, out)["tst-zz"+teamFile+".json.gz"]
	require.Len(t, want, 5000)

	name, err := ark.ParseFileName(path)
	require.NoError(t, err)
	converter, err := ark.NewConverter(name, options)
	require.NoError(t, err)
	for _, source := range []mpat.Source[atlas.Result]{
		ark.Results([]string{path}, options),
		mpat.Transform(mpat.From(warts.Files(path)), converter.Convert, mpat.Workers(4)),
	} {
		got, err := mpat.Collect(t.Context(), source)
		require.NoError(t, err)
		assert.True(t, assert.ObjectsAreEqual(want, got))
	}
}

func TestConvertSearchesFolders(t *testing.T) {
	in, out := t.TempDir(), filepath.Join(t.TempDir(), "new", "folder")
	content := wartsOfCycle(t, 1, 2)
	first := placeWarts(t, in, "aaa-nl"+teamFile+".warts", content)
	placeWarts(t, in, "2023/cycle/daily.l7.t1.c000001.20070913.bbb-us.warts.gz", slices.Concat(content, content))
	placeWarts(t, in, "2023/md5.md5", nil)
	placeWarts(t, in, "._aaa-nl"+teamFile+".warts", nil)
	require.NoError(t, os.Symlink(in, filepath.Join(in, "2023", "loop")))
	stats, err := ark.Convert(t.Context(), []string{in, first}, out, ark.ConvertOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"files converted": 2, "files of other kinds skipped": 1, "files skipped as hidden or unfinished": 1}, stats.Counts)
	outputs := convertedIn(t, out)
	assert.Len(t, outputs["aaa-nl"+teamFile+".json.gz"], 2)
	assert.Len(t, outputs["daily.l7.t1.c000001.20070913.bbb-us.json.gz"], 4, "both of the joined files")
}

func TestConvertReadsEveryCompression(t *testing.T) {
	for _, suffix := range []string{".warts.bz2", ".warts.xz"} {
		content, err := os.ReadFile(testenv.Shared(t, "data/warts/constructed/ark-2025"+suffix))
		require.NoError(t, err)
		out, path := t.TempDir(), placeWarts(t, t.TempDir(), "tst-zz.20250923.1758668714"+suffix, content)
		_, err = ark.Convert(t.Context(), []string{path}, out, ark.ConvertOptions{FakeIPs: testFakes})
		require.NoError(t, err)
		assert.Len(t, convertedIn(t, out)["tst-zz.20250923.1758668714.json.gz"], 6)
	}
}

func TestBadFilesLeaveNothingAndStopNoOther(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	good := wartsOfCycle(t, 1, 3000)
	place := func(monitor string, content []byte) string {
		return placeWarts(t, in, monitor+teamFile+".warts.gz", content)
	}
	cutGzip := place("gzip-zz", good)
	require.NoError(t, os.Truncate(cutGzip, 2000))
	faults := map[string]string{
		cutGzip:                                  "unexpected EOF",
		place("cut-zz", good[:len(good)-1]):      "warts record at offset",
		place("empty-zz", nil):                   "it holds no traces",
		place("cycle-zz", wartsOfCycle(t, 2, 1)): "the name says cycle 1, but the file holds cycle 2",
		place("ping-zz", []byte{0x12, 0x05, 0, 7, 0, 0, 0, 1, 0}):    "no traces, only ping records",
		placeWarts(t, in, "traces.warts", good):                      "the monitor is taken from the file's name",
		placeWarts(t, in, "mode-zz.20231114.1700000000.warts", good): "the mode is probe_data, but the name is that of a prefix_probing file",
		placeWarts(t, in, "zzz/zzz-zz"+teamFile+".warts", good):      "",
		placeWarts(t, in, "zzz/zzz-zz"+teamFile+".warts.gz", nil):    "has the same name",
		filepath.Join(in, "absent"):                                  "no such file",
	}
	nothing := t.TempDir()
	faults[nothing] = "the folder holds no warts files"
	stats, err := ark.Convert(t.Context(), []string{filepath.Join(in, "absent"), nothing, in}, out, ark.ConvertOptions{Mode: ark.ProbeData})
	require.Error(t, err)
	lines := strings.Split(err.Error(), "\n")
	assert.Len(t, lines, len(faults)-1)
	for path, cause := range faults {
		names := func(line string) bool { return strings.Contains(line, path+":") && strings.Contains(line, cause) }
		assert.Equal(t, cause != "", slices.ContainsFunc(lines, names), "%s: %s", path, cause)
	}
	outputs := convertedIn(t, out)
	assert.Len(t, outputs, 1)
	assert.Len(t, outputs["zzz-zz"+teamFile+".json.gz"], 3000)
	assert.EqualValues(t, 3000, stats.Written)

	_, err = mpat.Collect(t.Context(), ark.Results([]string{cutGzip}, ark.ConvertOptions{}))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestExistingOutputNeedsForce(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	for _, step := range []struct {
		content []byte
		force   bool
		counted string
		want    int
	}{
		{wartsOfCycle(t, 1, 1), false, "files converted", 1},
		{wartsOfCycle(t, 1, 2), false, "files skipped as already done", 1},
		{[]byte("spoilt"), true, "files failed", 1},
		{wartsOfCycle(t, 1, 2), true, "files converted", 2},
	} {
		placeWarts(t, in, "tst-zz"+teamFile+".warts", step.content)
		stats, err := ark.Convert(t.Context(), []string{in}, out, ark.ConvertOptions{Force: step.force})
		assert.Equal(t, step.counted == "files failed", err != nil)
		assert.Equal(t, map[string]int64{step.counted: 1}, stats.Counts)
		assert.Len(t, convertedIn(t, out)["tst-zz"+teamFile+".json.gz"], step.want)
	}
}

func TestAnotherCycle(t *testing.T) {
	stray := wartsOfCycle(t, 2, 1)
	cycleAlone, _, _ := bytes.Cut(stray, []byte{0x12, 0x05, 0, 6})
	inputs := []string{placeWarts(t, t.TempDir(), "tst-zz"+teamFile+".warts", slices.Concat(cycleAlone, wartsOfCycle(t, 1, 2)))}
	_, err := ark.Convert(t.Context(), inputs, t.TempDir(), ark.ConvertOptions{})
	require.ErrorContains(t, err, "the name says cycle 1, but the file holds cycle 2")

	out := t.TempDir()
	inputs[0] = placeWarts(t, t.TempDir(), "tst-zz"+teamFile+".warts", slices.Concat(stray, wartsOfCycle(t, 1, 2)))
	stats, err := ark.Convert(t.Context(), inputs, out, ark.ConvertOptions{AnyCycle: true})
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats.Counts["traces from another cycle"])
	results := convertedIn(t, out)["tst-zz"+teamFile+".json.gz"]
	require.Len(t, results, 3)
	assert.Equal(t, 1, results[0].Ark.CycleID)
}

func TestNamesWithoutACycle(t *testing.T) {
	fakeIP := netip.MustParseAddr("145.100.0.1")
	for _, c := range []struct {
		name string
		mode ark.Mode
		want atlas.ArkMetadata
	}{
		{"00021515.hourly.l7.t1.20071016-22.tst-zz", "", atlas.ArkMetadata{Mode: "probe_data", CycleID: 77}},
		{"topo-v6.l8.20200101.1577836855.tst-zz", "", atlas.ArkMetadata{Mode: "probe_data", CycleID: 77}},
		{"topo-v6.l8.20200101.1577836855.tst-zz", ark.PrefixProbing, atlas.ArkMetadata{Mode: "prefix_probing", Date: "20200101"}},
		{"tst-zz.20151211.1449794700", "", atlas.ArkMetadata{Mode: "prefix_probing", Date: "20151211"}},
	} {
		path := placeWarts(t, t.TempDir(), c.name+".warts", wartsOfCycle(t, 77, 1))
		results, err := mpat.Collect(t.Context(), ark.Results([]string{path}, ark.ConvertOptions{FakeIPs: testFakes, Mode: c.mode}))
		require.NoError(t, err)
		c.want.Hostname, c.want.ASN, c.want.FakeIP = "tst-zz", "1103", fakeIP
		assert.Equal(t, &c.want, results[0].Ark)
	}
}

// A file with every trace dropped is empty, and its note comes between two files.
func TestCancelKeepsOnlyFinishedFiles(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	var silent bytes.Buffer
	require.NoError(t, warts.NewEncoder(&silent).Encode(&warts.Trace{Destination: netip.MustParseAddr("8.8.8.8")}))
	placeWarts(t, in, "aaa-nl"+teamFile+".warts", silent.Bytes())
	placeWarts(t, in, "bbb-nl"+teamFile+".warts", wartsOfCycle(t, 1, 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = mpat.WithProgress(ctx, mpat.ProgressOptions{Report: func(p mpat.Progress) {
		if strings.Contains(p.Note, "every trace was dropped") {
			cancel()
		}
	}})
	_, err := ark.Convert(ctx, []string{in}, out, ark.ConvertOptions{Workers: 1})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, map[string][]atlas.Result{"aaa-nl" + teamFile + ".json.gz": nil}, convertedIn(t, out))
}

func TestResultsHoldsNoWholeFile(t *testing.T) {
	const traces = 50_000
	path := placeWarts(t, t.TempDir(), "tst-zz"+teamFile+".warts", bytes.Repeat(wartsOfCycle(t, 1, 1000), traces/1000))
	live := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	before, read := live(), 0
	for batch, err := range ark.Results([]string{path}, ark.ConvertOptions{}).Batches(t.Context()) {
		require.NoError(t, err)
		if read += len(batch); read > traces*9/10 {
			assert.Less(t, live()-before, int64(3<<20), "the file has 6 MB and its results over 30 MB")
			break
		}
	}
	assert.Greater(t, read, traces*9/10)
}

func TestAKilledRunIsNotTakenForDone(t *testing.T) {
	program, out, content := testenv.Build(t, "ark-to-atlas"), t.TempDir(), wartsOfCycle(t, 1, 20_000)
	fakes, input := filepath.Join(t.TempDir(), "fake_ips.csv"), filepath.Join(t.TempDir(), "tst-zz"+teamFile+".warts")
	require.NoError(t, ark.WriteFakeIPs(fakes, testFakes))
	require.NoError(t, os.Symlink("/dev/stdin", input))
	command := exec.Command(program, input, fakes, "probe_data", out)
	pipe, err := command.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	_, err = pipe.Write(content) // more than the buffers hold, so the conversion is under way
	require.NoError(t, errors.Join(err, command.Process.Kill()))
	require.Error(t, command.Wait())

	input = placeWarts(t, t.TempDir(), filepath.Base(input), content)
	stats, err := ark.Convert(t.Context(), []string{input}, out, ark.ConvertOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 20_000, stats.Written)
}

func TestArkToAtlasProgram(t *testing.T) {
	program, in, out := testenv.Build(t, "ark-to-atlas"), t.TempDir(), t.TempDir()
	fakes := filepath.Join(t.TempDir(), "fake_ips.csv")
	require.NoError(t, ark.WriteFakeIPs(fakes, testFakes))
	placeWarts(t, in, "tst-zz"+teamFile+".warts.gz", wartsOfCycle(t, 2, 3))
	for _, c := range []struct {
		args   []string
		exit   int
		stderr string
	}{
		{[]string{in, fakes, "team", out}, 2, "must be probe_data or prefix_probing"},
		{[]string{in, fakes, "probe_data", out}, 1, "the name says cycle 1, but the file holds cycle 2"},
		{[]string{in, fakes, "probe_data", out, "--any-cycle"}, 0, "3 read, 3 written"},
		{[]string{in, fakes, "probe_data", out}, 0, "files skipped as already done: 1"},
		{[]string{in, fakes, "probe_data", out, "--any-cycle", "-f"}, 0, "files converted: 1"},
	} {
		var stderr strings.Builder
		command := exec.Command(program, c.args...)
		command.Stderr = &stderr
		stdout, _ := command.Output()
		assert.Equal(t, c.exit, command.ProcessState.ExitCode(), c.args)
		assert.Contains(t, stderr.String(), c.stderr)
		assert.Empty(t, stdout)
	}
	results := convertedIn(t, out)["tst-zz"+teamFile+".json.gz"]
	require.Len(t, results, 3)
	assert.Equal(t, "1103", results[0].Ark.ASN)
}
