// Package command runs an example program: flags, signals, exit codes and the
// progress display. It links no database code. A program that reads or writes
// tables uses package cli, which adds the flags for that.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/version"
)

// A Program is a command line: define its flags, then call [Program.Main].
// Flags may follow arguments. Every program has --help and --version. A duration flag also
// accepts days, as in 1d or 1d12h.
type Program struct {
	*pflag.FlagSet

	arguments, summary string
	smoothing          float64
	display            display
}

// New returns a program with a name and a summary for --help. Write arguments as in a usage line, such
// as "INPUT... OUT_DIR [TITLE]". The program checks the number of its arguments against that line.
func New(name, arguments, summary string) *Program {
	p := &Program{FlagSet: pflag.NewFlagSet(name, pflag.ContinueOnError), arguments: arguments, summary: summary, smoothing: 0.2}
	p.SortFlags = false
	p.SetOutput(io.Discard)
	return p
}

// SmoothingFlag adds --ewma-alpha, which tunes the estimate of the time left.
func (p *Program) SmoothingFlag() {
	p.Float64Var(&p.smoothing, "ewma-alpha", p.smoothing, "weight of the latest speed in the estimate of the time left, above 0 and up to 1")
}

// Stdout returns standard output, for a program that prints results during a run. On a terminal, the
// progress bar is removed when the first result is printed. If standard error is not a terminal, it
// gets only notes and counts, and no progress lines. Call Stdout before the run starts.
func (p *Program) Stdout() io.Writer { return p.display.share(os.Stdout) }

// Main parses the command line, calls run and exits. The exit code is 0 on success, 2 after wrong
// usage and 1 after any other error. Ctrl-C and SIGTERM cancel the context, and a second signal kills
// the program. Progress, statistics, notes and counts that are reported through the context appear on
// standard error.
func (p *Program) Main(run func(ctx context.Context, args []string) error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// timeout(1) sends its signal twice, to the program and then to its process group. Keep catching
	// signals for a moment, so that the second one does not kill the program.
	context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, release) })
	os.Exit(p.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr, run))
}

// Execute is like [Program.Main], but for tests. It takes the words of a command line and returns the
// exit code, and it neither handles signals nor exits.
func (p *Program) Execute(ctx context.Context, words []string, stdout, stderr io.Writer, run func(context.Context, []string) error) int {
	usage := strings.TrimSpace(fmt.Sprintf("usage: %s [flags] %s", p.Name(), p.arguments))
	args, err := p.parse(words)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(stdout, "%s\n\n%s\n\n%s", usage, p.summary, p.flagHelp())
		return 0
	case errors.Is(err, errVersion):
		fmt.Fprintf(stdout, "%s (mpat) %s, built with %s for %s/%s\n", p.Name(), version.WithCommit(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return 0
	case err == nil:
		p.display.start(stderr)
		err = run(mpat.WithProgress(ctx, mpat.ProgressOptions{Report: p.display.show, Smoothing: p.smoothing}), args)
		p.display.finish()
	}
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", p.Name(), err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "%s\nRun with --help for the flags.\n", usage)
		return 2
	}
	return 1
}

// optionalValue matches how pflag shows that a value may be left out, as in "--force[=true|false]" and "--filter which[=both]".
var optionalValue = regexp.MustCompile(`(?: (\w+))?\[=[\w|]+\]`)

// flagHelp lists the flags as they are typed: "--force" and "--filter [which]".
func (p *Program) flagHelp() string {
	return optionalValue.ReplaceAllStringFunc(p.FlagUsagesWrapped(helpWidth), func(shown string) string {
		typed := ""
		if name := optionalValue.FindStringSubmatch(shown)[1]; name != "" {
			typed = " [" + name + "]"
		}
		return fmt.Sprintf("%-*s", len(shown), typed) // padded to the original width, so that the columns stay aligned
	})
}

const helpWidth = 120

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error that [Program.Main] treats as wrong usage.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}
