package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// get serves the handler, and reads its answer through a URL that holds credentials.
func get(t *testing.T, idle, pause time.Duration, handler http.HandlerFunc) (string, error) {
	server := httptest.NewServer(handler)
	defer server.Close()
	address := strings.Replace(server.URL, "//", "//me:secret@", 1) + "/path?key=secret"
	client, err := NewClient(Options{Endpoint: address, IdleTimeout: idle}, Options{})
	require.NoError(t, err)
	response, err := client.Get(t.Context(), client.Endpoint)
	if err != nil {
		assert.NotContains(t, err.Error(), "secret")
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	time.Sleep(pause)
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestIdleTimeoutCoversHeadersAndBody(t *testing.T) {
	for _, headers := range []bool{false, true} {
		_, err := get(t, 100*time.Millisecond, 0, func(w http.ResponseWriter, r *http.Request) {
			if headers {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		assert.ErrorIs(t, err, ErrIdle)
		assert.NotErrorIs(t, err, context.Canceled)
	}
}

func TestSlowAnswerAndSlowReaderAreNotIdle(t *testing.T) {
	body, err := get(t, 500*time.Millisecond, 600*time.Millisecond, func(w http.ResponseWriter, _ *http.Request) {
		for range 25 {
			_, _ = io.WriteString(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	})
	require.NoError(t, err)
	assert.Len(t, body, 25)
}

func TestStatusError(t *testing.T) {
	_, err := get(t, time.Minute, 0, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		http.Error(w, "too\n\x1bfast "+strings.Repeat("x", 1<<20), http.StatusTooManyRequests)
	})
	status, ok := errors.AsType[*StatusError](err)
	require.True(t, ok)
	assert.Equal(t, 7*time.Second, status.RetryAfter)
	assert.Len(t, status.Body, maxErrorBody)
	assert.Contains(t, err.Error(), "/path: 429 Too Many Requests: too fast xxx")
	assert.Less(t, len(err.Error()), 500)
}

func TestParseEndpoint(t *testing.T) {
	for _, text := range []string{"", "example.org", "ftp://example.org", "http://", "http://me:secret@a b"} {
		_, err := ParseEndpoint(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "secret")
	}
	u, err := ParseEndpoint("https://me:secret@example.org:8443/api?key=secret")
	require.NoError(t, err)
	assert.Equal(t, "https://example.org:8443/api", Redact(u))
}

func TestRetryAfterMayBeADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, time.Minute, retryAfter(time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)))
	})
}
