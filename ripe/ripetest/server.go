package ripetest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxConcurrent = 8
	timeLayout    = "2006-01-02T15:04:05"
)

var earliest = time.Date(2020, 7, 9, 0, 0, 0, 0, time.UTC)

// Options configures a [Server]. The zero value works.
type Options struct {
	Prefixes map[uint32][]string // the prefixes that each AS originates, in every snapshot; any other AS has none
	Latest   time.Time           // the newest snapshot, default the latest that is at least eight hours old
	Latency  time.Duration       // added to every answer
	// RefuseTimes makes the server answer 400 if no snapshot has exactly the requested time.
	// By default it answers with another snapshot. It is not known which of the two the real
	// service does.
	RefuseTimes bool
}

// A Server listens on loopback. It is safe for concurrent use.
type Server struct {
	URL string // for ripe.Options.Endpoint

	server *httptest.Server

	mu           sync.Mutex
	options      Options
	faults       map[uint32][]Fault
	requests     []url.Values
	active, peak int
}

// NewServer starts a server.
func NewServer(options Options) *Server {
	if options.Latest.IsZero() {
		options.Latest = time.Now().Add(-8 * time.Hour).Truncate(8 * time.Hour)
	}
	s := &Server{options: options, faults: map[uint32][]Fault{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /data/ris-prefixes/data.json", s.serve)
	s.server = httptest.NewServer(mux)
	s.URL = s.server.URL
	return s
}

// Close cuts all connections and stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Fail queues faults for an AS. Each later request for that AS takes the next fault.
func (s *Server) Fail(asn uint32, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[asn] = append(s.faults[asn], faults...)
}

// Publish makes a snapshot the newest.
func (s *Server) Publish(snapshot time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Latest = snapshot
}

// Requests lists the parameters of every request so far.
func (s *Server) Requests() []url.Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Peak returns the highest number of concurrent requests so far.
func (s *Server) Peak() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

func (s *Server) serve(w http.ResponseWriter, request *http.Request) {
	r, fault, latency := s.admit(request.URL.Query())
	if fault.apply != nil {
		fault.apply(r)
	}
	select {
	case <-time.After(latency + r.delay):
	case <-request.Context().Done():
	}
	s.mu.Lock()
	s.active-- // before sending, or the client's next request could be counted together with this one
	s.mu.Unlock()
	r.send(w)
}

func (s *Server) admit(parameters url.Values) (_ *reply, _ Fault, latency time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, parameters)
	s.active++
	s.peak = max(s.peak, s.active)
	r := &reply{code: http.StatusOK, callStatus: "supported", messages: [][2]string{}}
	if s.active > maxConcurrent {
		return r, Status(http.StatusTooManyRequests), 0
	}
	asn, err := strconv.ParseUint(strings.TrimPrefix(strings.ToUpper(parameters.Get("resource")), "AS"), 10, 32)
	if err != nil {
		r.refuse(http.StatusBadRequest, "The resource is of an unsupported type.")
		return r, Fault{}, 0
	}
	s.options.answer(r, uint32(asn), parameters)
	var fault Fault
	if queue := s.faults[uint32(asn)]; len(queue) > 0 {
		fault, s.faults[uint32(asn)] = queue[0], queue[1:]
	}
	return r, fault, s.options.Latency
}

type object = map[string]any

func (o Options) answer(r *reply, asn uint32, parameters url.Values) {
	served := o.Latest.UTC()
	if text := parameters.Get("query_time"); text == "" {
		r.messages = append(r.messages, [2]string{"info", "Query time has been set to the latest time data is available for."})
	} else {
		asked, err := parseTime(text)
		served = slices.MinFunc([]time.Time{served, asked.Truncate(8 * time.Hour)}, time.Time.Compare)
		served = slices.MaxFunc([]time.Time{served, earliest}, time.Time.Compare)
		switch {
		case err != nil || o.RefuseTimes && !served.Equal(asked):
			r.refuse(http.StatusBadRequest, "There is no data for the query time.")
			return
		case !served.Equal(asked):
			r.messages = append(r.messages, [2]string{"warning", "The query time has been changed."})
		}
	}
	choices := func(name, all string) []string { return strings.Split(cmp.Or(parameters.Get(name), all), ",") }
	families, types, noise := choices("af", "v4,v6"), choices("types", "o,t"), choices("noise", "keep")
	prefixes, counts := object{}, object{}
	for _, family := range families {
		lists, lengths := object{}, object{}
		for kind, name := range map[string]string{"o": "originating", "t": "transiting"} {
			if slices.Contains(types, kind) {
				list := o.list(asn, kind == "o", family == "v4", noise[0] == "filter")
				lists[name], lengths[name] = list, len(list)
			}
		}
		prefixes[family], counts[family] = lists, lengths
	}
	listed := parameters.Get("list_prefixes") == "true"
	r.data = object{
		"counts": counts, "resource": strconv.FormatUint(uint64(asn), 10), "list_prefixes": listed, "af": families, "types": types, "noise": noise,
		"query_time": served.Format(timeLayout), "earliest_time": earliest.Format(timeLayout), "latest_time": o.Latest.UTC().Format(timeLayout),
	}
	if listed {
		r.data["prefixes"] = prefixes
	}
}

// list returns the prefixes of one family that an AS originates or transits. In this fake,
// every AS transits the prefixes of all other ASes.
func (o Options) list(asn uint32, originated, ipv4, filtered bool) []string {
	list := []string{}
	for origin, texts := range o.Prefixes {
		if (origin == asn) != originated {
			continue
		}
		for _, text := range texts {
			p, err := netip.ParsePrefix(text)
			noise := err == nil && (p.Bits() == 0 || p.IsSingleIP() || p.Addr().IsPrivate())
			if strings.Contains(text, ":") != ipv4 && (!filtered || !noise) {
				list = append(list, text)
			}
		}
	}
	return list
}

func parseTime(text string) (time.Time, error) {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(seconds, 0).UTC(), nil
	}
	return time.Parse(timeLayout, strings.TrimSuffix(text, "Z"))
}

// A reply is an answer that a fault may still change.
type reply struct {
	code       int
	callStatus string
	messages   [][2]string
	data       object
	body       []byte // sent in place of the above
	retryAfter time.Duration
	delay      time.Duration
	cut        bool
}

func (r *reply) refuse(code int, reason string) {
	r.code, r.data, r.messages = code, object{}, [][2]string{{"error", reason}}
}

func (r *reply) send(w http.ResponseWriter) {
	if r.body == nil {
		status := "ok"
		if r.code != http.StatusOK {
			status = "error"
		}
		r.body, _ = json.Marshal(object{ // strings and numbers cannot fail
			"messages": r.messages, "version": "1.0", "data_call_name": "ris-prefixes", "data_call_status": r.callStatus,
			"data": r.data, "status": status, "status_code": r.code,
		})
		w.Header().Set("Content-Type", "application/json")
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((r.retryAfter+time.Second-1)/time.Second)))
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	w.WriteHeader(r.code)
	if r.cut {
		r.body = r.body[:len(r.body)/2]
	}
	_, _ = w.Write(r.body) // fails only if the client has disconnected
}
