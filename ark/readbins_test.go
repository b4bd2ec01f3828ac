package ark_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ripe/atlas"
)

func textsOf(t *testing.T, source mpat.Source[ark.Line]) (texts []string) {
	lines, err := mpat.Collect(t.Context(), source)
	require.NoError(t, err)
	for _, line := range lines {
		texts = append(texts, string(line.JSON())+"\n")
	}
	return texts
}

func stablyByTime(lists ...[]string) []string {
	const digits = len(`{"timestamp": 1780272000`)
	return slices.SortedStableFunc(slices.Values(slices.Concat(lists...)), func(a, b string) int { return strings.Compare(a[:digits], b[:digits]) })
}

func TestRangeCutsInsideBins(t *testing.T) {
	lines := []string{lineAt(0, "a"), lineAt(1799, "b"), lineAt(1800, "c"), lineAt(3600, "d"), lineAt(20*3600, "e"), lineAt(20*3600+1, "f")}
	hourly, daily, scripts := t.TempDir(), t.TempDir(), t.TempDir()
	mustBin(t, folderOf(t, lines), hourly, 0)
	mustBin(t, folderOf(t, lines), daily, 24*time.Hour)
	appendMember(t, binAt(scripts, 0), lines...)
	at := func(second int64) time.Time { return time.Unix(midnight+second, 0) }
	for _, dir := range []string{hourly, daily, scripts} {
		assert.Equal(t, lines, textsOf(t, ark.ReadBins(dir, time.Time{}, time.Time{})))
		assert.Equal(t, lines[2:5], textsOf(t, ark.ReadBins(dir, at(1800), at(20*3600+1))))
		assert.Equal(t, lines[5:], textsOf(t, ark.ReadBins(dir, at(20*3600+1), time.Time{})))
		assert.Empty(t, textsOf(t, ark.ReadBins(dir, time.Time{}, at(0))))
	}

	// An appended member breaks the seal, so the bin's size is no longer trusted.
	appendMember(t, binAt(hourly, 0), lineAt(7200, "late"))
	assert.Equal(t, []string{lineAt(7200, "late"), lines[4], lines[5]}, textsOf(t, ark.ReadBins(hourly, at(7000), time.Time{})))
}

func TestUnsortedOverlappingBinsAreSortedOnDisk(t *testing.T) {
	ark.SortOnDisk(t)
	temporary, dir := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	first, second, sealed := randomLines(1, 1000, 5), randomLines(2, 1000, 5), []string{lineAt(3601, "sealed")}
	mustBin(t, folderOf(t, sealed), dir, 0)
	appendMember(t, binAt(dir, 0), first...)
	appendMember(t, binAt(dir, 0), second...)
	assert.Equal(t, stablyByTime(first, second, sealed), textsOf(t, ark.ReadBins(dir, time.Time{}, time.Time{})))
	assert.Empty(t, namesIn(t, temporary))

	t.Setenv("TMPDIR", filepath.Join(temporary, "missing"))
	_, err := mpat.Collect(t.Context(), ark.ReadBins(dir, time.Time{}, time.Time{}))
	assert.ErrorContains(t, err, "sorting on disk")
}

func TestInTimeOrderIsStable(t *testing.T) {
	ark.SortOnDisk(t)
	for _, n := range []int{0, 1, 90, 3000} {
		lines := randomLines(1, n, 1)
		assert.Equal(t, stablyByTime(lines), textsOf(t, ark.InTimeOrder(ark.LineFiles(textFile(t, strings.Join(lines, ""))))))
	}
}

func TestResultsGoStraightToBins(t *testing.T) {
	late, early := atlas.Result{ProbeID: 1, Start: time.Unix(midnight+3600, 0)}, atlas.Result{ProbeID: 2, Start: time.Unix(midnight, 9e8)}
	dir := t.TempDir()
	_, err := ark.Lines(mpat.Items(late, early)).Run(t.Context(), ark.NewBins(dir, ark.BinOptions{}))
	require.NoError(t, err)
	assert.Equal(t, []string{string(early.AppendJSON(nil)) + "\n", string(late.AppendJSON(nil)) + "\n"}, binned(t, dir))

	_, err = mpat.Collect(t.Context(), ark.Lines(mpat.Items(atlas.Result{})))
	assert.ErrorContains(t, err, "outside the years 1970 to 2242")
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{"1780272000", "1780272000999", "2026-06-01T00:00", "2026-6-1T0:0", "2026-06-01", "2026-06-01 00:00:00", "2026-06-01T02:00:00+02:00"} {
		got, err := ark.ParseTime(text)
		require.NoError(t, err)
		assert.EqualValues(t, midnight*1000, got.UnixMilli(), text)
	}
	for _, text := range []string{"", "0", "20260631", "178027200000", "01/06/2026", "2026-02-30"} {
		_, err := ark.ParseTime(text)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestOnlyANumberAtTheTopIsTheTimestamp(t *testing.T) {
	for text, want := range map[string]int64{
		`{"a": {"timestamp": 1}, "b": "\"timestamp\": 2", "timestamp": 3.5}`: 3500,
		`{"time\u0073tamp": 1e3}`: 1_000_000,
	} {
		line, err := ark.ParseLine([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, line.Time().UnixMilli(), text)
	}
	for _, text := range []string{`{"a": {"timestamp": 1}}`, `{"timestamp": "1"}`, `{"timestamp": true}`, `{"timestamp": null}`, `{"timestamp": 1e999}`} {
		_, err := ark.ParseLine([]byte(text))
		assert.ErrorContains(t, err, `"timestamp"`, text)
	}
}

func TestALineMayBeNestedTenThousandDeep(t *testing.T) {
	for depth, allowed := range map[int]bool{9_000: true, 10_000: true, 10_001: false} {
		_, err := ark.ParseLine([]byte(`{"timestamp":1,"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"))
		assert.Equal(t, allowed, err == nil, depth)
	}
}

// FuzzParseLine compares with the standard library which lines are JSON objects.
func FuzzParseLine(f *testing.F) {
	f.Add([]byte(`{"a": [1, {"b": "\u00e9"}, -0.5, true, null], "timestamp": 1.5e3}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		text = bytes.TrimSpace(text)
		var object map[string]json.RawMessage
		isObject := json.Unmarshal(text, &object) == nil && object != nil
		_, err := ark.ParseLine(text)
		require.Equal(t, isObject, err == nil || err.Error() != "not one JSON object", err)
		if err == nil {
			require.Contains(t, object, "timestamp")
		}
	})
}
