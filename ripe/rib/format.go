package rib

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	_ "github.com/mpat-go/mpat/internal/bz2/parallel" // these files are often large and in bzip2
	"github.com/mpat-go/mpat/internal/files"
)

// A format is one kind of routing table. Each format has its own source file, which calls
// [register].
type format interface {
	// recognizes reports whether content that starts with head is of this format.
	recognizes(head []byte) bool
	// read gives all of the content's routes to the table.
	read(content *bufio.Reader, to *table) error
}

// formats are tried in the order of their names.
var formats = map[string]format{}

// register adds a format under the name that users know it by.
func register(name string, f format) { formats[name] = f }

var errNoRoutes = errors.New("the file holds no routes")

// read passes the routes of one file to emit.
func read(ctx context.Context, content io.Reader, emit func(Route) error) error {
	head, whole, err := files.Peek(content)
	if err != nil {
		return err
	}
	f, err := recognize(head)
	if err != nil {
		return err
	}
	t := table{emit: emit, counts: map[string]int64{}}
	defer func() {
		for what, n := range t.counts {
			mpat.Count(ctx, what, n)
		}
	}()
	if err := f.read(whole, &t); err != nil {
		return err
	}
	if err := t.origins.routes(t.add); err != nil {
		return err
	}
	if !t.found {
		return errNoRoutes
	}
	return nil
}

func recognize(head []byte) (format, error) {
	names := slices.Sorted(maps.Keys(formats))
	for _, name := range names {
		if formats[name].recognizes(head) {
			return formats[name], nil
		}
	}
	if l, found := firstLine(head, line.isData); found {
		return nil, fmt.Errorf("unknown format (line %d is %.40q); the known ones are %s", l.number, l.text, strings.Join(names, ", "))
	}
	return nil, errNoRoutes
}

// A table receives the routes that a format reads from one file.
type table struct {
	snapshot time.Time        // if the file states it
	counts   map[string]int64 // of what was skipped
	origins  tally            // collects the routes of a format that can repeat a prefix; other formats call add
	emit     func(Route) error
	found    bool
}

// add passes on a route that holds all the origins of its prefix.
func (t *table) add(route Route) error {
	if len(route.Origins)+len(route.Set) == 0 {
		t.counts[PrefixesWithoutOrigin]++
		return nil
	}
	if route.Prefix == mappedBlock {
		t.counts[MappedDefaultRoutes]++
		return nil
	}
	t.found, route.Snapshot = true, t.snapshot
	return t.emit(route)
}

// setSnapshot records the time at which a dump starts. A file may concatenate several dumps,
// such as one for each address family. Dumps that are an hour or more apart are an error,
// because merging them would give a routing table that never existed.
func (t *table) setSnapshot(start time.Time) error {
	if start.Unix() <= 0 { // not stated
		return nil
	}
	if t.snapshot.IsZero() {
		t.snapshot = start
	}
	if start.Sub(t.snapshot).Abs() >= time.Hour {
		return fmt.Errorf("the file joins the dumps of %s and %s; give each dump as a separate file",
			t.snapshot.Format(time.RFC3339), start.Format(time.RFC3339))
	}
	return nil
}
