//go:build linux

package engine

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// fakeNPM puts an npm on the path that hands out a small archive, and logs its calls in the file that it returns.
func fakeNPM(t *testing.T, checksumMatches bool) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	require.NoError(t, entries.WriteHeader(&tar.Header{Name: "package/" + libraryName, Size: 7}))
	_, err := entries.Write([]byte("library"))
	require.NoError(t, errors.Join(err, entries.Close(), zipped.Close()))
	sum := sha512.Sum512(archive.Bytes())
	if !checksumMatches {
		sum[0]++
	}
	original := pinned
	pinned = map[string]release{runtime.GOOS + "/" + runtime.GOARCH: {"lib", base64.StdEncoding.EncodeToString(sum[:])}}
	t.Cleanup(func() { pinned = original })

	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "lib.tgz"), archive.Bytes(), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(bin, "npm"), []byte("#!/bin/sh\necho \"$@\" >>'"+bin+"/calls'; cp '"+bin+"/lib.tgz' ."), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("CHDB_LIB_PATH", "")
	return filepath.Join(bin, "calls")
}

func TestRacingInstallsDownloadOnce(t *testing.T) {
	calls := fakeNPM(t, true)
	notices := make([]strings.Builder, 4)
	var racers errgroup.Group
	for i := range notices {
		racers.Go(func() error {
			path, err := Install(t.Context(), &notices[i])
			content, readErr := os.ReadFile(path)
			assert.Equal(t, "library", string(content))
			return errors.Join(err, readErr)
		})
	}
	require.NoError(t, racers.Wait())
	log, err := os.ReadFile(calls)
	require.NoError(t, err)
	assert.Equal(t, "pack --ignore-scripts --loglevel=error lib@"+version+"\n", string(log))
	assert.Equal(t, 1, strings.Count(notices[0].String()+notices[1].String()+notices[2].String()+notices[3].String(), "Installing"))
}

func TestInstallRefusesAnotherChecksum(t *testing.T) {
	fakeNPM(t, false)
	_, err := Install(t.Context(), io.Discard)
	require.ErrorContains(t, err, "not the pinned")
	_, err = Find()
	require.ErrorIs(t, err, ErrNotInstalled)
}

func TestWithoutNPMTheErrorNamesTheOtherWays(t *testing.T) {
	fakeNPM(t, true)
	t.Setenv("PATH", t.TempDir())
	_, err := Install(t.Context(), io.Discard)
	require.Error(t, err)
	assert.Regexp(t, "needs npm.*CHDB_LIB_PATH.*MPAT_CLICKHOUSE", err.Error())
}
