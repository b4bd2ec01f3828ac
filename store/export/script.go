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

// maxScriptBytes is far more than any script needs. It keeps a data file that was piped in by mistake from filling the memory.
const maxScriptBytes = 32 << 20

// A Script is one or more statements, separated by semicolons. They run in order and are not retried. The first failure ends
// the script, and its error names the statement and the line. SET statements and temporary tables last until the script ends.
type Script struct {
	SQL string

	// Params has the value of each {name:Type} in SQL. The server reads a value as that type, and never as SQL.
	// A time may be in RFC 3339. An integer or a time that does not fit its type is an error.
	Params map[string]string

	// Dir is the folder against which relative paths in file() are resolved, such as "." for the working directory. Set
	// it only for the embedded engine, because a server cannot see your folders. By default, paths are sent unchanged.
	Dir string
}

// ReadScript reads the text of a script of up to 32 MiB. The text must be UTF-8, or begin with a byte order
// mark that gives its encoding.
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

// Write runs the script and writes each result. A statement without a result, such as CREATE TABLE, writes nothing. For
// Parquet, the script must have exactly one result. Cancelling ctx also stops the running statement in the server.
//
// Progress is reported separately for each statement, and counts the rows that the server has read. The returned
// statistics count the rows of the results.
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

// File runs a script that has one query, and replaces a file with the query's result, in the format that [FormatOf]
// gives. After an error or a cancel, the file is unchanged.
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
