// Package engine runs ClickHouse from the chDB library in a child process that
// all users of a directory share.
//
// Three file locks keep order. Each user holds "users" shared, and the engine
// stops once it can take that exclusively. The engine holds "engine" for as long
// as it lives. Whoever joins or leaves holds "door" meanwhile. The kernel drops
// a lock with its process, so a killed program needs no clean-up.
//
// ClickHouse expects to be a server that runs for months beside its replicas. Four files
// make up for that: guard (failing disks and power cuts), housekeeping (merges), damage
// (tables that cannot be read) and restore (directories that were copied).
package engine

import (
	"fmt"
	"net/url"
	"path/filepath"
)

// The engine's accounts, which share one password.
const (
	User   = "mpat"        // for mpat's own programs; may do anything
	Writer = "mpat_writer" // for other clients; may read and change tables, but has no grant for files or the network
	Reader = "mpat_reader" // like Writer, but may only read
)

// Config describes an engine. Only the first user of a directory starts one, so
// the rest of a later user's Config has no effect.
type Config struct {
	Dir       string // holds everything
	Library   string // path of libchdb
	Temporary bool   // the directory is deleted afterwards, so the engine need not leave it in order

	// For tests:
	Native   bool   // listen for the native protocol too, on which a reset or a failed login crashes chDB
	Stock    bool   // leave out mpat's settings and repairs, so that the engine behaves like a user's own server
	TimeZone string // default UTC
	// The engine reads these from its files. They stay off its command line, which any account can read.
	Password string `json:"-"` // default random, and kept in Dir
	XML      string `json:"-"` // more of the server's configuration
	UsersXML string `json:"-"` // more accounts
}

// path names a file of the running engine, as opposed to its data.
func (c Config) path(name string) string { return filepath.Join(c.Dir, "run", name) }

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
func (a Address) URL() string { return a.URLOf(User) }

// URLOf is [Address.URL] for another account.
func (a Address) URLOf(account string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(account, a.Password), Host: a.Host()}).String()
}
