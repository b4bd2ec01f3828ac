package archive_test

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/archive"
	at "github.com/mpat-go/mpat/ark/archive/archivetest"
)

var newYear = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// day counts from newYear.
func day(n int) time.Time { return newYear.AddDate(0, 0, n) }

// firstDays selects n days from newYear on.
func firstDays(n int) archive.Selection {
	return archive.Selection{From: newYear, To: day(n).Add(-1)}
}

func team(monitor string, n int) at.File { return at.Generate(archive.Team, monitor, day(n), 20) }

type rig struct {
	*at.Server
	t       *testing.T
	options archive.Options
	workers int
	dir     string
	notes   string
}

func newRig(t *testing.T, options at.Options, files ...at.File) *rig {
	server := at.NewServer(options)
	t.Cleanup(server.Close)
	server.Add(files...)
	return &rig{Server: server, t: t, dir: filepath.Join(t.TempDir(), "out"), options: archive.Options{
		Endpoint: server.URL, Username: options.Username, Password: options.Password, RetryDelay: time.Microsecond,
	}}
}

func (r *rig) client() *archive.Client {
	client, err := archive.NewClient(r.options)
	require.NoError(r.t, err)
	return client
}

func (r *rig) fetch(selection archive.Selection) (mpat.Stats, error) {
	r.notes = ""
	ctx := mpat.WithProgress(r.t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { r.notes += p.Note }})
	return r.client().Fetch(ctx, selection, r.dir, archive.FetchOptions{Workers: r.workers})
}

// mustFetch checks that the folder then holds exactly the given files.
func (r *rig) mustFetch(selection archive.Selection, want ...at.File) mpat.Stats {
	r.t.Helper()
	stats, err := r.fetch(selection)
	require.NoError(r.t, err)
	r.requireFiles(want...)
	return stats
}

func (r *rig) requireFiles(want ...at.File) {
	r.t.Helper()
	var names []string
	for _, f := range want {
		names = append(names, f.Name)
	}
	require.ElementsMatch(r.t, names, r.names())
	for _, f := range want {
		content, err := os.ReadFile(filepath.Join(r.dir, f.Name))
		require.NoError(r.t, err)
		require.Equal(r.t, f.Content, content)
	}
}

func (r *rig) names() (names []string) {
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (r *rig) requestsFor(suffix string) []at.Request {
	return slices.DeleteFunc(r.Requests(), func(request at.Request) bool { return !strings.HasSuffix(request.Path, suffix) })
}

func TestTheNearestPrefixes(t *testing.T) {
	hour := func(n int) time.Time { return newYear.Add(time.Duration(n) * time.Hour) }
	for want, snapshots := range map[string][]time.Time{
		"20200101-0200.pfx2as.gz, 10 hours": {hour(-4), hour(2), hour(26)},
		"20191231-2000.pfx2as.gz, 16 hours": {hour(-30), hour(-4), hour(44)},
		"20200201-1200.pfx2as.gz, 31 days":  {hour(-24 * 40), hour(24*31 + 12), hour(24 * 33)},
		"20170407-1200.pfx2as.gz, 999 days": {hour(-24 * 2000), hour(-24*999 + 12)},
	} {
		for _, kind := range []archive.Kind{archive.Team, archive.IPv6} {
			r := newRig(t, at.Options{}, at.Generate(kind, "ams-nl", newYear, 1))
			r.AddPrefixes(archive.IPv6-kind, hour(12)) // the other family
			for _, snapshot := range snapshots {
				r.AddPrefixes(kind, snapshot)
			}
			_, err := r.fetch(archive.Selection{From: newYear, To: newYear, Kind: kind, Prefixes: true})
			require.NoError(t, err)
			assert.Contains(t, r.notes, want)
			assert.Len(t, r.names(), 2)
			assert.Contains(t, strings.Join(r.names(), " "), want[:13])
		}
	}
}

func TestEachDayGetsItsPrefixesOnce(t *testing.T) {
	r, selection := newRig(t, at.Options{}, team("ams-nl", 0), team("san-us", 0), team("ams-nl", 1), team("ams-nl", 2)), firstDays(3)
	selection.Prefixes = true
	_, err := r.fetch(selection)
	require.ErrorContains(t, err, "looking for pfx2as files")

	want := []string{r.AddPrefixes(archive.Team, day(0).Add(time.Hour)), r.AddPrefixes(archive.Team, day(2).Add(time.Hour))}
	stats, err := r.fetch(selection)
	require.NoError(t, err)
	assert.EqualValues(t, 6, stats.Read)
	assert.Subset(t, r.names(), want)
	assert.Len(t, r.requestsFor("prefix2as/2020/01/"), 1)
}

func TestFilesAreChosenByTheirOwnDate(t *testing.T) {
	early, late, other, secondCycle, old := team("ams-nl", 0), team("ams-nl", 1), team("san-us", 0), team("ams-nl", 0), team("nrt-jp", 0)
	early.Date, late.Date, other.Team = day(-3), day(0), 3
	secondCycle.Name = "ams-nl.team-probing.c000001.20200101.warts.gz"
	old.Name = "daily.l7.t1.c000027.20200101.nrt-jp.warts.gz"
	r := newRig(t, at.Options{}, early, late, other, secondCycle, old, team("ams-nl", -3), team("ams-nl", -4), team("ams-nl", 2),
		at.File{Name: "cycle-completion.log", Date: newYear}, at.File{Name: "new-style.warts.gz", Date: newYear})
	stats := r.mustFetch(firstDays(1), early, other, secondCycle, old)
	assert.EqualValues(t, 1, stats.Counts["files of other kinds skipped"])
	assert.Contains(t, r.notes, "new-style.warts.gz")
	assert.Empty(t, r.requestsFor("cycle-20191228/"))
	assert.Empty(t, r.requestsFor("cycle-20200103/"))
}

func TestTracesAreExactlyThoseOfTheRange(t *testing.T) {
	for _, kind := range []archive.Kind{archive.Team, archive.Prefix} {
		r := newRig(t, at.Options{})
		t.Setenv("TMPDIR", t.TempDir())
		var want []time.Time
		for n := -1; n <= 3; n++ {
			f, starts := at.Generate(kind, "ams-nl", day(n), 0), []time.Time{day(n).Add(-time.Minute), day(n)}
			if kind == archive.Prefix {
				starts = append(starts, day(n+1).Add(time.Minute))
			}
			f.Content = at.Traces(kind, starts...)
			r.Add(f)
			r.Fail(f.Name, at.Corrupt())
			want = append(want, slices.DeleteFunc(starts, func(t time.Time) bool { return t.Before(day(0)) || !t.Before(day(2)) })...)
		}
		selection := firstDays(2)
		selection.Kind = kind
		traces, err := mpat.Collect(t.Context(), r.client().Traces(selection, archive.FetchOptions{}))
		require.NoError(t, err)
		var got []time.Time
		for _, trace := range traces {
			got = append(got, trace.Start.UTC())
			assert.Equal(t, "ams-nl", trace.File.Monitor)
		}
		assert.Equal(t, want, got)
		left, _ := os.ReadDir(os.TempDir())
		assert.Empty(t, left)
	}
}

func TestStoppingTracesEndsAStalledDownload(t *testing.T) {
	r := newRig(t, at.Options{}, team("ams-nl", 0), team("san-us", 0))
	r.options.IdleTimeout = time.Hour
	r.Fail(team("san-us", 0).Name, at.Stall(10))
	stop := make(chan struct{})
	stats, err := mpat.From(r.client().Traces(firstDays(1), archive.FetchOptions{})).StopOn(stop).Run(t.Context(), mpat.SinkFunc[archive.Trace](func(context.Context, []archive.Trace) error {
		time.AfterFunc(20*time.Millisecond, func() { close(stop) })
		return nil
	}))
	require.NoError(t, err)
	assert.EqualValues(t, 20, stats.Written)
}

func TestEveryLayout(t *testing.T) {
	for _, layout := range []at.Layout{at.Public, at.Restricted, at.Former} {
		for _, kind := range []archive.Kind{archive.Team, archive.Prefix, archive.IPv6} {
			files := []at.File{at.Generate(kind, "ams-nl", day(-1), 2), at.Generate(kind, "ams-nl", day(0), 2)}
			r := newRig(t, at.Options{Layout: layout, Username: "me", Password: "se:cr@t"}, files...)
			for _, r.options.Endpoint = range []string{r.URL, strings.TrimSuffix(r.URL, "/datasets/topology/ark/")} {
				r.dir = t.TempDir()
				r.mustFetch(archive.Selection{From: day(-1), To: day(0), Kind: kind}, files...)
			}
		}
	}
	r := newRig(t, at.Options{}, team("ams-nl", 0))
	r.options.Endpoint += "typo"
	_, err := r.fetch(firstDays(1))
	assert.ErrorContains(t, err, "none of the archive's folders")
}

func TestTheEmbargo(t *testing.T) {
	today := time.Now().UTC().Truncate(24 * time.Hour)
	public, recent := today.AddDate(-1, 0, -5), today.AddDate(0, 0, -9)
	for _, forbid := range []bool{false, true} {
		for _, kind := range []archive.Kind{archive.Team, archive.Prefix} {
			old := at.Generate(kind, "ams-nl", public, 1)
			r := newRig(t, at.Options{EmbargoFrom: today.AddDate(-1, 0, 0), ForbidEmbargoed: forbid},
				old, at.Generate(kind, "ams-nl", recent, 1), at.Generate(archive.IPv6, "ams-nl", recent, 1))
			_, err := r.fetch(archive.Selection{From: recent, To: recent, Kind: kind})
			require.ErrorIs(t, err, archive.ErrEmbargo)
			assert.NoDirExists(t, r.dir)

			for _, selection := range []archive.Selection{{From: day(0), To: day(0), Kind: kind}, {From: today, To: today, Kind: archive.IPv6}} {
				_, err = r.fetch(selection)
				require.ErrorIs(t, err, archive.ErrNoFiles)
				require.NotErrorIs(t, err, archive.ErrEmbargo)
			}

			stats := r.mustFetch(archive.Selection{From: public, To: recent, Kind: kind}, old)
			assert.Contains(t, r.notes, "embargo")
			assert.Greater(t, stats.Counts["days under embargo"], int64(350))
			assert.Positive(t, stats.Counts["days without files"])

			_, err = r.fetch(archive.Selection{From: recent, To: recent, Kind: archive.IPv6})
			require.NoError(t, err)

			r.options.Username, r.options.Password = "me", "secret" // which the public archive ignores
			_, err = r.fetch(archive.Selection{From: recent, To: recent, Kind: kind})
			require.ErrorContains(t, err, map[bool]string{false: "embargo", true: "403"}[forbid])
		}
	}
}

func TestARefusedLoginIsFinal(t *testing.T) {
	r := newRig(t, at.Options{Username: "me", Password: "right"}, team("ams-nl", 0), team("san-us", 0))
	r.options = archive.Options{Endpoint: strings.Replace(r.URL, "//", "//me:secret@", 1)}
	_, err := r.fetch(firstDays(1))
	require.ErrorIs(t, err, archive.ErrLogin)
	assert.NotContains(t, err.Error(), "secret")
	assert.Len(t, r.Requests(), 1)

	r.options = archive.Options{Endpoint: strings.Replace(r.URL, "//", "//me:right@", 1)}
	r.workers = 1
	r.Fail(team("ams-nl", 0).Name, at.Status(401))
	_, err = r.fetch(firstDays(1))
	require.ErrorIs(t, err, archive.ErrLogin)
	assert.Len(t, r.requestsFor(".gz"), 1)
}

func TestThePasswordStaysWithItsHost(t *testing.T) {
	f := team("ams-nl", 0)
	r, other := newRig(t, at.Options{Username: "me", Password: "secret"}, f), newRig(t, at.Options{}, f)
	other.AddPrefixes(archive.Team, newYear)
	files, err := other.client().List(t.Context(), firstDays(1))
	require.NoError(t, err)
	r.Fail(f.Name, at.Redirect(files[0].URL))
	r.options.PrefixEndpoint = strings.Replace(other.URL, "topology/ark", "routing", 1)
	_, err = r.fetch(archive.Selection{From: newYear, To: newYear, Prefixes: true})
	require.NoError(t, err)
	assert.Len(t, other.requestsFor(".gz"), 2)
	assert.False(t, slices.ContainsFunc(other.Requests(), func(request at.Request) bool { return request.HasLogin }))
}

func TestARerunAddsWhatACycleGained(t *testing.T) {
	first, late := team("ams-nl", 0), team("san-us", 0)
	r := newRig(t, at.Options{}, first)
	r.mustFetch(firstDays(1), first)
	r.Add(late)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "."+late.Name+".KILLED2345.tmp"), late.Content[:9], 0o600))
	stats := r.mustFetch(firstDays(1), first, late)
	assert.EqualValues(t, 1, stats.Written)
	assert.Equal(t, map[string]int64{"files skipped as already done": 1, "bytes downloaded": int64(len(late.Content))}, stats.Counts)
	assert.Len(t, r.requestsFor(first.Name), 1)
}

func TestOnlyWholeFilesAreKept(t *testing.T) {
	f := team("ams-nl", 0)
	for _, options := range []at.Options{{}, {NoRanges: true, GzipEncoding: true}, {Checksums: at.NameFirst}} {
		for name, fault := range map[string]at.Fault{
			"cut": at.Cut(40), "cut at the end": at.Cut(len(f.Content)), "truncated": at.Truncate(len(f.Content) - 1), "empty": at.Truncate(0),
			"corrupt": at.Corrupt(), "page": at.Replace([]byte("<html>Sorry</html>")), "503": at.Status(503), "429": at.Throttle(0),
		} {
			r := newRig(t, options, f)
			r.Fail(f.Name, fault, fault)
			r.options.Attempts = 1
			_, err := r.fetch(firstDays(1))
			require.ErrorContains(t, err, f.Name, name)
			r.requireFiles()
			r.options.Attempts = 2
			assert.EqualValues(t, 1, r.mustFetch(firstDays(1), f).Counts["retried requests"], name)
		}
	}
}

func TestAStalledDownloadResumes(t *testing.T) {
	f := team("ams-nl", 0)
	r := newRig(t, at.Options{}, f)
	r.options.IdleTimeout = 500 * time.Millisecond
	r.Fail(f.Name, at.Stall(40))
	r.mustFetch(firstDays(1), f)
	assert.Equal(t, "bytes=40-", r.requestsFor(f.Name)[1].Range)
}

func TestChecksumsInEitherOrder(t *testing.T) {
	f, g := team("ams-nl", 0), team("san-us", 0)
	for _, form := range []at.Checksums{at.NameFirst, at.HashFirst} {
		r := newRig(t, at.Options{Checksums: form}, f, g)
		r.Fail(f.Name, at.Replace(at.Traces(archive.Team, newYear))) // whole as gzip, but another file
		r.mustFetch(firstDays(1), f, g)
		assert.Contains(t, r.notes, "but md5.md5 says")
		r.mustFetch(firstDays(1), f, g)
		assert.Len(t, r.requestsFor("md5.md5"), 1)
	}
}

func TestOnlyTheWantedFilesOfAMonthAreDownloaded(t *testing.T) {
	r := newRig(t, at.Options{})
	for n := range 5 {
		r.Add(at.Generate(archive.Prefix, "ams-nl", day(n), 1), at.Generate(archive.Prefix, "ams2-nl", day(n), 1))
	}
	selection := archive.Selection{From: day(2).Add(time.Hour), To: day(2).Add(2 * time.Hour), Kind: archive.Prefix, Monitors: []string{"AMS-nl", "down-us"}}
	stats := r.mustFetch(selection, at.Generate(archive.Prefix, "ams-nl", day(2), 1))
	assert.Len(t, r.requestsFor(".gz"), 1)
	assert.EqualValues(t, 1, stats.Counts["monitors without files"])
	assert.Contains(t, r.notes, "down-us")

	selection.Monitors = []string{"ams"}
	_, err := r.fetch(selection)
	require.ErrorIs(t, err, archive.ErrNoFiles)
	assert.ErrorContains(t, err, "of ams for 2020-01-03; it has those of ams-nl, ams2-nl")
}

func TestAFaultyListingLosesNoFile(t *testing.T) {
	files := []at.File{team("ams-nl", 0), team("san-us", 0)}
	r := newRig(t, at.Options{}, files...)
	r.Fail("cycle-20200101/", at.Status(404))
	_, err := r.fetch(firstDays(1))
	require.ErrorContains(t, err, "cycle-20200101/: 404")
	r.Fail("cycle-20200101/", at.Cut(600), at.Truncate(600), at.Status(502), at.Replace([]byte(`<html>Back soon. <a href="/">Home</a></html>`)))
	assert.EqualValues(t, 4, r.mustFetch(firstDays(1), files...).Counts["retried requests"])
}

func manyFiles(n int) (files []at.File) {
	for i := range n {
		files = append(files, team(string(rune('a'+i))+"-nl", 0))
	}
	return files
}

func TestBadFilesDoNotStopTheOthersButAnOutageDoes(t *testing.T) {
	files := manyFiles(20)
	r := newRig(t, at.Options{}, files...)
	r.options.Attempts, r.workers = 1, 1
	for i, f := range files[:15] {
		r.Fail(f.Name, []at.Fault{at.Status(404), at.Corrupt()}[i%2], at.Status(503))
	}
	_, err := r.fetch(firstDays(1))
	require.ErrorContains(t, err, "15 of 20 files failed")
	r.requireFiles(files[15:]...)

	_, err = r.fetch(firstDays(1))
	require.ErrorContains(t, err, "stopped after 10 files failed in a row")
	assert.Equal(t, files[9].Name, path.Base(r.Requests()[len(r.Requests())-1].Path))
}

func TestRunsAtOnceUnderARateLimit(t *testing.T) {
	files := manyFiles(20)
	r := newRig(t, at.Options{MaxRequests: 2}, files...)
	r.options.Attempts = 100
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			_, err := r.client().Fetch(t.Context(), firstDays(1), r.dir, archive.FetchOptions{})
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	r.requireFiles(files...)
}

func TestDownloadsRunInParallelAndACancelLeavesNothing(t *testing.T) {
	files := manyFiles(6)
	r := newRig(t, at.Options{}, files...)
	for _, f := range files {
		r.Fail(f.Name, at.Stall(10))
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		assert.Eventually(t, func() bool { return len(r.requestsFor(".gz")) == archive.DefaultWorkers }, time.Minute, time.Millisecond)
	}()
	_, err := r.client().Fetch(ctx, firstDays(1), r.dir, archive.FetchOptions{})
	require.ErrorIs(t, err, context.Canceled)
	r.requireFiles()
}
