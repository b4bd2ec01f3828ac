// Package engine runs ClickHouse from the chDB library in a child process that
// all users of a directory share.
//
// Three file locks keep order. Each user holds "users" shared, and the engine
// stops once it can take that exclusively. The engine holds "engine" for as long
// as it lives. Whoever joins or leaves holds "door" meanwhile. The kernel drops
// a lock with its process, so a killed program needs no clean-up.
package engine

import (
	"fmt"
	"net/url"
)

// User is the ClickHouse account through which the engine is used.
const User = "mpat"

// Config describes an engine. Only the first user of a directory starts one, so
// the rest of a later user's Config has no effect.
type Config struct {
	Dir     string // holds everything
	Library string // path of libchdb

	// For tests:
	Native   bool   // listen for the native protocol too, on which a reset or a failed login crashes chDB
	Stock    bool   // leave out mpat's settings, so that the engine behaves like a user's own server
	TimeZone string // default UTC
	Password string // default random, and kept in Dir
	XML      string // more of the server's configuration
	UsersXML string // more accounts
}

// An Address says where a running engine is and how to get in.
type Address struct {
	TCPPort, HTTPPort int
	Password          string
	PID               int
}

// Host is the host and port of HTTP.
func (a Address) Host() string { return fmt.Sprintf("127.0.0.1:%d", a.HTTPPort) }

// NativeHost is the host and port of the native protocol.
func (a Address) NativeHost() string { return fmt.Sprintf("127.0.0.1:%d", a.TCPPort) }

// URL reaches the engine through HTTP.
func (a Address) URL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(User, a.Password), Host: a.Host()}).String()
}
