package archive_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/archive"
	at "github.com/mpat-go/mpat/ark/archive/archivetest"
	"github.com/mpat-go/mpat/internal/testenv"
)

func TestTheProgramsFolderGoesIntoTheConversion(t *testing.T) {
	program := testenv.Build(t, "fetch-ark-traces")
	r := newRig(t, at.Options{Layout: at.Restricted, Username: "me", Password: "secret"}, team("ams-nl", 0), team("ams-nl", 1), team("san-us", 1), team("nrt-jp", 1))
	r.AddPrefixes(archive.Team, newYear)
	run := func(code int, flags string) string {
		command := exec.Command(program, append(strings.Fields(flags), r.dir)...)
		command.Env = append(os.Environ(), "MPAT_ARK_ENDPOINT="+r.URL, "MPAT_ARK_PREFIX_ENDPOINT=", "ARK_USERNAME=me", "ARK_PASSWORD=secret")
		out, _ := command.CombinedOutput() // the exit code tells
		require.Equal(t, code, command.ProcessState.ExitCode(), "%s: %s", flags, out)
		return string(out)
	}
	const flags = "--from 2020-01-01 --to 2020-01-02 --monitors ams-nl,san-us --prefixes"
	assert.Contains(t, run(0, flags+" --list"), r.URL+"ipv4/probe-data/team-1/daily/2020/cycle-20200102/san-us.")
	assert.Contains(t, run(0, flags), "4 files downloaded")
	assert.Contains(t, run(0, flags), "and 4 were there")
	assert.Contains(t, run(1, "--from 2019-01-01 --to 2019-01-01"), "no files")
	for _, wrong := range []string{"--from 2020-01-01", flags + " --kind v4", flags + " --monitors ../x", flags + " --to 2019-01-01"} {
		run(2, wrong)
	}

	half := team("nrt-jp", 1)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "."+half.Name+".KILLED2345.tmp"), half.Content[:40], 0o600))
	stats, err := ark.Convert(t.Context(), []string{r.dir}, t.TempDir(), ark.ConvertOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 60, stats.Written)
}
