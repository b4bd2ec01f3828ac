package ark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/tidwall/gjson"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlas"
)

const (
	maxLine      = 4 << 20
	maxDepth     = 10_000  // the limit of jx
	maxTimestamp = 1 << 33 // the year 2242 in seconds, so a timestamp in milliseconds is refused
)

// A Line is one result as a line of JSON. Bins and Kafka take lines, so that they pass on every
// key, even those that [atlas.Result] does not know. Lines come from [Lines], [LineFiles] and
// [ReadBins]; the zero Line is not valid.
type Line struct {
	json   []byte
	millis int64
	input  uint32 // identifies the file that the line was read from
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
func parseLine(text []byte) (Line, error) {
	switch {
	case !isJSON(text) || !bytes.HasPrefix(text, []byte("{")):
		return Line{}, errors.New("not one JSON object")
	case !utf8.Valid(text):
		return Line{}, errors.New("not UTF-8")
	}
	return parseCheckedLine(text)
}

// isJSON reports whether text is one JSON value, nested at most maxDepth deep. gjson
// is nearly twice as fast as jx, but it has no limit on nesting. So it gets only the
// lines that are too short to pass the limit, which is nearly all of them.
func isJSON(text []byte) bool {
	if len(text) <= 2*maxDepth {
		return gjson.ValidBytes(text)
	}
	return jx.Valid(text)
}

// parseCheckedLine is parseLine for text that is known to be valid. It reads only as far as the timestamp.
func parseCheckedLine(text []byte) (Line, error) {
	seconds := gjson.GetBytes(text, "timestamp")
	switch {
	case !seconds.Exists():
		return Line{}, errors.New(`no "timestamp"`)
	case seconds.Type != gjson.Number || seconds.Num < 0 || seconds.Num >= maxTimestamp:
		return Line{}, errors.New(`"timestamp" is not a number of seconds since 1970`)
	}
	return Line{json: slices.Clip(text), millis: int64(seconds.Num * 1000)}, nil
}
