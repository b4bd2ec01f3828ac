package files

import (
	"bytes"
	"context"
	"io"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"

	_ "github.com/mpat-go/mpat/internal/bz2/parallel"
)

// toBzip2 makes a block of every 100 kB.
func toBzip2(t *testing.T, content []byte) []byte {
	command := exec.Command(testenv.Tool(t, "bzip2"), "-1")
	command.Stdin = bytes.NewReader(content)
	stored, err := command.Output()
	require.NoError(t, err)
	return stored
}

func TestBzip2WithManyBlocksAndStreams(t *testing.T) {
	testenv.Slow(t)
	first, second := random(1, 450_000), random(2, 150_000)
	empty := toBzip2(t, nil)
	stored := slices.Concat(empty, toBzip2(t, first), empty, empty, toBzip2(t, second), empty)
	var content bytes.Buffer
	require.NoError(t, readBack(t, stored, &content))
	require.True(t, bytes.Equal(slices.Concat(first, second), content.Bytes()))
	require.NoError(t, readBack(t, empty, io.Discard))

	for at := 1000; at < len(stored); at += 99_991 {
		require.ErrorIs(t, readBack(t, stored[:at], io.Discard), io.ErrUnexpectedEOF, "cut at %d", at)
		damaged := slices.Clone(stored)
		damaged[at] ^= 1
		require.Error(t, readBack(t, damaged, io.Discard), "damaged at %d", at)
		require.Error(t, readBack(t, slices.Concat(stored[:at], stored), io.Discard), "cut at %d, then joined", at)
	}
}

func TestBzip2StopsEarlyWithoutACleanEnd(t *testing.T) {
	url := serve(t, whole(bytes.Repeat(toBzip2(t, random(1, 100_000)), 30)))
	ctx, cancel := context.WithCancel(t.Context())
	file, err := Open(ctx, url)
	require.NoError(t, err)
	_, err = file.Read(make([]byte, 1))
	require.NoError(t, err)
	cancel()
	_, err = io.Copy(io.Discard, file)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, file.Close())

	assert.NoError(t, Read(t.Context(), url, func(content io.Reader) error {
		_, _, err := Peek(content)
		return err
	}))
}
