// Package relay forwards TCP connections on loopback, and lets a test interfere.
package relay

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// drainTimeout is how long a server may go on talking to a client that has left.
const drainTimeout = 20 * time.Millisecond

// A Hook sees the data of each read before it is passed on. It may block, which
// stalls that direction. If it returns false, the connection is cut instead.
type Hook func(toServer bool, data []byte) (pass bool)

// A Relay listens on its own port, which stays the same when the server behind it restarts.
type Relay struct {
	listener net.Listener
	closing  context.Context
	close    context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	target string
	hook   Hook
}

// Listen starts a relay, which cuts every connection until it has a target.
func Listen() (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener}
	r.closing, r.close = context.WithCancel(context.Background())
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client) })
		}
	})
	return r, nil
}

// Port is where the relay listens.
func (r *Relay) Port() int { return r.listener.Addr().(*net.TCPAddr).Port }

// SetTarget sends new connections to a host and port.
func (r *Relay) SetTarget(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = address
}

// SetHook applies a hook, or none, to all connections from now on.
func (r *Relay) SetHook(hook Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

func (r *Relay) settings() (string, Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.target, r.hook
}

// Close cuts all connections, and returns when no hook is running.
func (r *Relay) Close() error {
	err := r.listener.Close()
	r.close()
	r.running.Wait()
	return err
}

// serve relays one connection. It always closes the server's side cleanly and never with a TCP
// reset, which would crash chDB.
func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(r.closing, func() { _ = client.Close() })()
	target, _ := r.settings()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	var upstream sync.WaitGroup
	defer upstream.Wait()
	upstream.Go(func() {
		r.forward(server, client, true)
		_ = client.Close()
		_ = server.(*net.TCPConn).CloseWrite()
		_ = server.SetReadDeadline(time.Now().Add(drainTimeout))
	})
	r.forward(client, server, false)
	_ = client.Close()
	_, _ = io.Copy(io.Discard, server)
}

func (r *Relay) forward(to io.Writer, from io.Reader, toServer bool) {
	buffer := make([]byte, 128<<10)
	for {
		n, err := from.Read(buffer)
		if _, hook := r.settings(); err != nil || hook != nil && !hook(toServer, buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
