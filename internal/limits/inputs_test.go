package limits_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"
)

// An input writes a file and returns its path.
type input func(t *testing.T) string

// repeated is head and then n times unit.
func repeated(head, unit string, n int) input {
	return func(t *testing.T) string {
		t.Helper()
		path := filepath.Join(t.TempDir(), "input")
		require.NoError(t, os.WriteFile(path, []byte(head+strings.Repeat(unit, n)), 0o600))
		return path
	}
}

// endless is a sparse file of four times the memory cap: head, and then zeros.
func endless(head string) input {
	return func(t *testing.T) string {
		t.Helper()
		path := repeated(head, "", 0)(t)
		require.NoError(t, os.Truncate(path, 4*memoryCap))
		return path
	}
}

// hugePing starts a warts record of 4 GiB. The decoder skips pings, so only the limit on expansion applies.
const hugePing = "\x12\x05\x00\x07\xff\xff\xff\xff"

// bomb is hugePing and 1 GiB of zeros, as concatenated compressed streams.
func bomb(compress func(t *testing.T, content []byte) []byte) input {
	return func(t *testing.T) string {
		t.Helper()
		return repeated(string(compress(t, []byte(hugePing))), string(compress(t, make([]byte, 1<<20))), 1024)(t)
	}
}

// bzip2Bomb is a bomb from ready-made streams, as Go has no writer for bzip2.
func bzip2Bomb(t *testing.T) string {
	t.Helper()
	ping, err := hex.DecodeString("425a6839314159265359c64c79740000026000c28010000000a0002183419a0819567177245385090c64c79740")
	require.NoError(t, err)
	zeros, err := hex.DecodeString("425a6839314159265359a23d4b580040404080c00000040008200030cc0529a60100d8808078bb9229c2848511ea5ac0")
	require.NoError(t, err)
	return repeated(string(ping), string(zeros), 128)(t) // of 8 MiB each
}

func toGzip(t *testing.T, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func toXZ(t *testing.T, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := xz.WriterConfig{DictCap: 1 << 16, NoCheckSum: true}.NewWriter(&out)
	require.NoError(t, err)
	_, err = w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func toZstd(_ *testing.T, content []byte) []byte { return zstd.EncodeTo(nil, content) }

// xzWithHugeDictionary asks for 1 GiB in the header of its block.
func xzWithHugeDictionary(t *testing.T) string {
	t.Helper()
	stream := toXZ(t, []byte(hugePing))
	header := stream[12:24]
	header[4] = 36
	binary.LittleEndian.PutUint32(header[8:], crc32.ChecksumIEEE(header[:8]))
	return repeated(string(stream), "", 0)(t)
}
