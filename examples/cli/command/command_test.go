package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
)

func TestExitCodes(t *testing.T) {
	for line, want := range map[string]struct {
		code int
		says string
	}{
		"a b --limit 3":      {0, "[a b] 3"},
		"--help":             {0, "--limit rows"},
		"a":                  {2, "missing OUT"},
		"a b c d":            {2, `unexpected argument "d"`},
		"a b --limit few":    {2, `invalid argument "few"`},
		"a b --ewma-alpha 0": {2, "--ewma-alpha is 0"},
		"a b --nope":         {2, "unknown flag"},
		"a b fail":           {1, "tool: it failed"},
	} {
		var out strings.Builder
		program := New("tool", "IN OUT [MORE]", "Does things.")
		program.SmoothingFlag()
		limit := program.Int("limit", 0, "most `rows`")
		code := program.Execute(t.Context(), strings.Fields(line), &out, &out, func(_ context.Context, args []string) error {
			if len(args) == 3 {
				return errors.New("it failed")
			}
			fmt.Fprint(&out, args, " ", *limit)
			return nil
		})
		assert.Equal(t, want.code, code, line)
		assert.Contains(t, out.String(), want.says, line)
	}
}

func TestProgressIsLinesOrABar(t *testing.T) {
	show := func(terminal bool) string {
		var out strings.Builder
		d := &display{out: &out, terminal: terminal}
		end := time.Date(2026, 6, 1, 12, 30, 0, 0, time.UTC)
		d.show(mpat.Progress{Note: "2 tables"})
		for second := range int64(8) {
			d.show(mpat.Progress{Stats: mpat.Stats{Read: 10 * second, Elapsed: time.Duration(second) * time.Second}, Total: 100, Rate: 10, End: end})
		}
		d.show(mpat.Progress{Stats: mpat.Stats{Read: 100, Written: 99, Elapsed: 10 * time.Second}, Done: true})
		return out.String()
	}
	assert.Equal(t, "2 tables\n50 of 100, 10/s, ends 12:30:00\n100 read, 99 written in 10s\n", show(false))
	assert.Regexp(t, `\r +69% \|█+ +\| +70 of 100, 10/s, ends 12:30:00`, show(true))
}

func TestNotesAndCountsAreShownWithoutProgress(t *testing.T) {
	var out strings.Builder
	program := New("tool", "", "Does things.")
	program.Stdout()
	program.Execute(t.Context(), nil, &out, &out, func(ctx context.Context, _ []string) error {
		mpat.Announce(ctx, "outside")
		for _, skipped := range []int64{0, 3} {
			mpat.Count(ctx, "retries", 1)
			_, err := mpat.Measure(ctx, func(ctx context.Context) error {
				mpat.Announce(ctx, "inside")
				mpat.Advance(ctx, 5, 5)
				mpat.Count(ctx, "skipped", skipped)
				return nil
			})
			require.NoError(t, err)
		}
		return errors.New("it failed")
	})
	assert.Regexp(t, `^outside\ninside\ninside\n5 read, 5 written in \S+; skipped: 3\nretries: 2\ntool: it failed\n$`, out.String())
}

func TestTheBarGivesWayToAResult(t *testing.T) {
	var screen strings.Builder
	d := &display{out: &screen, terminal: true, shared: true}
	running := mpat.Progress{Stats: mpat.Stats{Read: 5}, Total: 10}
	d.show(running)
	_, err := resultWriter{d, &screen}.Write([]byte("row\n"))
	require.NoError(t, err)
	d.show(running)
	d.show(mpat.Progress{Stats: running.Stats, Done: true})
	assert.Regexp(t, `5 of 10.*\x1b\[2K\rrow\n$`, screen.String())
	d.show(running)
	assert.Regexp(t, `row\n.*5 of 10`, screen.String(), "the next run has a bar again")
}

func TestCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"a b":                        "[a b] none",
		"a b --filter":               "[a b] both",
		"--filter a b":               "[a b] both",
		"a b --filter=private":       "[a b] private",
		"a b --filter private":       "[a b] private",
		"--filter private a b":       "[a b] private",
		"a --filter private b":       "[a b] private",
		"--filter private b":         "[private b] both",
		"private --filter private b": "[private b] private",
		"a --filter private":         `missing OUT, since "private" is a value of --filter; if you meant it as OUT, put it before --filter`,
		"a --filter b":               "[a b] both",
		"a private --filter":         "[a private] both",
		"a --filter=both private":    "[a private] both",
		"a --filter -- private":      "[a private] both",
		"a b --every 1d":             "[a b] none 24h0m0s",
		"a b --every 1day":           `invalid argument "1day"`,
		"a b --filter privat":        `invalid argument "privat" for "--filter" flag: no such filter`,
		"a b --filter=both private":  `unexpected argument "private"`,
		"--help":                     "--filter [which]",
		"-h":                         "--version  ",
		"--version":                  "tool (mpat) (devel), built with go",
		"a b --filtre":               "unknown flag: --filtre; did you mean --filter?",
		"a b -filter":                "did you mean --filter?",
		"a b --work 2":               "did you mean --workers?",
		"a b --nope":                 "unknown flag: --nope\n",
	} {
		var out strings.Builder
		program, filter := New("tool", "IN OUT", "Does things."), "none"
		program.Func("filter", "`which`", func(text string) error {
			if text != "both" && text != "private" {
				return errors.New("no such filter")
			}
			filter = text
			return nil
		})
		program.Lookup("filter").NoOptDefVal = "both"
		program.Int("workers", 0, "")
		every := program.Duration("every", 0, "")
		program.Execute(t.Context(), strings.Fields(line), &out, &out, func(_ context.Context, args []string) error {
			_, err := fmt.Fprint(&out, args, " ", filter, " ", *every)
			return err
		})
		assert.Contains(t, out.String(), want, line)
	}
}
