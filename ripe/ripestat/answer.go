package ripestat

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// timeLayout is RIPEstat's time format, which is in UTC and names no zone.
const timeLayout = "2006-01-02T15:04:05"

// An answer is what one AS originated in a snapshot.
type answer struct {
	snapshot, fetched time.Time
	networks          []netip.Prefix // sorted, each once
	unlisted          int            // how many more prefixes RIPEstat counts than it lists
	warning           string
}

// A response is the JSON body that RIPEstat sends, for a success or an error.
type response struct {
	Status     string     `json:"status"`
	StatusCode int        `json:"status_code"`
	CallStatus string     `json:"data_call_status"`
	Messages   [][]string `json:"messages"`
	Data       struct {
		Resource  string             `json:"resource"`
		QueryTime string             `json:"query_time"`
		Earliest  string             `json:"earliest_time"`
		Latest    string             `json:"latest_time"`
		Prefixes  byFamily[[]string] `json:"prefixes"`
		Counts    byFamily[int]      `json:"counts"`
	} `json:"data"`
}

type byFamily[T any] map[string]struct {
	Originating T `json:"originating"`
}

// parseAnswer decodes a response. It fails unless the response is complete, is about the AS,
// and is from the wanted snapshot. A zero wanted accepts any snapshot.
func parseAnswer(body []byte, asn uint32, wanted time.Time) (answer, error) {
	var r response
	if err := json.Unmarshal(body, &r); err != nil {
		return answer{}, fmt.Errorf("the answer is not RIPEstat's JSON (%w): %.80q", err, body)
	}
	if err := r.checkStatus(); err != nil {
		return answer{}, err
	}
	data := &r.Data
	if data.QueryTime == "" || data.Prefixes["v4"].Originating == nil && data.Prefixes["v6"].Originating == nil {
		return answer{}, fmt.Errorf("the answer has no prefix lists or no query time%s", r.reason())
	}
	if strings.TrimPrefix(data.Resource, "AS") != fmt.Sprint(asn) {
		return answer{}, fmt.Errorf("the answer is about another resource, %.40q", data.Resource)
	}
	served, err := time.Parse(timeLayout, strings.TrimSuffix(data.QueryTime, "Z"))
	if err != nil {
		return answer{}, fmt.Errorf("the answer's query time: %w", err)
	}
	if !wanted.IsZero() && !served.Equal(wanted) {
		return answer{}, retry.Permanent(fmt.Errorf("%w: asked for %s, it served %s; it offers %s", ErrNoSnapshot,
			wanted.Format(timeLayout), served.Format(timeLayout), web.Excerpt([]byte(data.Earliest+" to "+data.Latest))))
	}
	networks, err := r.networks()
	return answer{snapshot: served, fetched: time.Now().UTC(), networks: networks, unlisted: r.unlisted(), warning: r.warning()}, err
}

func (r *response) checkStatus() error {
	switch {
	case r.Status == "maintenance" || strings.HasPrefix(r.CallStatus, "maintenance"):
		return fmt.Errorf("%w%s", ErrMaintenance, r.reason())
	case r.Status == "ok":
		return nil
	}
	err := fmt.Errorf("the answer's status is %.40q%s", r.Status, r.reason())
	if r.StatusCode == http.StatusBadRequest {
		return retry.Permanent(err)
	}
	return err
}

func (r *response) networks() ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for _, family := range []string{"v4", "v6"} {
		listed := r.Data.Prefixes[family].Originating
		// During outages, RIPEstat has sent empty lists for ASes that do announce prefixes.
		if counted := r.Data.Counts[family].Originating; counted > 0 && len(listed) == 0 {
			return nil, fmt.Errorf("the answer counts %d IP%s prefixes and lists none", counted, family)
		}
		for _, text := range listed {
			network, err := netip.ParsePrefix(text)
			if err != nil || network.Addr().Is4() != (family == "v4") || network.Addr().Is4In6() {
				return nil, fmt.Errorf("the answer lists %.60q as an IP%s prefix", text, family)
			}
			networks = append(networks, network.Masked())
		}
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return slices.Compact(networks), nil
}

// unlisted returns how many more prefixes the response counts than it lists. A difference is
// not an error, because the counts may include the prefixes that noise=filter removes.
func (r *response) unlisted() (n int) {
	for family, counted := range r.Data.Counts {
		n += max(0, counted.Originating-len(r.Data.Prefixes[family].Originating))
	}
	return n
}

// text joins the messages of the given levels.
func (r *response) text(levels ...string) string {
	var texts []string
	for _, message := range r.Messages {
		if len(message) == 2 && slices.Contains(levels, message[0]) {
			texts = append(texts, message[1])
		}
	}
	return web.Excerpt([]byte(strings.Join(texts, " ")))
}

// reason returns RIPEstat's messages as a suffix for an error's text, or "" if there are none.
func (r *response) reason() string {
	if text := r.text("error", "warning", "info"); text != "" {
		return ": " + text
	}
	return ""
}

func (r *response) warning() string {
	if strings.HasPrefix(r.CallStatus, "deprecated") {
		return "the data call is " + web.Excerpt([]byte(r.CallStatus)) + r.reason()
	}
	return r.text("error", "warning")
}

// withReason shortens the text of an HTTP error from the whole body to RIPEstat's messages in
// it.
func (c *Client) withReason(err error) error {
	var r response
	if status, ok := errors.AsType[*web.StatusError](err); ok && json.Unmarshal(status.Body, &r) == nil && r.reason() != "" {
		status.Message = c.web.Excerpt(r.text("error", "warning", "info"))
	}
	return err
}
