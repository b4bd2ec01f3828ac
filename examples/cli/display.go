package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/mpat-go/mpat"
)

// lineInterval spaces the progress lines of a log, which cannot be redrawn.
const lineInterval = 5 * time.Second

// A display shows progress as a bar on a terminal and as plain lines elsewhere.
type display struct {
	out      io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	lastLine time.Duration
}

func newDisplay(out io.Writer) *display {
	file, ok := out.(*os.File)
	return &display{out: out, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

func (d *display) show(p mpat.Progress) {
	if d.bar != nil && (p.Done || p.Note != "") {
		_ = d.bar.Clear() // a display that fails must not end the run
	}
	switch {
	case p.Done:
		if p.Read > 0 || len(p.Counts) > 0 {
			fmt.Fprintln(d.out, p.Stats)
		}
		d.bar, d.lastLine = nil, 0
	case p.Note != "":
		fmt.Fprintln(d.out, p.Note)
	case d.terminal:
		d.draw(p)
	case p.Elapsed-d.lastLine >= lineInterval:
		fmt.Fprintln(d.out, describe(p))
		d.lastLine = p.Elapsed
	}
}

func (d *display) draw(p mpat.Progress) {
	total := int64(-1) // a spinner
	if p.Total > 0 {
		total = p.Total + 1 // a full bar would finish itself before the commit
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
