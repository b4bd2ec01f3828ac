package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/mpat-go/mpat/internal/web"
)

// downloads has the retry settings for reading a URL. The attempts span about half a minute. Tests shorten the times.
var downloads = web.Options{Attempts: 7, RetryDelay: 500 * time.Millisecond, IdleTimeout: time.Minute}

var errBadURL = errors.New("not a valid http or https URL")

var scheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)

// IsURL reports whether a location is a URL rather than a path.
func IsURL(location string) bool { return scheme.MatchString(location) }

// Name returns a location as messages and a table's history may show it: a path
// as it is, and a URL without its user, password and query.
func Name(location string) string {
	if !IsURL(location) {
		return location
	}
	u, err := url.Parse(location)
	if err != nil {
		return scheme.FindString(location) + "..."
	}
	return web.Redact(u)
}

// Names returns the [Name] of each location.
func Names(locations []string) []string {
	names := make([]string, len(locations))
	for i, location := range locations {
		names[i] = Name(location)
	}
	return names
}

// Named adds the [Name] of a location to an error about its content. An error that already names
// a file, as those of [Open] do, is returned unchanged, and so is nil.
func Named(location string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return &fs.PathError{Op: "read", Path: Name(location), Err: err}
}

func parseURL(location string) (*url.URL, error) {
	u, err := web.ParseEndpoint(location)
	if err != nil {
		return nil, Named(location, errBadURL)
	}
	return u, nil
}

// openStored returns the bytes at a location without decompressing them. A read that is
// waiting for a pipe or a server fails when ctx ends.
func openStored(ctx context.Context, location string) (io.ReadCloser, error) {
	if IsURL(location) {
		client, err := web.NewClient(web.Options{Endpoint: location}, downloads)
		if err != nil {
			return nil, Named(location, errBadURL)
		}
		return client.Download(ctx, client.Endpoint), nil
	}
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) }) // fails for a regular file, which never blocks
	return file, nil
}
