package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	usertext "github.com/mpat-go/mpat/internal/text"
	"github.com/mpat-go/mpat/store"
)

// maxScriptBytes is far above any script, and keeps a data file that was piped in by mistake out of memory.
const maxScriptBytes = 32 << 20

// A Script is one or more statements, separated by semicolons. They run in order, each once, until
// one fails; its error names the statement and the line. SET and temporary tables last to the script's end.
type Script struct {
	SQL string

	// Params has the value of each {name:Type} in SQL. The server reads a value as that type, and never as SQL.
	Params map[string]string

	// Dir is the folder of relative paths in file(), such as "." for the program's own. Set it only for
	// the embedded engine, as a server has other folders. By default, paths reach the server as they are.
	Dir string
}

// ReadScript reads the text of a script of up to 32 MiB, as an editor saved it: in UTF-8, or with a byte order mark.
func ReadScript(in io.Reader) (string, error) {
	content, err := usertext.Read(in, maxScriptBytes)
	if before, _, found := bytes.Cut(content, []byte("\uFFFD")); err == nil && found {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(before, []byte("\n")), usertext.ErrEncoding)
	}
	if err != nil {
		return "", fmt.Errorf("reading the script: %w", err)
	}
	return string(content), nil
}

// Write runs the script and writes each result. A statement that has none, such as CREATE TABLE,
// writes nothing. Parquet takes exactly one result. Cancelling ctx stops the running statement in the server too.
//
// Each statement is a run of its own, whose progress counts the rows that the server
// has read. The statistics count the rows of the results.
func (s Script) Write(ctx context.Context, db *store.Store, out io.Writer, format Format) (mpat.Stats, error) {
	if err := formatNames.Check(format); err != nil {
		return mpat.Stats{}, err
	}
	steps, err := s.plan(format == Parquet)
	if err != nil {
		return mpat.Stats{}, err
	}
	return runSteps(ctx, db, steps, out, format)
}

// File runs a script that has one query, and replaces a file with its result, in the
// format that [FormatOf] gives. After an error or a cancel, the file is as it was.
func (s Script) File(ctx context.Context, db *store.Store, path string) (mpat.Stats, error) {
	format, err := FormatOf(path)
	if err != nil {
		return mpat.Stats{}, err
	}
	steps, err := s.plan(true)
	if err != nil {
		return mpat.Stats{}, err
	}
	file, err := files.Create(path)
	if err != nil {
		return mpat.Stats{}, err
	}
	out, finish := io.Writer(file), func() error { return nil }
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		compressor := files.NewGzipWriter(file)
		out, finish = compressor, compressor.Close
	}
	stats, err := runSteps(ctx, db, steps, out, format)
	if err = errors.Join(err, finish()); err != nil {
		return stats, errors.Join(err, file.Abort())
	}
	return stats, file.Commit()
}

func runSteps(ctx context.Context, db *store.Store, steps []step, out io.Writer, format Format) (total mpat.Stats, err error) {
	r := runner{pool: db.Conn(), conn: db.Conn(), out: out, format: format}
	if r.inSession = slices.ContainsFunc(steps, step.needsSession); r.inSession {
		if r.conn, err = db.Session(); err != nil {
			return total, err
		}
		defer func() { err = errors.Join(err, r.conn.Close()) }()
	}
	defer func(began time.Time) { total.Elapsed = time.Since(began) }(time.Now())
	for _, step := range steps {
		stats, err := mpat.Measure(ctx, func(ctx context.Context) error { return r.run(ctx, step) })
		total.Read, total.Written = total.Read+stats.Read, total.Written+stats.Written
		for what, n := range stats.Counts {
			if total.Counts == nil {
				total.Counts = map[string]int64{}
			}
			total.Counts[what] += n
		}
		if err != nil {
			return total, step.blame(err)
		}
	}
	return total, nil
}
