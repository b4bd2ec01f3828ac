package conventions

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/store"
)

const secret = "s3cret-w0rd"

// A read creates a client from the options that all clients share, and reads its source to the end.
type read func(ctx context.Context, options web.Options) error

// reader returns the read for one client. It copies the shared options into the client's own by
// field name, so it panics if the client lacks one of them.
func reader[O, C, T any](options O, newClient func(O) (C, error), source func(C) mpat.Source[T]) read {
	return func(ctx context.Context, shared web.Options) error {
		for field, value := range reflect.ValueOf(shared).Fields() {
			reflect.ValueOf(&options).Elem().FieldByName(field.Name).Set(value)
		}
		client, err := newClient(options)
		if err == nil {
			_, err = mpat.Collect(ctx, source(client))
		}
		return err
	}
}

var clients = map[string]read{
	"iris": reader(iris.Options{Username: "me", Password: secret}, iris.NewClient, func(c *iris.Client) mpat.Source[iris.Result] {
		return c.Results(iris.ByTable("results"), iris.FetchOptions{})
	}),
	"retina": reader(retina.Options{}, retina.NewClient, func(c *retina.Client) mpat.Source[fie.FIE] { return c.FIEs() }),
	"ripe":   reader(ripe.Options{}, ripe.NewClient, func(c *ripe.Client) mpat.Source[ripe.Prefix] { return c.ASNs(3356) }),
	"atlasapi": reader(atlasapi.Options{Key: secret}, atlasapi.NewClient, func(c *atlasapi.Client) mpat.Source[atlas.Result] {
		return c.Results(atlasapi.Selection{Measurements: []int{5001}}, atlasapi.FetchOptions{})
	}),
	"archive": reader(archive.Options{}, archive.NewClient, func(c *archive.Client) mpat.Source[archive.Trace] {
		day := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
		return c.Traces(archive.Selection{From: day, To: day}, archive.FetchOptions{})
	}),
}

// serve returns the URL of a server, with a secret in its login and in a long query.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//me:"+secret+"@", 1) + "/?token=" + secret + "&padding=" + strings.Repeat("x", 600)
}

// quoting answers with an error page that quotes the request's credentials and URL, as a proxy may.
func quoting(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintln("refused:", r.Header.Get("Authorization"), password, r.PostFormValue("password"), r.URL), code)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// assertDiscreet checks that neither an error's text nor a url.Error that it wraps shows the secret.
func assertDiscreet(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	text := err.Error()
	if inner, ok := errors.AsType[*url.Error](err); ok {
		text += inner.URL
	}
	assert.NotContains(t, text, secret)
	assert.NotContains(t, text, strings.TrimPrefix(web.BasicAuth("me", secret), "Basic "))
	assert.NotRegexp(t, `\?\w+=`, text)
}

func assertStatus(t *testing.T, code int, err error) {
	t.Helper()
	assertDiscreet(t, err)
	status, ok := errors.AsType[*mpat.HTTPError](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, code, status.StatusCode)
	assertDiscreet(t, status)
}

func TestEveryClientGivesTheStatusByType(t *testing.T) {
	for name, read := range clients {
		for _, code := range []int{400, 401, 403, 404, 429, 503} {
			t.Run(fmt.Sprint(name, "/", code), func(t *testing.T) {
				assertStatus(t, code, read(t.Context(), web.Options{Endpoint: serve(t, quoting(code)), Attempts: 2, RetryDelay: 1}))
			})
		}
	}
}

func TestAFileByURLGivesTheStatusByType(t *testing.T) {
	_, err := mpat.Collect(t.Context(), rib.Files(serve(t, quoting(404))))
	assertStatus(t, 404, err)
}

func TestNoClientShowsAURLWhenTheConnectionFails(t *testing.T) {
	badRedirect := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/%zz?token="+secret)
		w.WriteHeader(http.StatusFound)
	}
	for name, read := range clients {
		t.Run(name, func(t *testing.T) {
			for _, handler := range []http.HandlerFunc{hangUp, badRedirect} {
				assertDiscreet(t, read(t.Context(), web.Options{Endpoint: serve(t, handler), Attempts: 2, RetryDelay: 1}))
			}
		})
	}
}

func TestAnHTTPDSNStaysOutOfErrors(t *testing.T) {
	for _, handler := range []http.HandlerFunc{hangUp, quoting(502)} {
		_, err := store.Open(t.Context(), serve(t, handler), store.Options{})
		assertDiscreet(t, err)
		assert.Less(t, len(err.Error()), 300, "%v", err)
	}
}
