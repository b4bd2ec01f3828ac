package iristest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// A Link simulates the network between the server and its clients. A zero field adds no delay
// or limit.
type Link struct {
	Latency             time.Duration // round trip: added to each request, and twice to a new connection, for TCP and TLS
	Bandwidth           int           // bytes per second from the server, over all connections
	ConnectionBandwidth int           // bytes per second on each connection
}

// A pacer limits bandwidth by telling each write how long to wait.
type pacer struct {
	bytesPerSecond int

	mu   sync.Mutex
	free time.Time
}

// burst is how much unused time a pacer may catch up on, since sleeps often last longer than
// asked.
const burst = 20 * time.Millisecond

func (p *pacer) reserve(bytes int) time.Duration {
	if p.bytesPerSecond <= 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if earliest := time.Now().Add(-burst); p.free.Before(earliest) {
		p.free = earliest
	}
	p.free = p.free.Add(time.Duration(bytes) * time.Second / time.Duration(p.bytesPerSecond))
	return time.Until(p.free)
}

type linkListener struct {
	net.Listener
	server *Server
}

func (l linkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &linkConn{Conn: conn, server: l.server, bandwidth: pacer{bytesPerSecond: l.server.options.Link.ConnectionBandwidth}}, nil
}

type linkConn struct {
	net.Conn
	server    *Server
	bandwidth pacer
	handshake sync.Once
}

func (c *linkConn) Read(p []byte) (int, error) {
	c.handshake.Do(func() { pause(c.server.closing, 2*c.server.options.Link.Latency) })
	return c.Conn.Read(p)
}

func (c *linkConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, 32<<10) {
		pause(c.server.closing, max(c.bandwidth.reserve(len(piece)), c.server.bandwidth.reserve(len(piece))))
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// listen starts a server for the handler, with the link's latency and bandwidth.
func (s *Server) listen(handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pause(r.Context(), s.options.Link.Latency)
		handler.ServeHTTP(w, r)
	}))
	server.Config.BaseContext = func(net.Listener) context.Context { return s.closing }
	if s.options.Link != (Link{}) {
		server.Listener = linkListener{server.Listener, s}
	}
	server.Start()
	return server
}

func pause(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}
