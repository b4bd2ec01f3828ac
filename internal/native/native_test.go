package native

import (
	"bytes"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/schema"
)

var labelled = schema.Table{Columns: []schema.Column{{Name: "ttl", Type: "UInt8"}, {Name: "labels", Type: LabelsType}}}

// twoBlocks holds four rows, with 1, 0, 1 and 0 labels.
func twoBlocks() []byte {
	var b proto.Buffer
	for range 2 {
		b.PutRaw([]byte{2, 2})
		b.PutString("ttl")
		b.PutString("UInt8")
		b.PutRaw([]byte{1, 2})
		b.PutString("labels")
		b.PutString(LabelsType)
		b.PutUInt64(1)
		b.PutUInt64(1)
		b.PutRaw([]byte{9, 0, 0, 0, 1, 1, 64})
	}
	return b.Buf
}

func TestNativeDataThatIsCutAnywhereIsIncomplete(t *testing.T) {
	block, err := NewBlock(labelled, labelled.Inserted())
	require.NoError(t, err)
	data, send := twoBlocks(), func() error { return nil }
	for cut := range data {
		require.ErrorIs(t, block.Relay(bytes.NewReader(data[:cut]), 4, send), ErrIncomplete, "cut at %d", cut)
	}
	require.NoError(t, block.Relay(bytes.NewReader(data), 4, send))
	require.Equal(t, []byte{2, 0, 0, 0, 0, 0, 0, 0}, block.Columns[1].Runs[0][24:], "offsets run on across blocks")
}

func TestNativeLimits(t *testing.T) {
	block, err := NewBlock(labelled, labelled.Inserted())
	require.NoError(t, err)
	for want, data := range map[string][]byte{
		"rows is more than expected": {2, 0x81, 0x80, 0x80, 2},
		"is too long":                {2, 1, 0xff, 0xff, 0xff, 0x7f},
		"impossible array offset":    bytes.Replace(twoBlocks(), []byte{1, 0, 0, 0, 0, 0, 0, 0}, []byte{1, 0, 0, 0, 0, 0, 1, 0}, 2),
		`is "ttl" "Int16"`:           bytes.Replace(twoBlocks(), []byte("UInt8"), []byte("Int16"), 1),
	} {
		require.ErrorContains(t, block.Relay(bytes.NewReader(data), 1<<40, nil), want)
	}
}

func FuzzFrames(f *testing.F) {
	frame := compress.NewWriter(0, compress.LZ4)
	require.NoError(f, frame.Compress(twoBlocks()))
	f.Add(frame.Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > 1 && checkFrames(data) == nil {
			require.Error(t, checkFrames(data[:len(data)-1]))
		}
	})
}

func FuzzNative(f *testing.F) {
	f.Add(twoBlocks())
	block, err := NewBlock(labelled, labelled.Inserted())
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := block.Relay(bytes.NewReader(data), 4, func() error { return nil }); err != nil {
			require.ErrorIs(t, err, ErrIncomplete)
			return
		}
		require.Equal(t, 4, block.Columns[0].Rows())
		require.Equal(t, 4, block.Columns[1].Rows())
	})
}
