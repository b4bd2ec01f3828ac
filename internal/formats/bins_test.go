package formats

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ripe/atlas"
)

func readBins(t *testing.T, dir string) (texts []string) {
	t.Helper()
	lines, err := mpat.Collect(t.Context(), ark.ReadBins(dir, time.Time{}, time.Time{}))
	require.NoError(t, err)
	for _, line := range lines {
		texts = append(texts, string(line.JSON()))
	}
	return texts
}

func TestBinsReadAndTakeMore(t *testing.T) {
	dir := filepath.Join(unpack(t, "bins"), "bins")
	stored := readBins(t, dir)
	require.Len(t, stored, manifest.BinLines)
	require.Equal(t, manifest.BinDigest, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(stored, "\n")))))

	stats, err := ark.Bin(t.Context(), filepath.Join(unpack(t, "bins"), "bins"), dir, ark.BinOptions{})
	require.NoError(t, err)
	require.Zero(t, stats.Written, "the bins hold these lines already")

	second := time.Date(2026, 6, 1, 0, 0, 1, 0, time.UTC) // between the first two lines
	_, err = ark.Lines(mpat.Items(atlas.Result{Start: second})).Run(t.Context(), ark.NewBins(dir, ark.BinOptions{}))
	require.NoError(t, err)
	now := readBins(t, dir)
	require.Contains(t, now[1], fmt.Sprint(second.Unix()))
	require.Equal(t, stored, slices.Delete(now, 1, 2))
}
