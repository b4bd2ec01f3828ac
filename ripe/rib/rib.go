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
	batchSize = 4096
	maxText   = 64 << 10 // in a line of pfx2as or a string of a pickle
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
// order. A file that is malformed, cut short or without routes is an error.
func Files(paths ...string) mpat.Source[Route] {
	return mpat.SourceFunc[Route](func(ctx context.Context, emit func([]Route) error) error {
		for _, path := range paths {
			if err := readFile(ctx, path, emit); err != nil {
				return files.Named(path, err)
			}
		}
		return nil
	})
}

func readFile(ctx context.Context, path string, emit func([]Route) error) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	return read(ctx, file, emit)
}

func read(ctx context.Context, content io.Reader, emit func([]Route) error) error {
	r := bufio.NewReaderSize(content, maxText)
	head, err := r.Peek(1)
	if err != nil && err != io.EOF {
		return err
	}
	parse := parsePfx2as
	if len(head) == 1 && head[0] == opProto {
		parse = parsePickle
	}
	var batch []Route
	err = parse(r, func(route Route) error {
		if len(route.Origins)+len(route.Set) == 0 {
			mpat.Count(ctx, "prefixes without an origin", 1)
			return nil
		}
		if len(batch) == batchSize {
			full := batch
			batch = make([]Route, 0, batchSize)
			if err := emit(full); err != nil {
				return err
			}
		}
		batch = append(batch, route)
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(batch) == 0:
		return errors.New("the file holds no routes")
	}
	return emit(batch)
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
