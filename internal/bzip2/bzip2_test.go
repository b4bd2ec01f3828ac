package bzip2

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
)

func compress(tb testing.TB, level int, content []byte) []byte {
	command := exec.Command(testenv.Tool(tb, "bzip2"), fmt.Sprint(-level))
	command.Stdin = bytes.NewReader(content)
	stored, err := command.Output()
	require.NoError(tb, err)
	return stored
}

func decompress(stored io.Reader) ([]byte, error) {
	r := NewReader(stored)
	content, err := io.ReadAll(r)
	return content, errors.Join(err, r.Close())
}

// skewed has bytes that are rare enough for long codes, in runs of up to maxRun.
func skewed(seed uint64, size, maxRun int) (content []byte) {
	random := rand.New(rand.NewPCG(seed, 0))
	for len(content) < size {
		content = append(content, bytes.Repeat([]byte{byte(random.ExpFloat64() * 12)}, 1+random.IntN(maxRun))...)
	}
	return content
}

func TestReadsWhatBzip2Writes(t *testing.T) {
	noise := make([]byte, maxBlockSize+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, c := range map[string]struct {
		level   int
		content []byte
	}{
		"empty":           {9, nil},
		"one byte":        {9, []byte("a")},
		"ends with a run": {9, []byte("abbbb")},
		"largest block":   {9, noise},
		"one value":       {1, make([]byte, 1<<20)},
		"periodic":        {1, bytes.Repeat([]byte("abc"), 5000)},
		"long period":     {1, bytes.Repeat(noise[:3000], 7)},
		"long codes":      {2, skewed(1, 300_000, 1)},
		"short runs":      {1, skewed(2, 350_000, 7)},
		"long runs":       {1, skewed(3, 300_000, 600)},
	} {
		content, err := decompress(bytes.NewReader(compress(t, c.level, c.content)))
		require.NoError(t, err, name)
		require.True(t, bytes.Equal(c.content, content), name)
	}
}

func TestReadsOfAnySize(t *testing.T) {
	for seed := range uint64(20) {
		content := skewed(seed, int(seed)*150, 9)
		r := NewReader(iotest.OneByteReader(bytes.NewReader(compress(t, 1, content))))
		require.NoError(t, iotest.TestReader(r, content))
		require.NoError(t, r.Close())
	}
}

func TestCutOrDamagedDataIsAnError(t *testing.T) {
	content := skewed(1, 300, 6)
	one := compress(t, 1, content)
	stored := slices.Concat(one, one)
	for at := range stored {
		if _, err := decompress(bytes.NewReader(stored[:at])); at != len(one) {
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "cut at %d", at)
		}
		_, err := decompress(io.MultiReader(bytes.NewReader(stored[:at]), iotest.ErrReader(io.ErrClosedPipe)))
		require.ErrorIs(t, err, io.ErrClosedPipe, "failed at %d", at)

		damaged := slices.Clone(stored)
		damaged[at] ^= 1 << (at % 8)
		if got, err := decompress(bytes.NewReader(damaged)); err == nil { // padding and unused codes do not matter
			require.Equal(t, slices.Concat(content, content), got, "damaged at %d", at)
		}
	}
	_, err := decompress(bytes.NewReader(append(stored, "trailing text"...)))
	require.ErrorIs(t, err, errCorrupt)
}

func FuzzAgainstTheStandardLibrary(f *testing.F) {
	for _, content := range [][]byte{nil, []byte(strings.Repeat("ab", 2000)), skewed(1, 200, 6), skewed(2, 3000, 1)} {
		f.Add(compress(f, 1, content))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		got, err := decompress(bytes.NewReader(stored))
		want, wantErr := io.ReadAll(bzip2.NewReader(bytes.NewReader(stored)))
		// The two differ on codes that no compressor writes, so either may refuse alone.
		if err == nil && wantErr == nil {
			require.Equal(t, want, got)
		}
	})
}
