package atlasapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/mpat-go/mpat/internal/web"
)

// The reasons why a measurement cannot be fetched. Match them with [errors.Is].
var (
	ErrNotFound      = errors.New("there is no such measurement")
	ErrDenied        = errors.New("access is denied")
	ErrNotTraceroute = errors.New("only traceroutes can be fetched")
)

// explain shortens the text of an HTTP error to the reason that Atlas gave, and adds what the
// user can do about it.
func (c *Client) explain(status *web.StatusError) error {
	status.Message = cmp.Or(c.web.Excerpt(reasonIn(status.Body)), status.Message)
	denied := web.HasStatus(status, http.StatusUnauthorized, http.StatusForbidden)
	switch {
	case status.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w (%w)", ErrNotFound, status)
	case denied && !c.hasKey:
		return fmt.Errorf("%w; a measurement that is not public needs an API key, from ATLAS_API_KEY (%w)", ErrDenied, status)
	case denied:
		return fmt.Errorf("%w; the API key is wrong, has expired or may not read this measurement (%w)", ErrDenied, status)
	}
	return status
}

// A failure is the JSON object with which Atlas describes an error.
type failure struct {
	Title, Detail string
	Errors        []struct {
		Source struct{ Parameter string }
		Detail string
	}
}

// reasonIn returns the reason in one of Atlas's error objects, or "" for any other text.
// The keys of the failure may be under "error" or at the top.
func reasonIn(text []byte) string {
	var body struct {
		failure
		Error failure
	}
	if json.Unmarshal(text, &body) != nil {
		return ""
	}
	return cmp.Or(body.Error.reason(), body.reason())
}

func (f failure) reason() string {
	reasons := []string{cmp.Or(f.Detail, f.Title)}
	for _, e := range f.Errors {
		reasons = append(reasons, "("+strings.TrimPrefix(e.Source.Parameter+": "+e.Detail, ": ")+")")
	}
	return strings.Join(reasons, " ")
}
