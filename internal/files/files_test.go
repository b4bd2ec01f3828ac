package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"
)

const text = "one line\n"

func compressed(t *testing.T) map[string][]byte {
	var gzipped, xzipped bytes.Buffer
	xzWriter, err := xz.WriterConfig{DictCap: 4096}.NewWriter(&xzipped)
	require.NoError(t, err)
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), xzWriter} {
		_, err := io.WriteString(w, text)
		require.NoError(t, err)
		require.NoError(t, w.Close())
	}
	return map[string][]byte{
		"gzip": gzipped.Bytes(), "xz": xzipped.Bytes(), "zstd": zstd.EncodeTo(nil, []byte(text)),
		"bzip2": []byte("\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x33\xfc\x0c\xc5\x00\x00\x04\x51\x00\x00\x10\x40\x00\x02" +
			"\x25\xa0\x00\x31\x0c\x00\xd0\xd3\xd1\xc8\x47\x92\x51\x77\x24\x53\x85\x09\x03\x3f\xc0\xcc\x50"),
	}
}

func readBack(t *testing.T, stored []byte, to io.Writer) error {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, stored, 0o600))
	r, err := Open(t.Context(), path)
	if err == nil {
		_, err = io.Copy(to, r)
		require.NoError(t, r.Close())
	}
	if err != nil {
		assert.Equal(t, 1, strings.Count(err.Error(), path), "the error names the file once: %v", err)
	}
	return err
}

func TestOpenReadsJoinedStreams(t *testing.T) {
	forms := compressed(t)
	forms["plain"] = []byte(text)
	for name, stored := range forms {
		var content strings.Builder
		require.NoError(t, readBack(t, bytes.Repeat(stored, 2), &content), name)
		assert.Equal(t, text+text, content.String(), name)
	}
}

func TestCutFilesAreErrors(t *testing.T) {
	for name, stored := range compressed(t) {
		for size := 6; size < len(stored); size++ {
			assert.Error(t, readBack(t, stored[:size], io.Discard), "%s cut at %d of %d", name, size, len(stored))
		}
	}
}

func TestJoinedFilesCutInTheLastAreErrors(t *testing.T) {
	for name, stored := range compressed(t) {
		joined := bytes.Repeat(stored, 2)
		for size := len(stored) + 1; size < len(joined); size++ {
			assert.Error(t, readBack(t, joined[:size], io.Discard), "%s cut at %d of %d", name, size, len(joined))
		}
	}
}

func TestPeekShowsDecompressedContent(t *testing.T) {
	for name, stored := range compressed(t) {
		require.NoError(t, Read(t.Context(), serve(t, whole(stored)), func(content io.Reader) error {
			head, content, err := Peek(content)
			require.NoError(t, err)
			assert.Equal(t, text, string(head), name)
			all, err := io.ReadAll(content)
			assert.Equal(t, text, string(all), name)
			return err
		}))
	}
}

func TestOpenReadsWhatPzstdWrites(t *testing.T) {
	const skippableFrame = "\x50\x2a\x4d\x18\x04\x00\x00\x00size"
	var got bytes.Buffer
	require.NoError(t, readBack(t, zstd.EncodeTo([]byte(skippableFrame), []byte("content")), &got))
	assert.Equal(t, "content", got.String())
}

func TestExpansionIsLimited(t *testing.T) {
	mebibyte := zstd.EncodeTo(nil, make([]byte, 1<<20))
	require.NoError(t, readBack(t, bytes.Repeat(mebibyte, 64), io.Discard))
	require.ErrorIs(t, readBack(t, bytes.Repeat(mebibyte, 10_000), io.Discard), ErrTooLarge)
}

func TestOpenRefusesWhatIsNoFile(t *testing.T) {
	folder := t.TempDir()
	_, err := Open(t.Context(), filepath.Join(folder, "absent"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Open(t.Context(), folder)
	require.ErrorContains(t, err, folder)
}

func TestCreateReplacesOnlyAtCommit(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "out")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	for _, step := range []struct {
		end  func(*Pending) error
		want string
	}{{(*Pending).Abort, "old"}, {(*Pending).Commit, "new"}} {
		file, err := Create(path)
		require.NoError(t, err)
		_, err = file.WriteString("new")
		require.NoError(t, err)
		require.NoError(t, step.end(file))
		require.NoError(t, file.Abort())

		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, step.want, string(content))
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Len(t, entries, 1)
		info, err := entries[0].Info()
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode())
	}
}

func TestCreateErrorsNameTheDestination(t *testing.T) {
	folder := t.TempDir()
	_, err := Create(folder)
	require.ErrorContains(t, err, "not a regular file")
	path := filepath.Join(folder, "absent", "out")
	_, err = Create(path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, path+":")
}

func TestGzipWriterKeepsOrderAcrossMembers(t *testing.T) {
	for _, size := range []int{0, 1, memberSize, 7*memberSize + 3} {
		plain := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(plain)
		var stored, content bytes.Buffer
		w := NewGzipWriter(&stored)
		for piece := range slices.Chunk(plain, 1000) {
			_, err := w.Write(piece)
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())
		require.True(t, bytes.HasPrefix(stored.Bytes(), []byte("\x1f\x8b")))
		require.NoError(t, readBack(t, stored.Bytes(), &content))
		require.True(t, bytes.Equal(plain, content.Bytes()), "%d bytes", size)
	}
}

func TestGzipWriterReportsAFailedWrite(t *testing.T) {
	from, to := io.Pipe()
	require.NoError(t, from.Close())
	require.ErrorIs(t, NewGzipWriter(to).Close(), io.ErrClosedPipe)
}

func TestReadEndsWithItsContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, bytes.Repeat(zstd.EncodeTo(nil, make([]byte, 1<<20)), 1000), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Read(ctx, path, func(content io.Reader) error {
		cancel()
		_, err := io.Copy(io.Discard, content)
		return err
	})
	require.ErrorIs(t, err, context.Canceled)
}

func TestReadLeavesAPipeThatStaysOpen(t *testing.T) {
	for name, stored := range compressed(t) {
		from, to, err := os.Pipe()
		require.NoError(t, err)
		_, err = to.Write(stored)
		require.NoError(t, err)
		require.NoError(t, Read(t.Context(), fmt.Sprint("/dev/fd/", from.Fd()), func(io.Reader) error { return nil }), name)
		require.NoError(t, errors.Join(from.Close(), to.Close()))
	}
}
