package ripe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestPrograms(t *testing.T) {
	t.Parallel()
	engine := storetest.Start(t)
	db := storetest.Connect(t, engine.DSN(), store.Options{})
	server, _ := serve(t, ripetest.Options{Latest: dawn.AddDate(0, 0, 7)})
	run := func(t *testing.T, code int, program string, args ...string) string {
		t.Helper()
		command := exec.Command(program, args...)
		command.Env = append(os.Environ(), "MPAT_CLICKHOUSE="+engine.DSN(), "MPAT_DATABASE=", "MPAT_RIPE_STAT_ENDPOINT="+server.URL)
		out, _ := command.CombinedOutput()
		require.Equal(t, code, command.ProcessState.ExitCode(), "%v: %s", args, out)
		return string(out)
	}

	t.Run("fetch-ripe-prefixes", func(t *testing.T) {
		fetch := testenv.Build(t, "fetch-ripe-prefixes")
		server.Fail(3356, ripetest.Maintenance(), ripetest.Cut(), ripetest.Throttle(time.Second))
		assert.Contains(t, run(t, 0, fetch, "prefixes", "--asns", "AS3356, as174", "--asns", "174", "--date", "2026-06-01", "--retry-delay", "0"), "5 rows written")
		assert.Equal(t, stored, rowsOf(t, db, "prefixes"))

		assert.Contains(t, run(t, 1, fetch, "prefixes", "--tier1", "--date", "2026-06-02"), "already has rows")
		server.Fail(701, ripetest.Status(503), ripetest.Status(503))
		assert.Contains(t, run(t, 1, fetch, "prefixes", "--tier1", "--date", "2026-06-02", "--snapshot", "night", "--policy", "replace",
			"--max-retries", "1", "--retry-delay", "1ms"), "fetch-ripe-prefixes: AS701: after 2 attempts")
		assert.Equal(t, stored, rowsOf(t, db, "prefixes"))

		for _, timestamp := range []string{"2026-06-01T10:00:00+02:00", "2026-06-01 15:59", "1780300800"} {
			run(t, 0, fetch, "prefixes", "--tier1", "--timestamp", timestamp, "--policy", "truncate")
			assert.Equal(t, stored, rowsOf(t, db, "prefixes"))
		}
		for _, flags := range []string{
			"--tier1", "--date 2026-06-01", "--tier1 --asns 1 --date 2026-06-01", "--asns Lumen --date 2026-06-01", "--tier1 --date 01/06/2026",
			"--tier1 --date 2026-06-01 --timestamp 2026-06-01", "--tier1 --timestamp 2026-06-01 --snapshot day", "--tier1 --date 2026-06-01 --snapshot noon",
			"--tier1 --timestamp 2026060112", "--tier1 --date 2026-06-01 --max-retries -1", "--tier1 --date 2026-06-01 --workers 9",
		} {
			run(t, 2, fetch, strings.Fields("prefixes "+flags)...)
		}
	})

	t.Run("load-prefixes", func(t *testing.T) {
		run(t, 0, testenv.Build(t, "load-prefixes"), "loaded", file(t, "routes", "192.0.2.0\t24\t1\n"), "--timestamp", "2026-06-01")
		assert.Equal(t, []string{"1 ::ffff:192.0.2.0 24 4 2026-06-01 00:00:00"}, rowsOf(t, db, "loaded"))
	})

	t.Run("ark-fake-ips", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "fake_ips.csv")
		run(t, 0, testenv.Build(t, "ark-fake-ips"), file(t, "monitors.csv", "name,asn\naaa-us,3356\nbbb-us,174\nccc-us,174\nddd-zz,\n"), "ripestat", out)
		written, err := os.ReadFile(out)
		require.NoError(t, err)
		assert.Equal(t, []string{"name,asn,ip,ipv6", "aaa-us,3356,4.128.0.0,2001:1900::1", "bbb-us,174,38.0.0.1,0", "ccc-us,174,38.0.0.2,0", "ddd-zz,,0,0"},
			strings.Fields(string(written)))
	})
}
