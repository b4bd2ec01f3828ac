package atlastest

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mpat-go/mpat/ripe/atlas"
)

// Options configures a [Server]. The zero value works, and knows no measurement.
type Options struct {
	Measurements []Measurement
	Key          string        // the one valid API key; any other is denied, even for a public measurement
	Latency      time.Duration // before each answer

	// The remaining fields cover points on which the real service's behaviour is not known.

	ExclusiveStop  bool // leave out the results whose time equals the parameter "stop"
	BoundStored    bool // apply "start" and "stop" to stored_timestamp, not to timestamp
	BlankWhenEmpty bool // send an empty body in place of []
	FlatErrors     bool // put an error's keys at the top, not under "error"
	UnknownStatus  int  // for an unknown measurement, default 404
	DeniedStatus   int  // for a missing or wrong key, default 403
	MaxResults     int  // in one answer; default no limit
	TooManyStatus  int  // for a request with more than MaxResults; by default the connection breaks after that many
}

// A Request is a request for results that a [Server] received.
type Request struct {
	Measurement   int
	Parameters    url.Values
	Authorization string // the header
}

// A Server listens on loopback. It is safe for concurrent use.
type Server struct {
	URL string // for atlasapi.Options.Endpoint

	server  *httptest.Server
	options Options

	mu             sync.Mutex
	results        map[int][]stored // of each measurement, in the order of an answer
	faults, lookup []Fault
	requests       []Request
}

// A stored result holds the result's JSON text, and the values by which a request can select
// it.
type stored struct {
	json         string
	probe        int
	start, since int64 // timestamp and stored_timestamp
}

// NewServer starts a server.
func NewServer(options Options) *Server {
	s := &Server{options: options, results: map[int][]stored{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v2/measurements/{id}/{$}", s.handler(s.describe))
	mux.HandleFunc("GET /api/v2/measurements/{id}/results/{$}", s.handler(s.sendResults))
	s.server = httptest.NewServer(mux)
	s.URL = s.server.URL
	return s
}

// Close cuts all connections and stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Add uploads results, each to the measurement that its MeasurementID names. Results may be
// added late, and may repeat earlier results.
func (s *Server) Add(results ...atlas.Result) {
	s.add(results, func(i int) string { return string(results[i].AppendJSON(nil)) })
}

// AddJSON uploads results that are sent exactly as they are given, such as recorded ones.
func (s *Server) AddJSON(texts ...string) error {
	results := make([]atlas.Result, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &results[i]); err != nil {
			return err
		}
	}
	s.add(results, func(i int) string { return strings.TrimSpace(texts[i]) })
	return nil
}

func (s *Server) add(results []atlas.Result, text func(i int) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range results {
		s.results[r.MeasurementID] = append(s.results[r.MeasurementID], stored{text(i), r.ProbeID, r.Start.Unix(), r.Stored.Unix()})
	}
	for _, list := range s.results {
		slices.SortStableFunc(list, func(a, b stored) int {
			return cmp.Or(cmp.Compare(a.start/60, b.start/60), cmp.Compare(a.probe, b.probe))
		})
	}
}

// Fail queues faults. Each later request for results takes the next fault.
func (s *Server) Fail(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, faults...)
}

// FailLookups is like [Server.Fail], for the requests for a measurement's description. A fault
// that would break off a list of results cuts the description in half.
func (s *Server) FailLookups(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookup = append(s.lookup, faults...)
}

// Requests lists the requests for results so far, except those that were denied.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// handler finds the measurement and checks the key.
func (s *Server) handler(serve func(*answer, Measurement)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-time.After(s.options.Latency):
		case <-request.Context().Done():
		}
		w.Header().Set("Content-Type", "application/json")
		a := &answer{ResponseWriter: w, request: request, flatErrors: s.options.FlatErrors}
		i := slices.IndexFunc(s.options.Measurements, func(m Measurement) bool { return strconv.Itoa(m.ID) == request.PathValue("id") })
		switch key := request.Header.Get("Authorization"); {
		case i < 0:
			a.refuse(cmp.Or(s.options.UnknownStatus, http.StatusNotFound), "Not found.")
		case key != "Key "+s.options.Key && (key != "" || s.options.Measurements[i].Private):
			a.refuse(cmp.Or(s.options.DeniedStatus, http.StatusForbidden), "You do not have permission to perform this action.")
		default:
			serve(a, s.options.Measurements[i])
		}
	}
}

func (s *Server) takeFault(queue *[]Fault) (fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*queue) > 0 {
		fault, *queue = (*queue)[0], (*queue)[1:]
	}
	return fault
}

func (s *Server) describe(a *answer, m Measurement) {
	switch fault, text := s.takeFault(&s.lookup), toJSON(m.describe()); {
	case fault.instead != nil:
		fault.instead(a)
	case fault.breaks != nil:
		a.write(text[:len(text)/2])
		fault.breaks(a)
	default:
		a.write(text)
	}
}

func (s *Server) sendResults(a *answer, m Measurement) {
	results, err := s.choose(Request{m.ID, a.request.URL.Query(), a.request.Header.Get("Authorization")})
	fault, limit := s.takeFault(&s.faults), s.options.MaxResults
	switch tooMany := limit > 0 && len(results) > limit; {
	case fault.instead != nil:
		fault.instead(a)
	case err != nil:
		a.refuse(http.StatusBadRequest, "There was a problem with your request.")
	case tooMany && s.options.TooManyStatus != 0:
		a.refuse(s.options.TooManyStatus, "The range is too large.")
	case tooMany && fault.breaks == nil:
		a.stream(results, Cut(limit))
	case len(results) > 0 || !s.options.BlankWhenEmpty:
		a.stream(results, fault)
	}
}

// choose records a request and returns the results that it asks for.
func (s *Server) choose(request Request) (chosen []stored, err error) {
	number := func(text string, absent int64) int64 {
		if text == "" {
			return absent
		}
		n, fault := strconv.ParseInt(text, 10, 64)
		err = cmp.Or(err, fault)
		return n
	}
	start, stop := number(request.Parameters.Get("start"), 0), number(request.Parameters.Get("stop"), math.MaxInt64)
	if s.options.ExclusiveStop {
		stop--
	}
	probes := map[int]bool{}
	for text := range strings.FieldsFuncSeq(request.Parameters.Get("probe_ids"), func(r rune) bool { return r == ',' }) {
		probes[int(number(text, 0))] = true
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	for _, r := range s.results[request.Measurement] {
		at := r.start
		if s.options.BoundStored {
			at = r.since
		}
		if start <= at && at <= stop && (len(probes) == 0 || probes[r.probe]) {
			chosen = append(chosen, r)
		}
	}
	return chosen, err
}

func toJSON(value object) string {
	text, _ := json.Marshal(value) // strings and numbers cannot fail
	return string(text)
}
