package ripetest

import (
	"net/http"
	"time"
)

// A Fault changes one answer; see [Server.Fail]. The zero Fault leaves the answer unchanged.
type Fault struct{ apply func(*reply) }

// Status answers with an HTTP error status, and a reason in the body's "messages".
func Status(code int) Fault {
	return Fault{func(r *reply) { r.refuse(code, "The fake was told to fail.") }}
}

// Throttle answers 429 with a Retry-After, which is rounded up to seconds.
func Throttle(retryAfter time.Duration) Fault {
	return Fault{func(r *reply) {
		r.refuse(http.StatusTooManyRequests, "Too many requests.")
		r.retryAfter = retryAfter
	}}
}

// Maintenance answers as the service does during maintenance: 200 and "ok", with no data.
func Maintenance() Fault {
	return Fault{func(r *reply) {
		r.data, r.callStatus = object{}, "maintenance - this data call is in maintenance mode"
		r.messages = [][2]string{{"info", "This data is currently unavailable."}}
	}}
}

// Cut closes the connection halfway through the body.
func Cut() Fault { return Fault{func(r *reply) { r.cut = true }} }

// Body answers 200 with the given text, such as a proxy's page.
func Body(text string) Fault { return Fault{func(r *reply) { r.body = append([]byte{}, text...) }} }

// EmptyLists answers with the right counts and no prefixes.
func EmptyLists() Fault {
	return Fault{func(r *reply) {
		none := object{"originating": []string{}}
		r.data["prefixes"] = object{"v4": none, "v6": none}
	}}
}

// OtherSnapshot labels the answer with the given snapshot, whichever one was requested.
func OtherSnapshot(served time.Time) Fault {
	return Fault{func(r *reply) { r.data["query_time"] = served.UTC().Format(timeLayout) }}
}

// Slow delays an answer that is otherwise right.
func Slow(delay time.Duration) Fault { return Fault{func(r *reply) { r.delay = delay }} }
