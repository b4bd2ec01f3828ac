package jsonread

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The splitter must cut any array of objects where encoding/json does.
func FuzzSplit(f *testing.F) {
	f.Add([]byte(`[{"a":"}\\","b":{"c":["\"{"]}} ,` + "\n" + `{}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := NewSplitter(bufio.NewReaderSize(bytes.NewReader(data), 16), "record")
		var got, want []json.RawMessage
		record, err := s.Next()
		for ; err == nil; record, err = s.Next() {
			got = append(got, record.JSON)
		}
		isOther := func(value json.RawMessage) bool { return value[0] != '{' }
		if json.Unmarshal(data, &want) == nil && len(want) > 0 && !slices.ContainsFunc(want, isOther) {
			require.Equal(t, io.EOF, err)
			require.Equal(t, want, got)
		}
	})
}
