package retinatest

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat/fie"
)

const path = "/api/v1/stream"

// A Server listens on loopback. Any path but the stream's is answered with 404.
type Server struct {
	URL string // of the stream

	server      *httptest.Server
	stop        context.CancelFunc
	connections atomic.Int64
}

// A Script lists what the server does on one connection. After the last step the body ends
// cleanly. The real server never ends a body, so to behave like it, end the script with [Cut]
// or [Stall].
type Script []Step

// A Step is one action of a [Script].
type Step struct{ run func(*connection) }

// NewServer starts a server that runs the nth script on the nth connection. Any further
// connections stay open and receive nothing, as when Retina is idle.
func NewServer(scripts ...Script) *Server {
	closed, stop := context.WithCancel(context.Background())
	s := &Server{stop: stop}
	mux := http.NewServeMux()
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		script := Script{Stall()}
		if n := int(s.connections.Add(1)); n <= len(scripts) {
			script = scripts[n-1]
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(closed, cancel)()
		w.Header().Set("Content-Type", "application/x-ndjson")
		w.Header().Set("Cache-Control", "no-cache")
		c := &connection{ctx: ctx, response: w, out: bufio.NewWriterSize(flusher{w}, 64<<10)}
		for _, step := range script {
			step.run(c)
			c.flush()
		}
	})
	s.server = httptest.NewServer(mux)
	s.URL = s.server.URL + path
	return s
}

// Connections is the number of requests for the stream so far.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Close cuts all connections and stops the server.
func (s *Server) Close() {
	s.stop()
	s.server.CloseClientConnections()
	s.server.Close()
}

type connection struct {
	ctx      context.Context
	response http.ResponseWriter
	out      *bufio.Writer
	sequence uint64
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	if err == nil {
		err = http.NewResponseController(f.ResponseWriter).Flush()
	}
	return n, err
}

func (c *connection) cut() { panic(http.ErrAbortHandler) }

func (c *connection) write(text []byte) {
	if _, err := c.out.Write(text); err != nil {
		c.cut()
	}
}

func (c *connection) flush() {
	if c.out.Flush() != nil {
		c.cut()
	}
}

func (c *connection) send(f fie.FIE) {
	f.SequenceNumber = c.sequence
	c.sequence++
	c.write(append(appendLine(c.out.AvailableBuffer(), f), '\n'))
}

func (c *connection) await(done <-chan struct{}) {
	select {
	case <-done:
	case <-c.ctx.Done():
		c.cut()
	}
}

func (c *connection) pause(d time.Duration) {
	done := make(chan struct{})
	defer time.AfterFunc(d, func() { close(done) }).Stop()
	c.await(done)
}

// Send sends FIEs as fast as the client reads them. It replaces their sequence numbers with
// the connection's next numbers.
func Send(fies ...fie.FIE) Step {
	return Step{func(c *connection) {
		for _, f := range fies {
			c.send(f)
		}
	}}
}

// Live sends FIEs as the real server does. They are produced at a fixed rate into a ring
// buffer of the given size, and a client that falls further behind than that loses the oldest.
func Live(perSecond, ring int, fies ...fie.FIE) Step {
	return Step{func(c *connection) {
		start := time.Now()
		for next := 0; next < len(fies); {
			arrived := min(len(fies), int(time.Since(start).Seconds()*float64(perSecond)))
			switch lost := arrived - next - ring; {
			case next == arrived:
				c.flush()
				c.pause(10 * time.Millisecond)
			case lost > 0:
				next += lost
				c.sequence += uint64(lost)
			default:
				c.send(fies[next])
				next++
			}
		}
	}}
}

// Skip leaves out n sequence numbers, as for FIEs that a slow client lost.
func Skip(n uint64) Step { return Step{func(c *connection) { c.sequence += n }} }

// Raw sends text as it is, such as a malformed line or half of one. It uses no sequence number.
func Raw(text string) Step { return Step{func(c *connection) { c.write([]byte(text)) }} }

// Await sends nothing until a channel is closed.
func Await(done <-chan struct{}) Step { return Step{func(c *connection) { c.await(done) }} }

// Stall sends nothing more, and keeps the connection open.
func Stall() Step { return Await(nil) }

// Cut closes the connection without ending the body.
func Cut() Step { return Step{(*connection).cut} }

// Status answers with an error, as a proxy would. It must be a script's only step.
func Status(code int) Step {
	return Step{func(c *connection) { http.Error(c.response, http.StatusText(code), code) }}
}
