package ark_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/testenv"
)

const midnight = 1780272000 // 2026-06-01

// lineAt gives lines whose order as text is their order in a bin.
func lineAt(second int, tag string) string {
	return fmt.Sprintf(`{"timestamp": %d, "tag": %q}`+"\n", midnight+second, tag)
}

func randomLines(seed uint64, n, hours int) (lines []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		lines = append(lines, lineAt(random.IntN(hours*60)*60, fmt.Sprint(random.Uint32(), "-", seed, "-", i)))
	}
	return lines
}

// appendMember appends as the script does, and creates the file if need be.
func appendMember(t *testing.T, path string, lines ...string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	w := gzip.NewWriter(file)
	_, err = io.WriteString(w, strings.Join(lines, ""))
	require.NoError(t, errors.Join(err, w.Close(), file.Close()))
}

// folderOf makes one input file of each list of lines.
func folderOf(t *testing.T, inputs ...[]string) string {
	dir := t.TempDir()
	for i, lines := range inputs {
		appendMember(t, filepath.Join(dir, fmt.Sprintf("in%d.json.gz", i)), lines...)
	}
	return dir
}

func binAt(dir string, second int) string {
	return filepath.Join(dir, fmt.Sprintf("%d.json.gz", midnight+second))
}

// binned returns the lines of the bins in file order, read without the package.
func binned(t *testing.T, dir string) (lines []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "[0-9]*"))
	require.NoError(t, err)
	for _, path := range paths {
		r, err := gzip.NewReader(strings.NewReader(readText(t, path)))
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		lines = slices.AppendSeq(lines, strings.Lines(string(content)))
	}
	return lines
}

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func mustBin(t *testing.T, in, out string, size time.Duration) mpat.Stats {
	stats, err := ark.Bin(t.Context(), in, out, ark.BinOptions{Size: size})
	require.NoError(t, err)
	return stats
}

func sortedLines(lists ...[]string) []string {
	return slices.Sorted(slices.Values(slices.Concat(lists...)))
}

func TestBinsAreSortedOnDisk(t *testing.T) {
	ark.SortOnDisk(t)
	a, b, c := randomLines(1, 1500, 3), randomLines(2, 700, 3), randomLines(3, 900, 3)
	out := t.TempDir()
	mustBin(t, folderOf(t, a, b), out, 0)
	stats := mustBin(t, folderOf(t, c, b), out, 0)
	assert.Equal(t, sortedLines(a, b, c), binned(t, out))
	assert.Equal(t, map[string]int64{"bins written": 3, "repeated lines skipped": 700}, stats.Counts)
	assert.EqualValues(t, 900, stats.Written)
	assert.Equal(t, []string{".lock", "1780272000.json.gz", "1780275600.json.gz", "1780279200.json.gz"}, namesIn(t, out))
}

func TestFolderIsCreatedAndErrorsFail(t *testing.T) {
	lines := []string{lineAt(3599, "a"), lineAt(3600, "b")}
	in, out := folderOf(t, lines), filepath.Join(t.TempDir(), "new", "bins")
	mustBin(t, in, out, 0)
	assert.Equal(t, []string{".lock", "1780272000.json.gz", "1780275600.json.gz"}, namesIn(t, out))

	blocked := t.TempDir()
	require.NoError(t, os.Mkdir(binAt(blocked, 3600), 0o700))
	for want, folders := range map[string][2]string{
		"is a directory":  {in, blocked},
		"not a directory": {in, filepath.Join(textFile(t, ""), "bins")},
		"no such file":    {filepath.Join(in, "missing"), out},
		"is both":         {out, out + "/."},
	} {
		_, err := ark.Bin(t.Context(), folders[0], folders[1], ark.BinOptions{})
		assert.ErrorContains(t, err, want)
	}
}

func TestBinsAlignToTheEpoch(t *testing.T) {
	out := t.TempDir() // midnight is a multiple of five hours
	mustBin(t, folderOf(t, []string{lineAt(24*3600, "a")}), out, 5*time.Hour)
	mustBin(t, folderOf(t, []string{lineAt(20*3600, "b"), lineAt(25*3600, "c")}), out, 5*time.Hour)
	assert.Equal(t, []string{".lock", filepath.Base(binAt("", 20*3600)), filepath.Base(binAt("", 25*3600))}, namesIn(t, out))

	in, daily := folderOf(t, randomLines(1, 50, 24)), t.TempDir()
	mustBin(t, in, daily, 24*time.Hour)
	assert.Equal(t, []string{".lock", "1780272000.json.gz"}, namesIn(t, daily))

	misplaced, tooLong := t.TempDir(), t.TempDir()
	appendMember(t, binAt(misplaced, 60), lineAt(60, "a"))
	appendMember(t, binAt(tooLong, 0), lineAt(7200, "a"))
	for dir, want := range map[string]string{daily: "holds bins of 24h0m0s, not 1h0m0s", misplaced: "is not a bin of 1h", tooLong: "is not a bin of 1h"} {
		_, err := ark.Bin(t.Context(), in, dir, ark.BinOptions{})
		assert.ErrorContains(t, err, want)
	}
	for _, size := range []time.Duration{-time.Hour, 6, 25 * time.Hour} {
		_, err := ark.Bin(t.Context(), in, t.TempDir(), ark.BinOptions{Size: size})
		assert.ErrorContains(t, err, "the bin size is")
	}
}

func TestNothingIsDoubled(t *testing.T) {
	lines := []string{lineAt(1, "twice in the file"), lineAt(1, "twice in the file"), lineAt(2, "once")}
	in, out := folderOf(t, lines, lines, lines[:1]), t.TempDir()
	mustBin(t, in, out, 0)
	before, err := os.Stat(binAt(out, 0))
	require.NoError(t, err)

	stats := mustBin(t, in, out, 0)
	assert.Equal(t, lines, binned(t, out))
	assert.Equal(t, map[string]int64{"repeated lines skipped": 7}, stats.Counts)
	after, err := os.Stat(binAt(out, 0))
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after), "a bin that gains nothing is left alone")
}

func TestEveryLineEnds(t *testing.T) {
	a, b, c := lineAt(1, "a"), lineAt(2, "b"), lineAt(3, "c")
	out := t.TempDir()
	mustBin(t, folderOf(t, []string{strings.TrimSpace(a)}, []string{"\uFEFF", strings.TrimSpace(b), "\r\n\r\n", c}), out, 0)
	assert.Equal(t, []string{a, b, c}, binned(t, out))
}

func TestBinsOfTheScriptAreAddedTo(t *testing.T) {
	out := t.TempDir()
	mustBin(t, folderOf(t, []string{lineAt(5, "ours")}), out, 0)
	appendMember(t, binAt(out, 0), lineAt(1, "theirs"), lineAt(1, "theirs"))
	mustBin(t, folderOf(t, []string{lineAt(1, "theirs"), lineAt(3, "new")}), out, 0)
	assert.Equal(t, []string{lineAt(1, "theirs"), lineAt(1, "theirs"), lineAt(3, "new"), lineAt(5, "ours")}, binned(t, out))

	appendMember(t, binAt(out, 0), "cut")
	_, err := ark.Bin(t.Context(), folderOf(t, []string{lineAt(4, "more")}), out, ark.BinOptions{})
	require.ErrorContains(t, err, "1780272000.json.gz: line 5: not one JSON object")
	assert.Contains(t, binned(t, out), "cut", "nothing is dropped from a bin")
}

func TestBinFindsItsInputsOrSaysSo(t *testing.T) {
	folder := func(names ...string) string {
		dir := t.TempDir()
		for _, name := range names {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(lineAt(1, name)), 0o600))
		}
		return dir
	}
	for in, want := range map[string][]string{
		folder("a.jsonl", "b.NDJSON", "c.jsonl.gz", "d.json.gz", "notes.json"): {"a.jsonl", "b.NDJSON", "c.jsonl.gz", "d.json.gz"},
		folder("a.json", "notes.txt"):                                          {"a.json"},
	} {
		out := t.TempDir()
		stats, err := ark.Bin(t.Context(), in, out, ark.BinOptions{})
		require.NoError(t, err)
		assert.EqualValues(t, len(want), stats.Written)
		assert.EqualValues(t, 1, stats.Counts["files of other kinds skipped"])
		for _, name := range want {
			assert.Contains(t, binned(t, out), lineAt(1, name))
		}
	}
	_, err := ark.Bin(t.Context(), folder("a.warts.gz"), t.TempDir(), ark.BinOptions{})
	require.ErrorContains(t, err, "holds no .json, .jsonl or .ndjson file")

	var notes string
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += p.Note }})
	_, err = ark.Bin(ctx, folder(".lock"), t.TempDir(), ark.BinOptions{})
	require.NoError(t, err)
	assert.Contains(t, notes, "nothing to bin")
}

func TestMalformedLinesAreCountedAndPlaced(t *testing.T) {
	good := randomLines(1, 10_000, 1) // more than one block
	bad := []string{"text\n", "[1]\n", "{}\n", `{"timestamp": "1"}` + "\n", `{"timestamp": 1780272000000}` + "\n", `{"timestamp": -1}` + "\n",
		`{"a": {"timestamp": 1}}` + "\n", `{"timestamp": 1}{"timestamp": 2}` + "\n", `{"timestamp": 1, "a": "` + "\xff\"}\n",
		`{"timestamp": 1, "a": ` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001) + "}\n", `{"timestamp": 1, "cut`}
	in, out := folderOf(t, slices.Concat(good, bad)), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(in, "notes.txt"), nil, 0o600))
	var notes string
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += p.Note }})
	stats, err := ark.Bin(ctx, in, out, ark.BinOptions{})
	require.NoError(t, err)
	assert.Equal(t, sortedLines(good), binned(t, out))
	assert.Equal(t, map[string]int64{"bins written": 1, "malformed lines": int64(len(bad)), "files of other kinds skipped": 1}, stats.Counts)
	assert.Contains(t, notes, "in0.json.gz: malformed lines skipped: 11; the first is line 10001: not one JSON object")
}

func TestABadInputChangesNoBin(t *testing.T) {
	ark.SortOnDisk(t)
	good := randomLines(1, 500, 2)
	cut := folderOf(t, good, good)
	require.NoError(t, os.Truncate(filepath.Join(cut, "in1.json.gz"), 1000))
	empty := folderOf(t, good, good)
	require.NoError(t, os.Truncate(filepath.Join(empty, "in1.json.gz"), 0))
	for want, in := range map[string]string{
		"in1.json.gz: unexpected EOF":                  cut,
		"in1.json.gz: the compressed file has 0 bytes": empty,
		"must hold one JSON object per line":           folderOf(t, good, []string{"[", lineAt(1, "a"), ",", lineAt(2, "b"), "]"}),
		"over the limit of 4 MiB":                      folderOf(t, good, []string{lineAt(1, strings.Repeat("a", 4<<20))}),
	} {
		out := t.TempDir()
		stats, err := ark.Bin(t.Context(), in, out, ark.BinOptions{})
		assert.ErrorContains(t, err, want)
		assert.Zero(t, stats.Written)
		assert.Empty(t, namesIn(t, out))
	}
	_, err := mpat.From(mpat.Items(ark.Line{})).Run(t.Context(), ark.NewBins(t.TempDir(), ark.BinOptions{}))
	assert.ErrorContains(t, err, "zero Line")
}

func TestRunsAtOnce(t *testing.T) {
	out, common := t.TempDir(), randomLines(9, 200, 4)
	all := [][]string{common}
	var runs errgroup.Group
	for seed := range uint64(6) {
		all = append(all, randomLines(seed, 200, 4))
		in := folderOf(t, all[seed+1], common)
		runs.Go(func() error {
			_, err := ark.Bin(t.Context(), in, out, ark.BinOptions{})
			return err
		})
	}
	require.NoError(t, runs.Wait())
	assert.Equal(t, sortedLines(all...), binned(t, out))
}

func TestWaitingForTheLockCanBeCancelled(t *testing.T) {
	out := t.TempDir()
	lock := flock.New(filepath.Join(out, ".lock"))
	require.NoError(t, lock.Lock())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = mpat.WithProgress(ctx, mpat.ProgressOptions{Report: func(p mpat.Progress) {
		if strings.Contains(p.Note, "waiting for another run") {
			cancel()
		}
	}})
	_, err := ark.Bin(ctx, folderOf(t, randomLines(1, 5, 1)), out, ark.BinOptions{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, binned(t, out))
	require.NoError(t, lock.Unlock())
}

func TestAKilledRunLosesAndDoublesNothing(t *testing.T) {
	program, out := testenv.Build(t, "ark-bin"), t.TempDir()
	old, added := randomLines(1, 1000, 100), randomLines(2, 10_000, 100)
	mustBin(t, folderOf(t, old), out, 0)
	in := folderOf(t, added)
	for _, hour := range []int{5, 30, 60} {
		run := exec.Command(program, in, out)
		require.NoError(t, run.Start())
		require.Eventually(t, func() bool {
			bin, err := os.Stat(binAt(out, hour*3600))
			return err == nil && bin.Size() > 1000 // with its old lines alone it is under half of that
		}, 30*time.Second, 100*time.Microsecond)
		_, _ = run.Process.Kill(), run.Wait() // it may have ended already

		lines := binned(t, out)
		require.Len(t, slices.Compact(slices.Clone(lines)), len(lines))
		require.GreaterOrEqual(t, len(lines), len(old))
	}
	require.NoError(t, os.WriteFile(filepath.Join(out, ".1780272000.json.gz.LEFTOVER.tmp"), nil, 0o600))
	mustBin(t, in, out, 0)
	assert.Equal(t, sortedLines(old, added), binned(t, out))
	assert.Len(t, namesIn(t, out), 101, "the bins and the lock")
}
