package rib

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

const (
	maxText    = 64 << 10 // bytes in a line of a table or a string of a pickle
	maxOrigins = 1024     // ASes of one route; a segment of a BGP path holds 255
)

// A Route is a prefix and the ASes that announce it.
type Route struct {
	// Prefix has no bits set past its length. An IPv4-mapped prefix is given as IPv4.
	// A route to the whole mapped block, ::ffff:0:0/96, is left out and counted.
	Prefix netip.Prefix
	// Origins holds the ASes that end a path to the prefix. If the file has peer counts, the
	// AS that most peers see comes first. An AS set with only one member counts as that AS.
	Origins []uint32
	// Set holds the members of any AS sets that end a path, except those in Origins. The
	// prefix aggregates these members' routes, so it is not known which member a given address
	// belongs to.
	Set []uint32
	// Peers has one count for each AS in Origins, followed by one for each AS in Set: the
	// number of the collector's peers that see that AS. It is nil unless the file is MRT, RIS
	// whois or bgp.tools' JSON.
	Peers []uint32
	// Snapshot is the time of the routing table, if the file's content states it,
	// as MRT, RIS whois and pyasn files do.
	Snapshot time.Time
}

// Files is a source of the routes in files, each given by a path or an http(s) URL.
// A URL is streamed, and the download resumes after a failure.
//
// Pickles and pfx2as give their routes in file order. The other formats give one
// route for each prefix, in ascending order, once the whole file is read. A file
// that is of no known format, malformed, cut short or without routes is an error.
func Files(paths ...string) mpat.Source[Route] {
	return files.Source(paths, func(ctx context.Context, _ string, content io.Reader, add func(Route, int) error) error {
		return read(ctx, content, func(route Route) error { return add(route, len(route.Origins)/8+len(route.Set)/8) })
	})
}
