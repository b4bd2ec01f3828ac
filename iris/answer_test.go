package iris

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/native"
)

func readAnswer(wire io.Reader, encoding string) ([]byte, error) {
	a := newAnswer(io.NopCloser(wire), encoding)
	defer a.close()
	return io.ReadAll(io.LimitReader(a, 64<<20))
}

func TestExceptionIsFoundWhereverReadsEnd(t *testing.T) {
	for _, size := range []int{0, 1, native.TailBytes - 20, native.TailBytes, 2*native.TailBytes - 20, 2 * native.TailBytes, 5 * native.TailBytes} {
		data := bytes.Repeat([]byte{0xff}, size)
		broken := append(bytes.Clone(data), "Code: 210. DB::NetException: gone\n"+string(make([]byte, 16<<10))...)
		for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			content, err := readAnswer(wrap(bytes.NewReader(data)), "")
			require.NoError(t, err)
			assert.Len(t, content, size)
			_, err = readAnswer(wrap(bytes.NewReader(broken)), "")
			assert.Equal(t, native.Exception("Code: 210. DB::NetException: gone"), err)
		}
	}
}

func TestZstdCutAtEveryOffsetFails(t *testing.T) {
	whole := zstd.EncodeTo(nil, bytes.Repeat([]byte("some rows "), 30_000))
	for size := 1; size < len(whole); size++ {
		_, err := readAnswer(bytes.NewReader(whole[:size]), "zstd")
		require.Error(t, err, size)
	}
}

func TestOnlyNumbersAndAddressesReturnAsSQL(t *testing.T) {
	k, err := parseKey([]string{"17", "::ffff:1.2.3.4", "fe80::1%') OR 1"})
	require.NoError(t, err)
	assert.Equal(t, key{"17", "toIPv6('::ffff:1.2.3.4')", "toIPv6('fe80::1')"}, k)
	_, err = parseKey([]string{"1 OR 1"})
	require.Error(t, err)
}

func FuzzAnswer(f *testing.F) {
	f.Add(zstd.EncodeTo(nil, []byte("rows")), "zstd")
	f.Add([]byte("rowsCode: 1. DB::Exception: x"), "")
	f.Add([]byte{0x1f, 0x8b}, "gzip")
	f.Fuzz(func(t *testing.T, wire []byte, encoding string) {
		if content, err := readAnswer(bytes.NewReader(wire), encoding); err == nil && len(content) < native.TailBytes {
			assert.NotRegexp(t, `Code: \d+\. DB::\w*Exception: `, string(content))
		}
	})
}
