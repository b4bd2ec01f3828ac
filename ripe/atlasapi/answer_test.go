package atlasapi

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

func TestAnAnswerThatIsCutAnywhereCanBeRetried(t *testing.T) {
	const whole = ` [{"timestamp":1,"dst_name":"a\"]}"},` + "\n" + `{"timestamp":2,"result":[{"hop":1,"result":[{"x":"*"}]}]}]`
	decode := func(text string, end io.Reader) (int, error) {
		body := iotest.HalfReader(io.MultiReader(strings.NewReader(text), end))
		results, err := mpat.Collect(t.Context(), (&Client{web: new(web.Client)}).decodeAnswer(body, func() {}))
		return len(results), err
	}
	for size := range len(whole) {
		for _, end := range []io.Reader{
			strings.NewReader(""), iotest.ErrReader(io.ErrUnexpectedEOF),
			strings.NewReader("<h1>Server Error</h1>"), strings.NewReader(`{"error":{"status":500,"title":"Server Error"}}`),
		} {
			_, err := decode(whole[:size], end)
			require.Error(t, err, whole[:size])
			require.False(t, retry.IsPermanent(err), "%s: %v", whole[:size], err)
		}
	}
	results, err := decode(whole, strings.NewReader("\n"))
	require.NoError(t, err)
	assert.Equal(t, 2, results)

	_, err = decode(whole, strings.NewReader(`{"error":{"status":500,"title":"Server Error"}}`))
	require.ErrorContains(t, err, "the answer broke off: Server Error")
}
