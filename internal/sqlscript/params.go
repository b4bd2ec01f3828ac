package sqlscript

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/timetext"
)

// valueEscaper escapes a parameter's value, which the server parses like a TSV field.
var valueEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

// Parameters returns params in the form that the server reads correctly. Text is escaped, and times in
// RFC 3339 are converted. An integer or a time that does not fit its parameter's type is an error.
func (s Statement) Parameters(params map[string]string) (map[string]string, error) {
	spelled, declared := map[string]string{}, map[string]bool{}
	for name, value := range params {
		spelled[name] = valueEscaper.Replace(value)
	}
	tokens := s.tokens
	if s.at(len(tokens) - 1).is("VALUES") { // the rows of an INSERT can have parameters too
		tokens = slices.Concat(tokens, tokenize(s.Data))
	}
	for _, t := range tokens {
		if t.kind != parameter {
			continue
		}
		name, kind := t.declaration()
		value, given := params[name]
		if !given {
			continue
		}
		text, err := spellText(value, kind)
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		if declared[name] && text != spelled[name] { // the server takes one text for each name
			return nil, fmt.Errorf("parameter %s has two types that need different texts, as Date and DateTime do; use two parameters", name)
		}
		spelled[name], declared[name] = text, true
	}
	return spelled, nil
}

var (
	// These two also match the type inside Array, Nullable and LowCardinality.
	integerKind = regexp.MustCompile(`^(?:\w+\(\s*)*(U?)Int(\d+)[) ]*$`)
	timeKind    = regexp.MustCompile(`^(?:(?:Array|Nullable|LowCardinality)\(\s*)*(Date(?:Time)?(?:32|64)?)\b(?:\(\s*(\d))?`)

	integerText = regexp.MustCompile(`-?\d+`)
	timeText    = regexp.MustCompile(`\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z|[+-]\d\d:\d\d)?)?`)
)

// spellText converts the text of a parameter of the ClickHouse type kind.
func spellText(text, kind string) (_ string, err error) {
	switch seconds, notNumber := strconv.ParseInt(text, 10, 64); {
	case !IsTime(kind):
		err = CheckIntegers(text, kind)
	case notNumber == nil && timeKind.FindStringSubmatch(kind)[1] == "DateTime":
		_, err = Time(time.Unix(seconds, 0), kind)
	default:
		text = timeText.ReplaceAllStringFunc(text, func(typed string) string {
			t, invalid := timetext.Parse(typed)
			if invalid != nil {
				return typed // the server may know the form
			}
			spelled, outside := Time(t, kind)
			if outside != nil {
				err = outside
			}
			if zone := timeText.FindStringSubmatch(typed)[1]; zone == "" {
				return typed // the server reads it in the type's time zone
			}
			return spelled
		})
	}
	// These types are not escaped. The server takes an Identifier literally, and the user writes
	// an Array, Tuple or Map in SQL syntax, which has its own escapes.
	if base, _, _ := strings.Cut(kind, "("); slices.Contains([]string{"Identifier", "Array", "Tuple", "Map"}, base) {
		return text, err
	}
	return valueEscaper.Replace(text), err
}

// CheckIntegers fails if kind is an integer type, or an array of one, that cannot hold every integer in
// text. The server would read 300 as the UInt8 44.
func CheckIntegers(text, kind string) error {
	match := integerKind.FindStringSubmatch(kind)
	if match == nil {
		return nil
	}
	bits, _ := strconv.Atoi(match[2])
	for _, digits := range integerText.FindAllString(text, -1) {
		n, _ := new(big.Int).SetString(digits, 10)
		fits := n.Sign() >= 0 && n.BitLen() <= bits
		if signed := match[1] == ""; signed {
			fits = n.BitLen() < bits || n.Sign() < 0 && new(big.Int).Not(n).BitLen() < bits
		}
		if !fits {
			return fmt.Errorf("%v does not fit the type %s", n, kind)
		}
	}
	return nil
}

// IsTime reports whether kind is a date or time type, or an array of one.
func IsTime(kind string) bool { return timeKind.MatchString(kind) }

// Time returns the text of t for a parameter whose type satisfies [IsTime]. A date is the day in UTC,
// and a DateTime drops the fraction of a second. A time outside the type's range is an error, because
// the server would silently put another time in its place.
func Time(t time.Time, kind string) (string, error) {
	t = t.UTC()
	// The server does not accept a short number as a Unix time, so the seconds have leading zeros.
	first, last, text := time.Unix(0, 0), time.Unix(math.MaxUint32, 0), fmt.Sprintf("%010d", t.Unix())
	wideFirst, wideLast := time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2299, 12, 31, 23, 59, 59, 0, time.UTC)
	switch match := timeKind.FindStringSubmatch(kind); match[1] {
	case "Date":
		last, text = time.Unix((math.MaxUint16+1)*86400-1, 0), t.Format(time.DateOnly)
	case "Date32":
		first, last, text = wideFirst, wideLast, t.Format(time.DateOnly)
	case "DateTime64":
		first, last, text = wideFirst, wideLast, fmt.Sprintf("%010d.%09d", t.Unix(), t.Nanosecond())
		if match[2] == "9" { // nanoseconds in an Int64
			last = time.Unix(math.MaxInt64/int64(time.Second)-1, 0)
		}
		if t.Unix() == -1 && t.Nanosecond() > 0 { // the server reads -0.25 as 0.25
			return "", fmt.Errorf("the server misreads %s, which is less than a second before 1970", t.Format(time.RFC3339Nano))
		}
		if t.Unix() < 0 {
			before := time.Unix(0, 0).Sub(t)
			text = fmt.Sprintf("-%010d.%09d", int64(before/time.Second), int64(before%time.Second))
		}
	}
	if t.Unix() < first.Unix() || t.Unix() > last.Unix() {
		return "", fmt.Errorf("%s does not fit the type %s, which holds times from %s to %s",
			t.Format(time.RFC3339), kind, first.UTC().Format(time.RFC3339), last.UTC().Format(time.RFC3339))
	}
	return text, nil
}
