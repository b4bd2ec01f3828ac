package bench

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

// An engine is a ClickHouse that a benchmark shares with the programs that it runs.
type engine struct {
	url string
	db  *store.Store
}

// startEngine starts one for the length of the benchmark, and points the programs at it.
func startEngine(b *testing.B) engine {
	b.Helper()
	require.NoError(b, local.Install(b.Context(), os.Stderr))
	dir := b.TempDir()
	running, err := local.Start(b.Context(), dir)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, running.Close()) })
	useDataDir(b, dir)
	return engine{url: running.DSN(), db: storetest.Connect(b, running.DSN(), store.Options{})}
}

// startNativeEngine starts an engine that speaks the native protocol, and returns its DSN. The DSN
// names the engine's own port, because the relay that tests put in front of it would be timed too.
func startNativeEngine(b *testing.B) string {
	dir := b.TempDir()
	dsn, err := url.Parse(storetest.StartIn(b, dir)[0].DSN())
	require.NoError(b, err)
	nativePort, _ := engineAddress(b, dir)
	dsn.Host = net.JoinHostPort(dsn.Hostname(), nativePort)
	return dsn.String()
}

// engineAddress reads where the engine of a data directory is.
func engineAddress(b *testing.B, dir string) (nativePort, pid string) {
	line, err := os.ReadFile(filepath.Join(dir, "run", "address"))
	require.NoError(b, err)
	fields := strings.Fields(string(line))
	return fields[0], fields[2]
}

// useDataDir points the programs at the embedded engine of a directory.
func useDataDir(b *testing.B, dir string) {
	b.Setenv("MPAT_DATA_DIR", dir)
	b.Setenv("MPAT_CLICKHOUSE", "")
	b.Setenv("MPAT_DATABASE", "")
}

// makeSource creates the baseline's Iris table, of 19.5 million rows at the usual scale.
func (e engine) makeSource(b *testing.B, table string) {
	b.Helper()
	e.baseline(b, "source", e.qualified(table), strconv.Itoa(scaled(220_000)), strconv.Itoa(*seed))
}

// baseline runs one of the baseline's jobs and returns its seconds.
func (e engine) baseline(b *testing.B, job string, args ...string) float64 {
	b.Helper()
	printed := run(b, baseline(b, "baseline"), append([]string{e.url, job}, args...)...).stdout
	seconds, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
	require.NoError(b, err)
	return seconds
}

// qualified names a table as the baseline needs it.
func (e engine) qualified(table string) string { return e.db.Database() + "." + table }

func (e engine) count(b *testing.B, table string) int64 {
	b.Helper()
	rows, err := strconv.ParseInt(storetest.Rows(b, e.db, "SELECT count() FROM "+table)[0], 10, 64)
	require.NoError(b, err)
	return rows
}

// middleOfThree is the median of what a job says it took.
func middleOfThree(job func() float64) float64 {
	a, b, c := job(), job(), job()
	return max(min(a, b), min(max(a, b), c))
}
