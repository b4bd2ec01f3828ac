// Package engine runs ClickHouse from the chDB library in a child process. All programs
// that open the same directory share that process, and are called its users.
//
// Three file locks coordinate them:
//
//   - Each user holds a shared lock on "users". The engine stops once it can lock that
//     file exclusively, which means that the last user has left.
//   - The engine locks "engine" for as long as it lives, so users can tell whether it runs.
//   - A user locks "door" while it joins, starts the engine or leaves, so that only one
//     user does so at a time.
//
// The kernel releases the locks of a process that ends, so a killed program needs no clean-up.
//
// ClickHouse is designed as a server that runs for months and has replicas to recover from.
// The embedded engine is short-lived and has the only copy of its data. These files make up
// for the difference:
//
//   - guard_linux_amd64.go protects the data from failing disks and power cuts.
//   - housekeeping.go schedules merges.
//   - damage.go handles tables that cannot be read.
//   - restore.go repairs a directory that was restored from a copy.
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

// Config describes an engine. Only the first user of a directory starts the engine. While
// that engine runs, a later user's Config has no effect except for Dir.
type Config struct {
	Dir       string // holds the data, configuration, locks and log
	Library   string // path of libchdb
	Temporary bool   // the directory is deleted afterwards, so the engine neither merges nor syncs before it stops

	// For tests:
	Native   bool   // also listen for the native protocol, on which a connection reset or a failed login crashes chDB
	Stock    bool   // leave out mpat's settings and repairs, so that the engine behaves like a user's own server
	TimeZone string // default UTC
	// The engine reads the next three from its configuration files. They are left out of the
	// JSON on its command line, which every account on the machine can read.
	Password string `json:"-"` // default random, and kept in Dir
	XML      string `json:"-"` // more of the server's configuration
	UsersXML string `json:"-"` // more accounts
}

// path returns the path of a file in the folder "run", which holds the locks, configuration and log.
func (c Config) path(name string) string { return filepath.Join(c.Dir, "run", name) }

// An Address says where a running engine is and how to log in.
type Address struct {
	TCPPort, HTTPPort int
	Password          string
	PID               int
}

// Host is the host and port of the HTTP interface.
func (a Address) Host() string { return fmt.Sprintf("127.0.0.1:%d", a.HTTPPort) }

// NativeHost is the host and port of the native protocol.
func (a Address) NativeHost() string { return fmt.Sprintf("127.0.0.1:%d", a.TCPPort) }

// URL is the HTTP URL of the engine, with the login of [User].
func (a Address) URL() string { return a.URLOf(User) }

// URLOf is [Address.URL] for another account.
func (a Address) URLOf(account string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(account, a.Password), Host: a.Host()}).String()
}
