package limits_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/schema"
)

const (
	memoryCap = 384 << 20   // the hungriest case, a RIPEstat answer under -race, takes about 280 MiB
	patience  = time.Minute // for a hang; the slowest case takes a second or two without -race

	parserVariable = "MPAT_LIMITS_PARSER" // makes the test binary run that parser on its argument

	expansion  = "expands to more than 64 MiB plus 500 times its size"
	dictionary = "its dictionary is over the limit of 128 MiB"
)

func TestOversizedInputIsRefusedUnderAMemoryCap(t *testing.T) {
	const zstdMagic, result = "\x28\xb5\x2f\xfd", `{"timestamp":1,"result":[`
	longestString := "\x80\x02X\x00\x00\x01\x00" + strings.Repeat("1", 64<<10)
	var openTags strings.Builder
	for i := range 400 {
		fmt.Fprintf(&openTags, "<b id=%d>", i)
	}
	for _, c := range []struct {
		parser, name string
		input        input
		want         string
	}{
		{"warts", "record", endless("\x12\x05\x00\x06\xff\xff\xff\xff"), "over the limit of 16 MiB"},
		{"warts", "gzip", bomb(toGzip), expansion},
		{"warts", "bzip2", bzip2Bomb, expansion},
		{"warts", "xz", bomb(toXZ), expansion},
		{"warts", "zstd", bomb(toZstd), expansion},
		{"warts", "xz dictionary", xzWithHugeDictionary, dictionary},
		{"warts", "zstd window", endless(zstdMagic + "\x00\xa0"), dictionary},
		{"warts", "zstd segment", endless(zstdMagic + "\xa0\x00\x00\x00\x40"), dictionary},
		{"atlas", "result", endless(`{"dst_name":"`), "not closed within the limit of 16 MiB"},
		{"atlas", "hops", repeated(result+strings.Repeat("{},", 1<<20), "{}]}", 1), "over the limit of 65536 entries"},
		{"atlas", "replies", repeated(result+`{"result":[`+strings.Repeat("{},", 1<<20), "{}]}]}", 1), "over the limit of 65536 entries"},
		{"atlas", "nesting", repeated(`{"a":`+strings.Repeat("[", 1<<20)+strings.Repeat("]", 1<<20), "}", 1), "depth"},
		{"lines", "line", endless(`{"timestamp":1,"a":"`), "a line is over the limit of 4 MiB"},
		{"lines", "nesting", repeated(`{"timestamp":1,"a":`+strings.Repeat("[", 1<<20)+strings.Repeat("]", 1<<20), "}", 1), "line 1: not one JSON object"},
		{"rib", "pfx2as line", endless("1.0.0.0\t24\t"), "line 1 is over the limit of 64 KiB"},
		{"rib", "origins", repeated("1.0.0.0\t24\t1", ",1", 1024), "over the limit of 1024 ASes"},
		{"rib", "pickle string", endless("\x80\x02X\xff\xff\xff\xff"), "a string is over the limit of 64 KiB"},
		{"rib", "pickle class", endless("\x80\x02c"), "a string is over the limit of 64 KiB"},
		{"rib", "pickle stack", repeated(longestString+"q\x00", "h\x00", 1<<20), "the stack is over the limit of 10000 values"},
		{"monitors", "page", endless("<table>"), "over the limit of 16 MiB"},
		{"monitors", "tags", repeated("<table>", "<br>", 3<<20), "over the limit of 250000 tags"},
		{"monitors", "nesting", repeated("<table><tr><td>", "<div>", 200_000), "exceeds 512"},
		{"monitors", "formatting", repeated("<html><p>"+openTags.String(), "<p>x", 100_000), "no table of monitors"},
		{"monitors", "rows", repeated("name,asn\n", "a,1\n", 3<<20), "over the limit of 1 MiB"},
		{"monitors", "cells", repeated("<table>", ",", 15<<20), "no table of monitors"},
		{"fake IPs", "file", endless("name,asn,ip\n"), "over the limit of 1 MiB"},
		{"INI", "file", endless("[kafka]\n"), "over the limit of 64 KiB"},
		{"Retina", "line", endless(`{"agent_id":"`), "over the limit of 64 KiB"},
		{"RIPEstat", "answer", endless(`{"status":"`), "the answer is over the limit of 64 MiB"},
		{"DDL", "statement", repeated("CREATE TABLE t (", "a UInt8, ", 1<<20), "past the limit of 1048576"},
		{"DDL", "nesting", repeated("CREATE TABLE t (a ", "Array(", 100_000), "brackets nest past the limit of 200"},
	} {
		t.Run(c.parser+" "+c.name, func(t *testing.T) {
			if c.parser != "rib" && c.parser != "INI" && c.parser != "DDL" { // only these have small limits
				testenv.Slow(t)
			}
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			child := exec.CommandContext(ctx, os.Args[0], c.input(t))
			child.Env = append(os.Environ(), parserVariable+"="+c.parser, "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
			output, err := child.CombinedOutput()
			require.NoError(t, err, "%.1000s", output)
			assert.Contains(t, string(output), c.want)
			assert.Less(t, len(output), 1000, "the error quotes too much of the input")
		})
	}
}

// parsers calls each parser through the public API.
var parsers = map[string]func(ctx context.Context, path string) error{
	"warts": func(ctx context.Context, path string) error { return drain(ctx, warts.Files(path)) },
	"atlas": func(ctx context.Context, path string) error { return drain(ctx, atlas.Files(path)) },
	"lines": func(ctx context.Context, path string) error { return drain(ctx, ark.LineFiles(path)) },
	"rib":   func(ctx context.Context, path string) error { return drain(ctx, rib.Files(path)) },
	"monitors": func(ctx context.Context, path string) error {
		_, _, err := ark.ReadMonitors(ctx, path)
		return err
	},
	"fake IPs": func(_ context.Context, path string) error {
		_, err := ark.ReadFakeIPs(path)
		return err
	},
	"INI": func(_ context.Context, path string) error {
		_, err := kafka.ReadConfig(path)
		return err
	},
	"Retina": func(ctx context.Context, path string) error {
		client, err := retina.NewClient(retina.Options{Endpoint: serve(path)})
		if err != nil {
			return err
		}
		return drain(ctx, client.FIEs())
	},
	"RIPEstat": func(ctx context.Context, path string) error {
		client, err := ripe.NewClient(ripe.Options{Endpoint: serve(path)})
		if err != nil {
			return err
		}
		return drain(ctx, client.ASNs(3356).Routes())
	},
	"DDL": func(_ context.Context, path string) error {
		ddl, err := os.ReadFile(path)
		if err == nil {
			_, err = schema.Parse(string(ddl))
		}
		return err
	},
}

func drain[T any](ctx context.Context, source mpat.Source[T]) error {
	_, err := mpat.From(source).Run(ctx, mpat.SinkFunc[T](func(context.Context, []T) error { return nil }))
	return err
}

// serve answers every request with a file, until the process ends. The packages'
// own fakes would hold the body in memory.
func serve(path string) (url string) {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })).URL
}

func TestMain(m *testing.M) {
	parse, isChild := parsers[os.Getenv(parserVariable)]
	if !isChild {
		os.Exit(m.Run())
	}
	go func() {
		for range time.Tick(time.Millisecond) {
			enforceCap()
		}
	}()
	fmt.Println(parse(context.Background(), os.Args[1]))
	enforceCap()
}

// enforceCap checks all the memory that Go has ever mapped, a figure that never shrinks. Unlike the
// resident size, it includes untouched pages and excludes the race detector's memory.
func enforceCap() {
	mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	if metrics.Read(mapped); mapped[0].Value.Uint64() > memoryCap {
		fmt.Printf("%d MiB of memory is over the cap\n", mapped[0].Value.Uint64()>>20)
		os.Exit(1)
	}
}
