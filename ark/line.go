package ark

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlas"
)

const (
	maxLine      = 4 << 20
	maxTimestamp = 1 << 33 // in the year 2242, which refuses milliseconds
)

// A Line is one result as a line of JSON, which is what bins and Kafka take: they
// pass on every key, known to [atlas.Result] or not. Lines come from [Lines],
// [LineFiles] and [ReadBins]; the zero Line is not valid.
type Line struct {
	json   []byte
	millis int64
	input  uint32 // differs between the files that lines were read from
}

// JSON returns the object, without a newline. It must not be changed.
func (l Line) JSON() []byte { return l.json }

// Time returns the result's timestamp.
func (l Line) Time() time.Time { return time.UnixMilli(l.millis).UTC() }

// Lines encodes results, on all cores and in their order.
func Lines(results mpat.Source[atlas.Result]) mpat.Pipeline[Line] {
	return mpat.Transform(mpat.From(results), encodeLines, mpat.Workers(runtime.GOMAXPROCS(0)))
}

func encodeLines(_ context.Context, results []atlas.Result) ([]Line, error) {
	lines := make([]Line, len(results))
	var texts arena
	var json []byte
	for i := range results {
		r := &results[i]
		json = r.AppendJSON(json[:0])
		switch seconds := r.Start.Unix(); {
		case seconds < 0 || seconds >= maxTimestamp:
			return nil, fmt.Errorf("the result for %v starts at %v, outside the years 1970 to 2242", r.Destination, r.Start)
		case len(json) > maxLine:
			return nil, fmt.Errorf("the result for %v is over the limit of %d MiB", r.Destination, maxLine>>20)
		}
		lines[i] = Line{json: texts.clone(json), millis: r.Start.Unix() * 1000}
	}
	return lines, nil
}

// parseLine checks that text is one JSON object with a timestamp.
func parseLine(d *jx.Decoder, text []byte) (Line, error) {
	d.ResetBytes(text)
	switch {
	case d.Next() != jx.Object || d.Validate() != nil:
		return Line{}, errors.New("not one JSON object")
	case !utf8.Valid(text):
		return Line{}, errors.New("not UTF-8")
	}
	return parseCheckedLine(d, text)
}

// parseCheckedLine reads only as far as the timestamp.
func parseCheckedLine(d *jx.Decoder, text []byte) (Line, error) {
	d.ResetBytes(text)
	for object, err := d.ObjIter(); err == nil && object.Next(); err = d.Skip() {
		if string(object.Key()) == "timestamp" {
			seconds, err := d.Float64()
			if err != nil || seconds < 0 || seconds >= maxTimestamp {
				return Line{}, errors.New(`"timestamp" is not a number of seconds since 1970`)
			}
			return Line{json: slices.Clip(text), millis: int64(seconds * 1000)}, nil
		}
	}
	return Line{}, errors.New(`no "timestamp"`)
}

// An arena makes many small byte slices out of few allocations.
type arena struct{ free []byte }

func (a *arena) take(n int) []byte {
	if n > len(a.free) {
		a.free = make([]byte, max(n, 64<<10))
	}
	taken := a.free[:n:n]
	a.free = a.free[n:]
	return taken
}

func (a *arena) clone(text []byte) []byte { return append(a.take(len(text))[:0], text...) }
