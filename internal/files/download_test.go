package files

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func init() { downloads.RetryDelay = time.Microsecond }

// serve answers each request with the next handler, and repeats the last handler after that.
func serve(t *testing.T, handlers ...http.HandlerFunc) string {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/file"
}

// whole serves a file as a good server does, with headers given as name and value.
func whole(content []byte, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		modified, _ := http.ParseTime(w.Header().Get("Last-Modified"))
		http.ServeContent(w, r, "", modified, bytes.NewReader(content))
	}
}

type cuttingWriter struct {
	http.ResponseWriter

	left int
}

func (w *cuttingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; n < len(p) {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func cut(after int, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler(&cuttingWriter{w, after}, r) }
}

// with sets a header of the request, as if the server misread it.
func with(name, value string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(name, value)
		handler(w, r)
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), code) }
}

func chunked(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }
}

// hangingUp marks the end of the body only by closing the connection.
func hangingUp(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Transfer-Encoding", "identity")
		_, _ = w.Write(content)
	}
}

func random(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

func TestDownloadGivesOneVersionOrFails(t *testing.T) {
	const longAgo = "Mon, 02 Jan 2006 15:04:05 GMT"
	one, two := random(1, 100_000), random(2, 100_000)
	tagged, changed := whole(one, "ETag", `"1"`), whole(two, "ETag", `"2"`)
	now := time.Now().UTC().Format(http.TimeFormat)
	type handlers = []http.HandlerFunc
	for name, c := range map[string]struct {
		handlers handlers
		fails    string
	}{
		"resumed by ETag, more often than there are attempts": {handlers: handlers{cut(5000, tagged)}},
		"resumed by date":             {handlers: handlers{cut(5000, whole(one, "Last-Modified", longAgo))}},
		"no validator":                {handlers: handlers{cut(5000, whole(one)), cut(100, whole(one)), whole(one)}},
		"Range ignored":               {handlers: handlers{cut(5000, tagged), with("Range", "", tagged)}},
		"wrong range":                 {handlers: handlers{cut(5000, tagged), with("Range", "bytes=10-", tagged), tagged}},
		"short range":                 {handlers: handlers{cut(5000, tagged), with("Range", "bytes=5000-5999", tagged), tagged}},
		"same file with a new ETag":   {handlers: handlers{cut(5000, tagged), whole(one, "ETag", `"2"`)}},
		"busy":                        {handlers: handlers{status(503), cut(5000, tagged), status(429), tagged}},
		"chunked":                     {handlers: handlers{cut(5000, chunked(one)), chunked(one)}},
		"no length":                   {handlers: handlers{hangingUp(nil), hangingUp(one[:5000]), hangingUp(one[:100]), hangingUp(one)}},
		"changed":                     {handlers{cut(5000, tagged), changed}, "changed"},
		"shrunk":                      {handlers{cut(5000, tagged), with("If-Range", "", whole(one[:10]))}, "changed"},
		"changed, If-Range ignored":   {handlers{cut(5000, tagged), with("If-Range", "", changed)}, "changed"},
		"changed under one weak ETag": {handlers{cut(5000, whole(one, "ETag", `W/"1"`)), whole(two, "ETag", `W/"1"`)}, "changed"},
		"changed within a second":     {handlers{cut(5000, whole(one, "Last-Modified", now, "Date", now)), whole(two, "Last-Modified", now)}, "changed"},
		"always cut":                  {handlers{cut(5000, whole(one))}, "unexpected EOF"},
		"gone":                        {handlers{cut(5000, tagged), status(404), tagged}, "404"},
		"no content":                  {handlers{status(204)}, "204"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []byte
			err := Read(t.Context(), serve(t, c.handlers...), func(r io.Reader) (err error) {
				got, err = io.ReadAll(r)
				return err
			})
			assert.True(t, bytes.HasPrefix(one, got))
			if c.fails != "" {
				require.ErrorContains(t, err, c.fails)
				require.NotErrorIs(t, err, io.EOF)
				return
			}
			require.NoError(t, err)
			assert.Len(t, got, len(one))
		})
	}
}

func TestDownloadKeepsCredentialsOutOfErrors(t *testing.T) {
	secret := func(url string) string { return strings.Replace(url, "//", "//me:secret@", 1) + "?key=secret" }
	var password, key string
	refusing := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ = r.BasicAuth()
		key = r.FormValue("key")
		status(403)(w, r)
	})
	dropping := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, url := range []string{refusing, dropping, refusing + "%zz", strings.Replace(refusing, "http", "ftp", 1)} {
		_, err := Open(t.Context(), secret(url))
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, 1, strings.Count(err.Error(), "://"), "%v", err)
	}
	assert.Equal(t, []string{"secret", "secret"}, []string{password, key})
}

func TestDownloadOutlivesAStall(t *testing.T) {
	defer func(idle time.Duration) { downloads.IdleTimeout = idle }(downloads.IdleTimeout)
	downloads.IdleTimeout = 300 * time.Millisecond
	file, err := Open(t.Context(), serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, whole([]byte(text))))
	require.NoError(t, err)
	got, err := io.ReadAll(file)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	assert.Equal(t, text, string(got))
}

func TestDistinctKnowsURLs(t *testing.T) {
	const url = "https://example.org/a"
	got, err := Distinct(t.Context(), []string{url, "https://me@EXAMPLE.org/a#top", url + "?day=2"})
	require.NoError(t, err)
	assert.Equal(t, []string{url, url + "?day=2"}, got)
	_, err = Distinct(t.Context(), []string{"https://"})
	require.ErrorContains(t, err, "not a valid")
}
