package atlastest

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

// A Fault makes one answer fail; see [Server.Fail]. The zero Fault leaves the answer
// unchanged.
type Fault struct {
	instead func(*answer) // if set, writes the whole answer
	after   int           // the most results to send before breaks is called
	breaks  func(*answer) // if set, writes the end of the answer
}

// Status answers with an HTTP error status, and an error object in Atlas's format.
func Status(code int) Fault {
	return Fault{instead: func(a *answer) { a.refuse(code, "The fake was told to fail.") }}
}

// Throttle answers 429. Unless retryAfter is 0, it sends a Retry-After header, rounded up to
// seconds.
func Throttle(retryAfter time.Duration) Fault {
	return Fault{instead: func(a *answer) {
		if retryAfter > 0 {
			a.Header().Set("Retry-After", strconv.Itoa(int((retryAfter+time.Second-1)/time.Second)))
		}
		a.refuse(http.StatusTooManyRequests, "Request was throttled.")
	}}
}

// Body answers with the given status and text, such as a proxy's page.
func Body(code int, text string) Fault {
	return Fault{instead: func(a *answer) {
		a.WriteHeader(code)
		a.write(text)
	}}
}

// Redirect sends the client to the same path and parameters at another endpoint.
func Redirect(endpoint string) Fault {
	return Fault{instead: func(a *answer) { http.Redirect(a, a.request, endpoint+a.request.URL.RequestURI(), http.StatusFound) }}
}

// Cut sends n results, and closes the connection in the middle of the next one.
func Cut(n int) Fault {
	return Fault{after: n, breaks: func(a *answer) {
		a.write(a.separator + `{"fw":5080,"prb_id":`)
		a.flush()
		panic(http.ErrAbortHandler)
	}}
}

// EndEarly ends the response properly after n results, but does not close their
// array. With format=txt, nothing shows that results are missing.
func EndEarly(n int) Fault { return Fault{after: n, breaks: func(*answer) {}} }

// ErrorInList puts an error object after n results, and closes their array.
func ErrorInList(n int) Fault {
	return Fault{after: n, breaks: func(a *answer) {
		a.write(a.separator + a.failure(http.StatusInternalServerError, "The fake was told to fail.") + a.closing)
	}}
}

// Stall sends n results, and then nothing until the client disconnects.
func Stall(n int) Fault {
	return Fault{after: n, breaks: func(a *answer) {
		a.flush()
		<-a.request.Context().Done()
	}}
}

// An answer is a response under way.
type answer struct {
	http.ResponseWriter
	request    *http.Request
	flatErrors bool

	separator, closing string // before the next result, and after the last
}

func (a *answer) write(text string) { _, _ = io.WriteString(a.ResponseWriter, text) } // fails only if the client has disconnected
func (a *answer) flush()            { _ = http.NewResponseController(a.ResponseWriter).Flush() }

func (a *answer) failure(code int, detail string) string {
	failure := object{"status": code, "title": http.StatusText(code), "detail": detail}
	if !a.flatErrors {
		failure = object{"error": failure}
	}
	return toJSON(failure)
}

func (a *answer) refuse(code int, detail string) {
	a.WriteHeader(code)
	a.write(a.failure(code, detail))
}

// stream sends results as an array or, with format=txt, as lines.
func (a *answer) stream(results []stored, fault Fault) {
	between := "\n"
	if a.request.URL.Query().Get("format") != "txt" {
		a.write("[")
		between, a.closing = ",", "]"
	}
	if fault.breaks != nil {
		results = results[:min(fault.after, len(results))]
	}
	for _, r := range results {
		a.write(a.separator)
		a.write(r.json)
		a.separator = between
	}
	if fault.breaks != nil {
		fault.breaks(a)
		return
	}
	a.write(a.closing)
}
