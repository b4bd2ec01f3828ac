package atlasapi

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
)

const (
	day = 24 * time.Hour

	minWindow        = time.Minute
	resultsPerWindow = 20_000 // about 50 MB, which is little to download again after a cut
	maxWindows       = 1_000_000

	// maxProbesInURL keeps the request line within the 4 KB that servers commonly allow. With
	// more probes, the client downloads the results of all probes and filters them itself.
	maxProbesInURL = 300
)

// atlasBegan is used as the start of a measurement whose description has none.
var atlasBegan = time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)

// A window selects the results of one measurement whose traceroutes began in [start, end).
type window struct {
	measurement int
	start, end  int64 // Unix seconds
	probes      []int // sorted; empty for all
	expected    int   // about how many results it has; 0 if unknown
}

func (w window) String() string {
	format := func(seconds int64) string { return unixTime(seconds).Format(time.RFC3339) }
	return fmt.Sprintf("measurement %d, %s to %s", w.measurement, format(w.start), format(w.end))
}

// plan splits a selection into windows. It looks up every measurement first, so that a wrong
// id fails before any download.
func (c *Client) plan(ctx context.Context, s Selection, options FetchOptions) ([]window, error) {
	if err := cmp.Or(s.Validate(), options.Validate()); err != nil {
		return nil, err
	}
	s.Measurements, s.Probes = sortedSet(s.Measurements), sortedSet(s.Probes)
	measurements, err := c.lookUpTraceroutes(ctx, s.Measurements, options.workers())
	if err != nil {
		return nil, err
	}
	var windows []window
	for _, m := range measurements {
		start, end := s.bounds(m)
		step := int64(cmp.Or(options.Window, s.windowFor(m)) / time.Second)
		// Windows end at multiples of step since the Unix epoch. The last window is not
		// shortened to the present, even if it ends in the future.
		last := min(end, time.Now().Unix()+1)
		switch {
		case start >= last:
			mpat.Announce(ctx, fmt.Sprintf("measurement %d did not run in the selected time: %s", m.ID, m.lifetime()))
		case int64(len(windows))+(last-start)/step > maxWindows:
			return nil, fmt.Errorf("the selection is over the limit of %d windows; select less time or fewer measurements, or choose a longer window", maxWindows)
		}
		for start < last {
			next := min(start-start%step+step, end)
			expected := s.resultsPerDay(m) * float64(next-start) / day.Seconds()
			windows = append(windows, window{m.ID, start, next, s.Probes, int(min(expected, maxWindowResults))})
			start = next
		}
	}
	return windows, nil
}

func (c *Client) lookUpTraceroutes(ctx context.Context, ids []int, workers int) ([]Measurement, error) {
	lookUp := func(ctx context.Context, one []int) ([]Measurement, error) {
		m, err := c.Measurement(ctx, one[0])
		if err == nil && m.Type != "traceroute" {
			err = fmt.Errorf("measurement %d is of type %.20q: %w", m.ID, m.Type, ErrNotTraceroute)
		}
		return []Measurement{m}, err
	}
	return mpat.Collect(ctx, mpat.Transform(mpat.From(mpat.Items(ids...)).Rebatch(1, 0), lookUp, mpat.Workers(workers)))
}

// bounds returns the range [start, end), in Unix seconds, in which the selection overlaps the
// measurement's lifetime.
func (s Selection) bounds(m Measurement) (start, end int64) {
	start = max(cmp.Or(m.Start, atlasBegan).Unix(), s.From.Add(time.Second-1).Unix())
	end = 1 << 62
	for _, last := range []time.Time{m.Stop, s.To} {
		if !last.IsZero() {
			end = min(end, last.Unix()+1)
		}
	}
	return start, end
}

// resultsPerDay estimates how many results a day the requests for a measurement will return.
// It returns 0 if the description gives no basis for an estimate.
func (s Selection) resultsPerDay(m Measurement) float64 {
	if m.Interval <= 0 {
		return float64(m.ResultsPerDay)
	}
	perProbe := float64(day) / float64(m.Interval)
	if n := len(s.Probes); n > 0 && n <= maxProbesInURL {
		return float64(n) * perProbe
	}
	return max(float64(m.ResultsPerDay), float64(m.Probes)*perProbe)
}

// windowFor chooses a window length: 15 minutes, doubled for as long as a window is expected
// to hold at most resultsPerWindow results. Because there are few possible lengths, a change
// in the number of probes rarely changes the windows, and a rerun can resume.
func (s Selection) windowFor(m Measurement) time.Duration {
	const shortest, longest = 15 * time.Minute, 32 * day
	perDay := s.resultsPerDay(m)
	if perDay <= 0 {
		return day
	}
	length := shortest
	for 2*length <= longest && perDay*float64(2*length)/float64(day) <= resultsPerWindow {
		length *= 2
	}
	return length
}

func (m Measurement) lifetime() string {
	text := fmt.Sprintf("its status is %.40q, its start %s", m.Status, m.Start.Format(time.RFC3339))
	if !m.Stop.IsZero() {
		text += " and its stop " + m.Stop.Format(time.RFC3339)
	}
	return text
}
