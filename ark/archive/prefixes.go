package archive

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
)

var (
	datePath   = regexp.MustCompile(`^\d{4}/(\d\d/)?$`)
	prefixName = regexp.MustCompile(`^routeviews-\w+-(\d{8}-\d{4})\.pfx2as\.gz$`)
)

// A prefixSearch finds pfx2as files in the folders of years and months. It does not use
// pfx2as-creation.log, which lists only the last 30 files.
type prefixSearch struct {
	*Client
	listed map[string]folder // by URL
}

// listPrefixes returns the pfx2as file that is nearest to the noon of each day of the traces.
func (c *Client) listPrefixes(ctx context.Context, kind Kind, traces []File) (tables []File, _ error) {
	path := "routeviews-prefix2as/"
	if kind == IPv6 {
		path = "routeviews6-prefix2as/"
	}
	root, err := c.listFirst(ctx, c.prefixBases, path)
	if err != nil {
		return nil, err
	}
	s := prefixSearch{c, map[string]folder{}}
	for _, f := range slices.CompactFunc(slices.Clone(traces), func(a, b File) bool { return a.Time.Equal(b.Time) }) {
		noon := f.Time.Add(day / 2)
		var candidates []File
		for _, direction := range []int{-1, 1} {
			found, err := s.closest(ctx, root, "", noon, direction)
			if err != nil {
				return nil, err
			}
			candidates = append(candidates, found...)
		}
		if len(candidates) == 0 {
			return nil, fmt.Errorf("%w in %s", ErrNoFiles, root.url)
		}
		distance := func(f File) time.Duration { return f.Time.Sub(noon).Abs() }
		nearest := slices.MinFunc(candidates, func(a, b File) int { return int((distance(a) - distance(b)) / time.Minute) })
		mpat.Announce(ctx, fmt.Sprintf("the routing table for %s is %s, %s from that day's noon", noon.Format(time.DateOnly), nearest.Name, roughly(distance(nearest))))
		if len(tables) == 0 || tables[len(tables)-1].Name != nearest.Name {
			tables = append(tables, nearest)
		}
	}
	return tables, nil
}

// closest returns the files of the first month that has one on the given side of a time:
// before it for the direction -1, and after it for 1. The path of f is "", "2020/" or "2020/07/".
func (s prefixSearch) closest(ctx context.Context, f folder, path string, t time.Time, direction int) (files []File, err error) {
	names, month := slices.Clone(f.names), t.Format("2006/01/")
	if direction < 0 {
		slices.Reverse(names)
	}
	for _, name := range names {
		if match := prefixName.FindStringSubmatch(name); match != nil {
			if snapshot, err := time.Parse("20060102-1504", match[1]); err == nil && snapshot.Compare(t) != -direction {
				files = append(files, File{Name: name, URL: f.url.JoinPath(name).String(), Time: snapshot, checksums: checksumsOf(f)})
			}
		}
		child := path + name
		if !datePath.MatchString(child) || strings.Compare(child, month[:len(child)]) == -direction {
			continue
		}
		below, err := s.listOnce(ctx, f.url.JoinPath(name))
		if err == nil {
			files, err = s.closest(ctx, below, child, t, direction)
		}
		if err != nil || len(files) > 0 {
			return files, err
		}
	}
	return files, nil
}

func (s prefixSearch) listOnce(ctx context.Context, address *url.URL) (f folder, err error) {
	f, known := s.listed[address.String()]
	if !known {
		f, err = s.list(ctx, address)
		s.listed[address.String()] = f
	}
	return f, err
}

func roughly(d time.Duration) string {
	if d < 2*day {
		return fmt.Sprintf("%.0f hours", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}
