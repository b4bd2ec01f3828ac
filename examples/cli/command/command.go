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
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/mpat-go/mpat"
)

// A Program is a command line: define its flags, then call [Program.Main].
// Flags may follow arguments.
type Program struct {
	*pflag.FlagSet

	arguments, summary string
	smoothing          float64
	display            display
}

// New describes a program. The arguments are spelled as in a usage line, such
// as "INPUT... OUT_DIR [TITLE]", and their number is checked against it.
func New(name, arguments, summary string) *Program {
	p := &Program{FlagSet: pflag.NewFlagSet(name, pflag.ContinueOnError), arguments: arguments, summary: summary, smoothing: 0.2}
	p.SortFlags = false
	p.SetOutput(io.Discard)
	return p
}

// SmoothingFlag adds --ewma-alpha, which tunes the estimate of the time left.
func (p *Program) SmoothingFlag() {
	p.Float64Var(&p.smoothing, "ewma-alpha", p.smoothing, "weight of the newest rate in the estimate of the time left")
}

// HideProgress leaves only notes and counts on standard error. It is for a result
// that goes to standard output, among whose rows the bar would be drawn. Call it
// before the run starts.
func (p *Program) HideProgress() { p.display.noBar = true }

// Main parses the command line, calls run and exits: with 0 on success, 2 after
// wrong usage and 1 after any other error. Ctrl-C and SIGTERM cancel the context,
// and a second signal kills the program. Runs that use the context show their
// progress and their statistics on standard error, as do notes and counts outside a run.
func (p *Program) Main(run func(ctx context.Context, args []string) error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// timeout(1) signals the program and then its group, which is one request to stop.
	context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, release) })
	os.Exit(p.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr, run))
}

// Execute is [Program.Main] without the process, as a test needs it: it takes the
// words of a command line and returns the exit code.
func (p *Program) Execute(ctx context.Context, words []string, stdout, stderr io.Writer, run func(context.Context, []string) error) int {
	usage := strings.TrimSpace(fmt.Sprintf("usage: %s [flags] %s", p.Name(), p.arguments))
	err := p.parse(words)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintf(stdout, "%s\n\n%s\n\n%s", usage, p.summary, p.FlagUsages())
		return 0
	}
	if err == nil {
		p.display.start(stderr)
		err = run(mpat.WithProgress(ctx, mpat.ProgressOptions{Report: p.display.show, Smoothing: p.smoothing}), p.Args())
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

func (p *Program) parse(words []string) error {
	if err := p.Parse(words); err != nil {
		return Usagef("%w", err)
	}
	names := strings.Fields(p.arguments)
	required := len(names) - strings.Count(p.arguments, "[")
	switch {
	case p.NArg() < required:
		return Usagef("missing %s", strings.Join(names[p.NArg():required], " "))
	case p.NArg() > len(names) && !strings.Contains(p.arguments, "..."):
		return Usagef("unexpected argument %q", p.Arg(len(names)))
	case !(p.smoothing > 0 && p.smoothing <= 1):
		return Usagef("--ewma-alpha is %v; it must be above 0 and at most 1", p.smoothing)
	}
	return nil
}

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error that [Program.Main] treats as wrong usage.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}
