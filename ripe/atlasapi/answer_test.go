package atlasapi

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoResults = ` [{"timestamp":1,"dst_name":"a\"]}"},` + "\n" + `{"timestamp":2,"result":[{"hop":1,"result":[{"x":"*"}]}]}]`

func split(text string) (elements []string, err error) {
	err = splitArray(iotest.HalfReader(strings.NewReader(text)), func(batch []element) error {
		for _, e := range batch {
			elements = append(elements, strings.TrimSpace(string(e.json)))
		}
		return nil
	})
	return elements, err
}

func TestAnAnswerThatIsCutAnywhereIsAnError(t *testing.T) {
	for size := range len(twoResults) {
		_, err := split(twoResults[:size])
		require.Error(t, err, twoResults[:size])
	}
	elements, err := split(twoResults + "\n")
	require.NoError(t, err)
	assert.Len(t, elements, 2)

	_, err = split(twoResults + `{"error":{"status":500}}`)
	require.ErrorIs(t, err, errBrokeOff, "text after the list may be a report of a failure")
}

func FuzzAnswersAreSplitAsByEncodingJSON(f *testing.F) {
	f.Add(twoResults)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := split(text)
		var want []json.RawMessage
		if json.Unmarshal([]byte(text), &want) != nil || want == nil {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Len(t, got, len(want))
		for i := range want {
			require.Equal(t, string(want[i]), got[i])
		}
	})
}
