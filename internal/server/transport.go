package server

import (
	"io"
	"net/http"
	"strings"

	"github.com/mpat-go/mpat/internal/web"
)

// A discreetTransport keeps request URLs out of errors when the DSN is HTTP. Each URL holds the login and several
// hundred characters of settings. Doing this below the driver also covers the statements that users run on the
// connection themselves.
type discreetTransport struct{ *http.Transport }

func newDiscreetTransport(transport *http.Transport) (http.RoundTripper, error) {
	return discreetTransport{transport}, nil
}

func (t discreetTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(request.Clone(request.Context()))
	if err != nil {
		// http.Client is about to put this URL in its error. Changing it is safe, because only the clone was sent.
		request.URL.User, request.URL.RawQuery = nil, ""
		return nil, err
	}
	header := response.Header
	if response.StatusCode >= 400 && header.Get("X-ClickHouse-Exception-Code") == "" && header.Get("Content-Encoding") == "" {
		// This error page is from a proxy, not from ClickHouse. It may quote the request with its credentials, and the
		// driver would put all of it in the error.
		defer func(body io.Closer) { _ = body.Close() }(response.Body)
		page, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status says enough if this fails
		secrets := append(web.SecretsInAuthorization(request.Header.Get("Authorization")), request.Header.Get("X-ClickHouse-Key"))
		response.Body = io.NopCloser(strings.NewReader(web.Excerpt(page, secrets...)))
	}
	return response, nil
}
