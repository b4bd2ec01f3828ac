package bench

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
)

// BenchmarkLoadMRT times load-prefixes against bgpdump -m printing to nowhere. The
// dump has a million prefixes and 30 peers, so compressing it with bzip2 takes minutes.
// The limit is 0.5, and the aim 0.3.
func BenchmarkLoadMRT(b *testing.B) {
	program, bgpdump := testenv.Build(b, "load-prefixes"), testenv.Tool(b, "bgpdump")
	startEngine(b)
	for _, compression := range [][2]string{{"gzip", "gz"}, {"bzip2", "bz2"}} {
		b.Run(compression[0], func(b *testing.B) {
			dump := filepath.Join(b.TempDir(), "rib."+compression[1])
			rows := compressedDump(b, compression[0], dump, scaled(1_000_000))
			for b.Loop() {
				theirs := run(b, bgpdump, "-m", "-O", os.DevNull, dump)
				ours := run(b, program, "routes", dump, "--policy", "replace")
				require.True(b, strings.HasPrefix(ours.stdout, fmt.Sprint(rows, " rows")), "%d rows are due: %s", rows, ours.stdout)
				b.ReportMetric(theirs.elapsed.Seconds(), "bgpdump-s")
				b.ReportMetric(ours.elapsed.Seconds()/theirs.elapsed.Seconds(), "load/bgpdump")
				b.ReportMetric(ours.peakMB, "peak-MB")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func compressedDump(b *testing.B, compressor, path string, prefixes int) (rows int) {
	file, err := os.Create(path)
	require.NoError(b, err)
	command := exec.Command(testenv.Tool(b, compressor))
	command.Stdout = file
	in, err := command.StdinPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	out := bufio.NewWriterSize(in, 1<<20)
	rows = writeDump(out, uint64(*seed), prefixes)
	require.NoError(b, out.Flush())
	require.NoError(b, in.Close())
	require.NoError(b, command.Wait())
	require.NoError(b, file.Close())
	return rows
}

const (
	dumpPeers = 30
	dumpTime  = 1_780_315_200 // 2026-06-01 12:00 UTC
)

// writeDump writes a TABLE_DUMP_V2 file and returns its number of (prefix, origin)
// pairs. As in a real one, a fifth of the prefixes are IPv6, neighbouring prefixes
// often share their routes, and a few have two origins.
func writeDump(out io.Writer, seed uint64, prefixes int) (pairs int) {
	random := rand.New(rand.NewPCG(seed, 0))
	record := func(subtype uint16, body []byte) {
		_, _ = out.Write(append32(append16(append16(append32(nil, dumpTime), 13), subtype), uint32(len(body)))) // the caller's Flush fails too
		_, _ = out.Write(body)
	}
	body := append16(append16(append32(nil, 1), 0), dumpPeers)
	for peer := range uint32(dumpPeers) {
		body = append32(append32(append32(append(body, 2), peer), 0xc6336400+peer), 1000+peer)
	}
	record(1, body)

	var entries []byte
	var origins int
	for i := range prefixes {
		if i == 0 || random.IntN(3) == 0 {
			entries, origins = appendEntries(entries[:0], random)
		}
		subtype, prefix := uint16(2), append32([]byte{24}, 0x0b000000+uint32(i)<<8)[:4]
		if i >= prefixes*4/5 {
			subtype, prefix = 4, append32([]byte{48, 0x2a, 0}, uint32(i))
		}
		body = append(append16(append(append32(body[:0], uint32(i)), prefix...), dumpPeers), entries...)
		record(subtype, body)
		pairs += origins
	}
	return pairs
}

// appendEntries adds each peer's route to one AS, by way of one of a few providers.
func appendEntries(b []byte, random *rand.Rand) (entries []byte, origins int) {
	origin, provider, origins := 1+random.Uint32N(400_000), 2000+random.Uint32N(3000), 1
	for peer := range uint32(dumpPeers) {
		transit := 100 + (provider+peer/8)%16
		if peer == dumpPeers-1 && random.IntN(100) == 0 {
			origin, origins = origin+1, 2
		}
		attributes := []byte{0x40, 1, 1, 0, 0x50, 2, 0, 18, 2, 4} // ORIGIN, and the start of AS_PATH
		attributes = append32(append32(append32(append32(attributes, 1000+peer), transit), provider), origin)
		attributes = append32(append(attributes, 0x40, 3, 4), 0xc6336400+peer) // NEXT_HOP
		if communities := peer % 7; communities > 0 {
			attributes = append(attributes, 0xc0, 8, byte(4*communities))
			for c := range communities {
				attributes = append32(attributes, (1000+peer)<<16+transit*c)
			}
		}
		learned := dumpTime - 9000*peer
		if random.IntN(2) == 0 {
			learned -= random.Uint32N(1 << 20)
		}
		b = append(append16(append32(append16(b, uint16(peer)), learned), uint16(len(attributes))), attributes...)
	}
	return b, origins
}

var append16, append32 = binary.BigEndian.AppendUint16, binary.BigEndian.AppendUint32
