package iris_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var june = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// A rig is a fake Iris and a destination database on one engine. Fetches write to the table
// "out".
type rig struct {
	*iristest.Server
	t      *testing.T
	engine *storetest.Server
	db     *store.Store
	client *iris.Client

	mu    sync.Mutex
	notes []string
}

func newRig(t *testing.T, options iristest.Options) *rig {
	t.Parallel()
	r := &rig{t: t, engine: storetest.Start(t)}
	var err error
	r.Server, err = iristest.Start(t.Context(), r.engine.URL(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	r.db = storetest.Connect(t, r.engine.URL(), store.Options{})
	r.logIn(iristest.Ordinary)
	return r
}

func (r *rig) logIn(role iristest.Role, changes ...func(*iris.Options)) {
	options := r.Account(role)
	options.RetryDelay = time.Millisecond
	for _, change := range changes {
		change(&options)
	}
	var err error
	r.client, err = iris.NewClient(options)
	require.NoError(r.t, err)
}

func (r *rig) add(m iristest.Measurement) uuid.UUID {
	id, err := r.Add(r.t.Context(), m)
	require.NoError(r.t, err)
	return id
}

// addOne adds a measurement with one agent.
func (r *rig) addOne(data iristest.Data) (_ iris.Selection, table string) {
	id := r.add(iristest.Measurement{Agents: []iristest.Agent{{Data: data}}})
	return iris.ByMeasurement(id), r.tables(id)[0]
}

func (r *rig) tables(id uuid.UUID) []string {
	return storetest.Rows(r.t, r.Store(), "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE '%"+
		strings.ReplaceAll(id.String(), "-", "_")+"%' ORDER BY name")
}

func (r *rig) context() context.Context {
	return mpat.WithProgress(r.t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if p.Note != "" {
			r.notes = append(r.notes, p.Note)
		}
	}})
}

func (r *rig) noted() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.notes, "\n")
}

func (r *rig) fetch(selection iris.Selection, options iris.FetchOptions) (mpat.Stats, error) {
	return r.client.Fetch(r.context(), r.db, selection, store.Destination{Table: "out", Policy: store.Replace}, options)
}

// fetchExactly fetches the selection, and requires that "out" holds exactly the rows of the
// source tables, duplicates included.
func (r *rig) fetchExactly(selection iris.Selection, options iris.FetchOptions, tables ...string) mpat.Stats {
	r.t.Helper()
	stats, err := r.fetch(selection, options)
	require.NoError(r.t, err)
	layout := schema.ResultsLite()
	if options.Full {
		layout = schema.Results()
	}
	columns := strings.Join(layout.Inserted()[:len(layout.Inserted())-4], ", ") // without the four columns that the store fills
	sum := "SELECT count(), sum(cityHash64(toString((" + columns + ")))) FROM "
	sources := "(SELECT " + columns + " FROM " + strings.Join(tables, " UNION ALL SELECT "+columns+" FROM ") + ")"
	require.Equal(r.t, storetest.Rows(r.t, r.Store(), sum+sources), storetest.Rows(r.t, r.db, sum+"out"))
	require.Equal(r.t, r.count("out"), fmt.Sprint(stats.Written))
	return stats
}

func (r *rig) count(from string) string {
	return storetest.Rows(r.t, r.db, "SELECT count() FROM "+from)[0]
}

// spoil applies a fault to the given number of next requests that match.
func (r *rig) spoil(times int64, match func(iristest.Request) bool, fault iristest.Fault) {
	var seen atomic.Int64
	r.Intercept(func(request iristest.Request) iristest.Fault {
		if match(request) && seen.Add(1) <= times {
			return fault
		}
		return iristest.Fault{}
	})
}

// before calls act just before the server handles the nth request that matches, counted from
// 1.
func (r *rig) before(n int64, match func(iristest.Request) bool, act func()) {
	var seen atomic.Int64
	r.Intercept(func(request iristest.Request) iristest.Fault {
		if match(request) && seen.Add(1) == n {
			act()
		}
		return iristest.Fault{}
	})
}

func (r *rig) requests(match func(iristest.Request) bool) []iristest.Request {
	return slices.DeleteFunc(r.Requests(), func(request iristest.Request) bool { return !match(request) })
}

var chunk = iristest.Request.IsChunk

func containing(text string) func(iristest.Request) bool {
	return func(r iristest.Request) bool { return strings.Contains(r.URI+r.SQL, text) }
}
