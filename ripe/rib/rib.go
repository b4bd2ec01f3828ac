package rib

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

const (
	maxText    = 64 << 10 // bytes in a line of pfx2as or a string of a pickle
	maxOrigins = 1024     // ASes of one route; a segment of a BGP path holds 255
)

// A Route is a prefix and the ASes that announce it.
type Route struct {
	Prefix netip.Prefix
	// Origins holds the ASes that end a path to the prefix, in the file's order,
	// which in pfx2as is the most often seen first. A set of one counts as its AS.
	Origins []uint32
	// Set holds the other members of any AS sets that end a path. The prefix is
	// an aggregate of their routes, so no address is known to be in one of them.
	Set []uint32
}

// Files is a source of the routes in pfx2as files and py-radix pickles, in file
// order. A file that is malformed, cut short or without routes is an error. So
// is a line or a string over 64 KiB, and a route with over 1,024 ASes.
func Files(paths ...string) mpat.Source[Route] {
	return files.Source(paths, func(ctx context.Context, _ string, content io.Reader, add func(Route, int) error) error {
		return read(ctx, content, func(route Route) error { return add(route, len(route.Origins)/8+len(route.Set)/8) })
	})
}

func read(ctx context.Context, content io.Reader, add func(Route) error) error {
	r := bufio.NewReaderSize(content, maxText)
	head, err := r.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	parse := parsePfx2as
	if len(head) == 1 && head[0] == opProto {
		parse = parsePickle
	}
	found := false
	err = parse(r, func(route Route) error {
		if len(route.Origins)+len(route.Set) == 0 {
			mpat.Count(ctx, "prefixes without an origin", 1)
			return nil
		}
		found = true
		return add(route)
	})
	if err == nil && !found {
		return errors.New("the file holds no routes")
	}
	return err
}

// parseRoute reads origins in either format's spelling: "13335", "1_2", "1,2",
// "1_2,3" or "{1,2}".
func parseRoute(prefix, origins string) (Route, error) {
	parsed, err := netip.ParsePrefix(prefix)
	if err != nil {
		return Route{}, fmt.Errorf("%.60q is not a prefix", prefix)
	}
	route := Route{Prefix: parsed.Masked()}
	if origins == "" {
		return route, nil
	}
	if len(origins) > maxOrigins && strings.Count(origins, "_")+strings.Count(origins, ",") >= maxOrigins {
		return Route{}, fmt.Errorf("the origins of %v are over the limit of %d ASes", parsed, maxOrigins)
	}
	for origin := range strings.SplitSeq(origins, "_") {
		list := &route.Origins
		if strings.Contains(origin, ",") {
			list = &route.Set
		}
		for member := range strings.SplitSeq(strings.Trim(origin, "{}"), ",") {
			asn, ok := parseASN(member)
			if !ok {
				return Route{}, fmt.Errorf("%.60q is not an AS number", member)
			}
			if !slices.Contains(*list, asn) {
				*list = append(*list, asn)
			}
		}
	}
	route.Set = slices.DeleteFunc(route.Set, func(asn uint32) bool { return slices.Contains(route.Origins, asn) })
	return route, nil
}

// parseASN also reads "3.10", as files from before 2009 spell 32-bit numbers.
func parseASN(text string) (uint32, bool) {
	if before, after, dotted := strings.Cut(text, "."); dotted {
		high, errHigh := strconv.ParseUint(before, 10, 16)
		low, errLow := strconv.ParseUint(after, 10, 16)
		return uint32(high<<16 | low), errHigh == nil && errLow == nil
	}
	asn, err := strconv.ParseUint(text, 10, 32)
	return uint32(asn), err == nil
}
