package command

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/mpat-go/mpat"
)

// lineInterval is the time between progress lines when the output is not a terminal.
const lineInterval = 5 * time.Second

// A display shows progress as a bar on a terminal and as plain lines elsewhere.
type display struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	shared   bool // the program prints its result during runs
	printing bool // the current run has printed a result, so the bar must stay hidden
	bar      *progressbar.ProgressBar
	lastLine time.Duration
	outside  map[string]int64 // totals of the counts made outside any run, which finish prints
}

func (d *display) start(out io.Writer) {
	file, ok := out.(*os.File)
	d.out, d.terminal, d.outside = out, ok && term.IsTerminal(int(file.Fd())), map[string]int64{}
}

// share returns a writer for results that clears the bar before it writes, unless out is a regular file.
func (d *display) share(out *os.File) io.Writer {
	d.shared = true
	if info, err := out.Stat(); err == nil && info.Mode().IsRegular() {
		return out
	}
	return resultWriter{d, out} // also for a pipe, whose output often ends up on the same screen
}

type resultWriter struct {
	display *display
	out     io.Writer
}

func (w resultWriter) Write(data []byte) (int, error) {
	w.display.mu.Lock()
	w.display.clear()
	w.display.printing = true
	w.display.mu.Unlock()
	return w.out.Write(data)
}

func (d *display) clear() {
	if d.bar != nil {
		_ = d.bar.Clear() // a failure to draw must not end the run
	}
	d.bar = nil
}

func (d *display) show(p mpat.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.Done || p.Note != "" {
		d.clear()
	}
	switch {
	case p.Done && p.Outside:
		for what, n := range p.Counts {
			d.outside[what] += n
		}
	case p.Done:
		if p.Read > 0 && !d.shared || len(p.Counts) > 0 {
			fmt.Fprintln(d.out, p.Stats)
		}
		d.printing, d.lastLine = false, 0
	case p.Note != "":
		fmt.Fprintln(d.out, p.Note)
	case d.printing, d.shared && !d.terminal:
	case d.terminal:
		d.draw(p)
	case p.Elapsed-d.lastLine >= lineInterval:
		fmt.Fprintln(d.out, describe(p))
		d.lastLine = p.Elapsed
	}
}

// finish prints the counts that belong to no run.
func (d *display) finish() {
	for _, what := range slices.Sorted(maps.Keys(d.outside)) {
		fmt.Fprintf(d.out, "%s: %d\n", what, d.outside[what])
	}
}

func (d *display) draw(p mpat.Progress) {
	total := int64(-1) // a spinner
	if p.Total > 0 {
		total = p.Total + 1 // one more, so that the bar does not show as finished before the commit
	}
	if d.bar == nil || d.bar.GetMax64() != total && total > 0 {
		d.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(d.out), progressbar.OptionSetWidth(20), progressbar.OptionUseANSICodes(true),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	d.bar.Describe(describe(p))
	_ = d.bar.Set64(p.Read)
}

func describe(p mpat.Progress) string {
	text := fmt.Sprint(p.Read)
	if p.Total > 0 {
		text += fmt.Sprintf(" of %d", p.Total)
	}
	text += fmt.Sprintf(", %.0f/s", p.Rate)
	if !p.End.IsZero() {
		text += ", ends " + p.End.Format(time.TimeOnly)
	}
	return text
}
