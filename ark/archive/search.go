package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
)

// cycleDays is how many days after its start a cycle of team probing can still have files.
const cycleDays = 3

// Reasons for which a selection is empty.
var (
	ErrNoFiles = errors.New("the archive has no files")
	ErrEmbargo = errors.New("IPv4 traces are under embargo for a year; ask CAIDA for an account, and set ARK_USERNAME and ARK_PASSWORD")
)

// A File is a file in the archive: traces, or a pfx2as routing table.
type File struct {
	Name    string
	URL     string    // without any login
	Monitor string    // empty for a pfx2as file
	Time    time.Time // midnight of the day in the name, or the time of a pfx2as snapshot

	checksums *checksums // nil if its folder has none
}

// List returns the selection's files of traces by day and name, and then its pfx2as files.
// Days and monitors without a file are reported through [mpat.Announce] and counted. If
// there is no file at all, the error is [ErrNoFiles], and perhaps [ErrEmbargo] too.
func (c *Client) List(ctx context.Context, selection Selection) ([]File, error) {
	files, err := c.listTraces(ctx, selection, selection.days())
	if err != nil || !selection.Prefixes {
		return files, err
	}
	tables, err := c.listPrefixes(ctx, selection.Kind, files)
	if err != nil {
		return nil, fmt.Errorf("looking for pfx2as files: %w", err)
	}
	return append(files, tables...), nil
}

// A search walks the folders that can hold the files of some days.
type search struct {
	*Client
	selection Selection
	days      span
	files     map[string]File // by name, of all monitors
}

// listTraces returns the selected monitors' files for the given days, which must include the selection's days.
func (c *Client) listTraces(ctx context.Context, selection Selection, days span) ([]File, error) {
	if err := selection.Validate(); err != nil {
		return nil, err
	}
	s := &search{Client: c, selection: selection, days: days, files: map[string]File{}}
	var err error
	switch selection.Kind {
	case Team:
		err = s.walkTeams(ctx)
	case Prefix:
		err = s.walkMonths(ctx, "ipv4/prefix-probing/", "prefix-probing/")
	case IPv6:
		err = s.walkMonths(ctx, "ipv6/probe-data/")
	}
	if errors.Is(err, ErrLogin) && s.isEmbargoed(selection.days().last) {
		err = fmt.Errorf("%w. %w", err, ErrEmbargo)
	}
	if err != nil {
		return nil, err
	}
	files := slices.SortedFunc(maps.Values(s.files), func(a, b File) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name)) })
	if err := s.explainGaps(ctx, files); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(f File) bool { return !selection.hasMonitor(f.Monitor) }), nil
}

// A datedFolder is a folder that is named after a date, with the days whose files it can hold.
type datedFolder struct {
	folder
	days span
}

// descend lists those of a folder's children that can hold the search's days. daysOf tells
// which days a child can hold, by its name.
func (s *search) descend(ctx context.Context, parent folder, daysOf func(name string) (span, error), visit func(datedFolder) error) error {
	for _, name := range parent.names {
		days, err := daysOf(name)
		if err != nil || !s.days.overlaps(days) {
			continue
		}
		child, err := s.list(ctx, parent.url.JoinPath(name))
		if isMissing(err) && s.isEmbargoed(days.last) {
			continue // explainGaps says why its days are missing
		}
		if err == nil {
			err = visit(datedFolder{child, days})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func yearDays(name string) (span, error) {
	first, err := time.Parse("2006/", name)
	return span{first, first.AddDate(1, 0, -1)}, err
}

func (year datedFolder) monthDays(name string) (span, error) {
	first, err := time.Parse("2006/01/", year.days.first.Format("2006/")+name)
	return span{first, first.AddDate(0, 1, -1)}, err
}

func cycleYearDays(name string) (span, error) {
	days, err := yearDays(name)
	return days.widened(0, cycleDays), err
}

func cycleFolderDays(name string) (span, error) {
	first, err := time.Parse("cycle-20060102/", name)
	return span{first, first}.widened(0, cycleDays), err
}

var teamFolder = regexp.MustCompile(`^team-\d+/$`)

func (s *search) walkTeams(ctx context.Context) error {
	root, err := s.listFirst(ctx, s.traceBases, "ipv4/probe-data/", "team-probing/list-7.allpref24/")
	if err != nil {
		return err
	}
	for _, name := range root.names {
		if !teamFolder.MatchString(name) {
			continue
		}
		team, err := s.list(ctx, root.url.JoinPath(name))
		if err == nil {
			err = s.walkCycles(ctx, team)
		}
		if err == nil && team.has("daily/") { // where the restricted archive has its years
			if team, err = s.list(ctx, team.url.JoinPath("daily/")); err == nil {
				err = s.walkCycles(ctx, team)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *search) walkCycles(ctx context.Context, years folder) error {
	return s.descend(ctx, years, cycleYearDays, func(year datedFolder) error {
		return s.descend(ctx, year.folder, cycleFolderDays, func(cycle datedFolder) error { return s.collect(ctx, cycle.folder) })
	})
}

func (s *search) walkMonths(ctx context.Context, paths ...string) error {
	years, err := s.listFirst(ctx, s.traceBases, paths...)
	if err != nil {
		return err
	}
	return s.descend(ctx, years, yearDays, func(year datedFolder) error {
		return s.descend(ctx, year.folder, year.monthDays, func(month datedFolder) error { return s.collect(ctx, month.folder) })
	})
}

// collect adds those of a folder's files whose names have a date within the search's days.
func (s *search) collect(ctx context.Context, f folder) error {
	var unknown []string
	sums := checksumsOf(f)
	for _, name := range f.names {
		switch parsed, err := ark.ParseFileName(name); {
		case err == nil && strings.HasSuffix(name, ".gz"):
			if s.days.has(parsed.Date) {
				s.files[name] = File{Name: name, URL: f.url.JoinPath(name).String(), Monitor: parsed.Monitor, Time: parsed.Date, checksums: sums}
			}
		case strings.Contains(name, ".warts"):
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		mpat.Count(ctx, mpat.OtherFiles, int64(len(unknown)))
		mpat.Announce(ctx, fmt.Sprintf("%s has files whose names follow no known pattern: %s", f.url, someOf(unknown)))
	}
	return nil
}

// isEmbargoed reports whether a day is under embargo for this client, which has no login.
func (s *search) isEmbargoed(day time.Time) bool {
	return !s.hasLogin && s.isRecentIPv4(day)
}

func (s *search) isRecentIPv4(day time.Time) bool {
	return s.selection.Kind != IPv6 && day.After(time.Now().AddDate(-1, 0, -1))
}

// explainGaps reports the selected days and monitors that have no file, and fails if that is all of them.
func (s *search) explainGaps(ctx context.Context, files []File) error {
	wanted := s.selection.days()
	inArchive, selected, monitors := map[time.Time]bool{}, map[time.Time]bool{}, map[string]bool{}
	for _, f := range files {
		if wanted.has(f.Time) {
			inArchive[f.Time], monitors[strings.ToLower(f.Monitor)] = true, true
			if s.selection.hasMonitor(f.Monitor) {
				selected[f.Time] = true
			}
		}
	}
	var embargoed, empty []string
	for day := range wanted.pastDays {
		if !inArchive[day] && s.isEmbargoed(day) {
			embargoed = append(embargoed, day.Format(time.DateOnly))
		} else if !selected[day] {
			empty = append(empty, day.Format(time.DateOnly))
		}
	}
	absent := slices.DeleteFunc(slices.Clone(s.selection.Monitors), func(m string) bool { return monitors[strings.ToLower(m)] })
	switch {
	case len(inArchive) == 0 && len(embargoed) > 0:
		return fmt.Errorf("%w for %v: %w", ErrNoFiles, wanted, ErrEmbargo)
	case len(inArchive) == 0 && s.isRecentIPv4(wanted.last) && s.hasLogin && s.traceBases[0].String() != restrictedEndpoint:
		return fmt.Errorf("%w for %v; IPv4 traces are under embargo for a year, during which they are only at %s", ErrNoFiles, wanted, restrictedEndpoint)
	case len(inArchive) == 0:
		return fmt.Errorf("%w of the kind %v for %v", ErrNoFiles, s.selection.Kind, wanted)
	case len(selected) == 0:
		return fmt.Errorf("%w of %s for %v; it has those of %s", ErrNoFiles, someOf(absent), wanted, someOf(slices.Sorted(maps.Keys(monitors))))
	}
	report := func(count string, items []string, reason string) {
		if mpat.Count(ctx, count, int64(len(items))); len(items) > 0 {
			mpat.Announce(ctx, "no files for "+someOf(items)+reason)
		}
	}
	report(DaysUnderEmbargo, embargoed, ": "+ErrEmbargo.Error())
	report(DaysWithoutFiles, empty, "")
	report(MonitorsWithoutFiles, absent, "")
	return nil
}

func someOf(items []string) string {
	const shown = 8
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
