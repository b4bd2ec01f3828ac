package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/relay"
)

// The clusters that are configured on the servers of [StartCluster].
const (
	Cluster  = "test"          // each server is a shard
	Replicas = "test_replicas" // all servers are replicas of one shard
)

// A Server is an engine that a test can kill, restart and disconnect. Its addresses and its data survive a restart. Its
// methods may be called from any goroutine.
//
// A failed login through the native protocol crashes the engine, so test failed logins through [Server.URL].
type Server struct {
	tb           testing.TB
	native, http *relay.Relay
	public       engine.Address // of the relays
	user         *url.Userinfo
	database     string // in the DSNs; may be empty
	config       engine.Config

	mu     sync.Mutex
	handle *engine.Handle // nil after Kill, so that no file in the directory is open
	pid    int
}

// Start starts an engine that stops when the test ends.
func Start(tb testing.TB) *Server {
	tb.Helper()
	return StartCluster(tb, 1)[0]
}

// StartCluster starts engines that are the shards of the cluster named [Cluster].
func StartCluster(tb testing.TB, shards int) []*Server {
	tb.Helper()
	return StartIn(tb, tempDirs(tb, shards)...)
}

// StartIn is [StartCluster] with a shard for each of the given data directories,
// which may hold tables already.
func StartIn(tb testing.TB, dirs ...string) []*Server {
	tb.Helper()
	return start(tb, dirs, engine.Config{Password: rand.Text()}, engine.User)
}

func tempDirs(tb testing.TB, n int) (dirs []string) {
	for range n {
		dirs = append(dirs, tb.TempDir())
	}
	return dirs
}

// start starts a cluster whose clients and shards log in as user.
func start(tb testing.TB, dirs []string, config engine.Config, user string) []*Server {
	tb.Helper()
	library, err := engine.Install(tb.Context(), os.Stderr)
	check(tb, err)
	servers, members := make([]*Server, len(dirs)), make([]string, len(dirs))
	for i := range servers {
		s := &Server{tb: tb, user: url.UserPassword(user, config.Password)}
		s.native, err = relay.Listen()
		check(tb, err)
		s.http, err = relay.Listen()
		check(tb, err)
		s.public = engine.Address{TCPPort: s.native.Port(), HTTPPort: s.http.Port(), Password: config.Password}
		members[i] = fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port><user>%s</user><password>%s</password></replica>",
			s.public.TCPPort, user, config.Password)
		servers[i] = s
	}
	config.Library, config.Native, config.Temporary = library, true, true
	config.XML += fmt.Sprintf("<remote_servers><%[1]s><shard>%[2]s</shard></%[1]s><%[3]s><shard>%[4]s</shard></%[3]s></remote_servers>",
		Cluster, strings.Join(members, "</shard><shard>"), Replicas, strings.Join(members, ""))
	for i, s := range servers {
		s.config = config
		s.config.Dir = dirs[i]
		tb.Cleanup(func() {
			check(tb, errors.Join(s.native.Close(), s.http.Close()))
			s.Kill()
		})
		check(tb, s.restart())
	}
	return servers
}

// DSN returns the server's DSN for the native protocol.
func (s *Server) DSN() string {
	return (&url.URL{Scheme: "clickhouse", User: s.user, Host: s.public.NativeHost(), Path: s.database}).String()
}

// URL returns the server's DSN for HTTP.
func (s *Server) URL() string {
	return (&url.URL{Scheme: "http", User: s.user, Host: s.public.Host(), Path: s.database}).String()
}

// AdminURL is like [Server.URL], for an account with all grants. The two differ only for the servers of [StartStock].
func (s *Server) AdminURL() string { return s.public.URL() }

// Intercept calls pass with the data of every connection before that data is forwarded. pass may block, to stall the
// connection, or return false, to cut it. It is called from many goroutines. Intercept(nil) ends the interception.
func (s *Server) Intercept(pass func(toServer bool, data []byte) bool) {
	s.native.SetHook(pass)
	s.http.SetHook(pass)
}

// Kill ends the server as a crash would, and returns when it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.native.SetTarget("")
	s.http.SetTarget("")
	if s.handle == nil {
		return
	}
	for s.pid != 0 && s.handle.Running() {
		if process, err := os.FindProcess(s.pid); err == nil {
			_ = process.Kill() // fails only if it has died already
		}
		time.Sleep(time.Millisecond)
	}
	if err := s.handle.Close(); err != nil {
		s.tb.Errorf("killing the server: %v", err)
	}
	s.handle, s.pid = nil, 0
}

// Restart starts the server again, unless it is running.
func (s *Server) Restart() {
	if err := s.restart(); err != nil {
		s.tb.Errorf("starting the server: %v", err)
	}
}

func (s *Server) restart() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handle == nil {
		if s.handle, err = engine.Join(context.Background(), s.config); err != nil {
			return err
		}
	}
	address, err := s.handle.Address(context.Background())
	if err != nil {
		return err
	}
	s.pid = address.PID
	s.native.SetTarget(address.NativeHost())
	s.http.SetTarget(address.Host())
	return nil
}
