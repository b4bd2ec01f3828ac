//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
)

// wartsFiles makes a day of traces for each of several monitors.
func wartsFiles(t *testing.T, monitors, tracesEach int) (paths []string) {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		return netip.AddrFrom4([4]byte{byte(11 + rng.IntN(80)), byte(rng.Int()), byte(rng.Int()), 1})
	}
	for monitor := range monitors {
		var file bytes.Buffer
		encoder := warts.NewEncoder(&file)
		for range tracesEach {
			trace := warts.Trace{Source: address(), Destination: address(), Method: warts.ICMPEchoParis, Start: time.Unix(1780272000+rng.Int64N(86400), 0)}
			for ttl := range uint8(8) {
				trace.Hops = append(trace.Hops, warts.Hop{Addr: address(), ProbeTTL: ttl + 1, ICMPType: 11, RTT: time.Duration(rng.IntN(99999)) * time.Microsecond})
			}
			require.NoError(t, encoder.Encode(&trace))
		}
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("mon%d-nl.20260601.1780272000.warts", monitor)))
		require.NoError(t, os.WriteFile(paths[monitor], file.Bytes(), 0o600))
	}
	return paths
}

func (t task) convertAndBin(ctx context.Context) (mpat.Stats, error) {
	if stats, err := ark.Convert(ctx, t.Warts, filepath.Join(t.Dir, "atlas"), ark.ConvertOptions{}); err != nil {
		return stats, err
	}
	return ark.Bin(ctx, filepath.Join(t.Dir, "atlas"), filepath.Join(t.Dir, "bins"), ark.BinOptions{})
}

// contents has the lines of each converted file and each bin, all of which must be readable.
func (t task) contents(tb testing.TB) map[string]string {
	paths, err := filepath.Glob(filepath.Join(t.Dir, "*", "[^.]*.json.gz"))
	require.NoError(tb, err)
	contents := map[string]string{}
	for _, path := range paths {
		lines, err := mpat.Collect(tb.Context(), ark.LineFiles(path))
		require.NoError(tb, err)
		var text bytes.Buffer
		for _, line := range lines {
			text.Write(line.JSON())
		}
		contents[filepath.Base(path)] = text.String()
	}
	return contents
}

// Each file is all or nothing: after a fault it is as it was, or as it will be.
func TestBrokenArkRuns(t *testing.T) {
	t.Parallel()
	inputs := wartsFiles(t, 4, 1000)
	withOldBins := func() task {
		job := task{Warts: inputs[:1], Dir: t.TempDir()}
		_, err := job.convertAndBin(t.Context())
		require.NoError(t, err)
		job.Warts = inputs
		return job
	}
	unbroken := withOldBins()
	before, start := unbroken.contents(t), time.Now()
	require.NoError(t, unbroken.command(t.Context(), t).Run())
	duration, exact := time.Since(start), unbroken.contents(t)

	broken := 0
	for seed := *first; seed < *first+*runs/4; seed++ {
		rng, job := rand.New(rand.NewPCG(uint64(seed), 0)), withOldBins()
		child := job.command(t.Context(), t)
		require.NoError(t, child.Start())
		time.Sleep(time.Duration(rng.Int64N(int64(duration))))
		if fault := seed % 3; fault == 0 {
			limitFiles(child.Process.Pid, rng.Uint64N(20_000))
		} else {
			_ = child.Process.Signal([]os.Signal{os.Kill, os.Interrupt}[fault-1]) // it may have ended
		}
		if child.Wait() != nil {
			broken++
			for name, text := range job.contents(t) {
				require.True(t, text == before[name] || text == exact[name], "seed %d: %s is neither old nor new", seed, name)
			}
			_, err := job.convertAndBin(t.Context())
			require.NoError(t, err)
		}
		require.True(t, maps.Equal(exact, job.contents(t)), "seed %d: another result", seed)
	}
	t.Logf("%d of %d runs failed and were exact after a rerun; the others were exact", broken, *runs/4)
}
