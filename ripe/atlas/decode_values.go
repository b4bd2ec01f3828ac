package atlas

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"time"

	"github.com/go-faster/jx"
)

// maxEntries bounds the hops, or the replies, of one result, whose Go values are
// many times the size of the "{}" that can stand for one.
const maxEntries = 1 << 16

// A keyError says which key of a result holds a bad value.
type keyError struct {
	path string
	err  error
}

func (e *keyError) Error() string { return fmt.Sprintf("key %.200q: %v", e.path, e.err) }
func (e *keyError) Unwrap() error { return e.err }

// object calls value for each key whose value is not null.
func (d *decoder) object(value func(key []byte) error) error {
	keys, err := d.ObjIter()
	if err != nil {
		return err
	}
	for keys.Next() {
		if d.Next() == jx.Null {
			err = d.Null()
		} else {
			err = value(keys.Key())
		}
		if err != nil {
			if inner, ok := errors.AsType[*keyError](err); ok {
				return &keyError{string(keys.Key()) + "." + inner.path, inner.err}
			}
			return &keyError{string(keys.Key()), rootCause(err)}
		}
	}
	return keys.Err()
}

// rootCause drops what jx adds to an error, which is a word for each level of nesting.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// list appends an item for each object of an array.
func list[T any](d *decoder, items *[]T, value func(key []byte, item *T) error) error {
	if kind := d.Next(); kind != jx.Array {
		return fmt.Errorf("found %v instead of a list", kind)
	}
	elements, err := d.ArrIter()
	for err == nil && elements.Next() {
		if len(*items) == maxEntries {
			return fmt.Errorf("over the limit of %d entries", maxEntries)
		}
		var zero T
		*items = append(*items, zero)
		item := &(*items)[len(*items)-1]
		err = d.object(func(key []byte) error { return value(key, item) })
	}
	if err != nil {
		return err
	}
	return elements.Err()
}

// scalar reads a string or a number as text, since tools that rewrite results
// turn either into the other. The bytes last until the next read.
func (d *decoder) scalar() ([]byte, error) {
	switch kind := d.Next(); kind {
	case jx.String:
		return d.StrBytes()
	case jx.Number:
		raw, err := d.Raw()
		return bytes.TrimSpace(raw), err
	case jx.Invalid:
		return nil, errors.New("found no JSON value; NaN and Infinity are none")
	default:
		return nil, fmt.Errorf("found %v instead of a string or a number", kind)
	}
}

func text[T ~string](d *decoder, into *T) error {
	value, err := d.scalar()
	*into = T(value)
	return err
}

func (d *decoder) number() (float64, error) {
	if d.Next() == jx.Number {
		return d.Float64()
	}
	value, err := d.scalar()
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number", value)
	}
	return n, nil
}

// integer also takes 12.0, which is how pandas writes a column that has gaps.
func integer[T int | int64 | uint32 | uint8](d *decoder, into *T) error {
	n, err := d.number()
	if *into = T(n); err == nil && (float64(*into) != n || math.Abs(n) >= 1<<53) {
		return fmt.Errorf("%v is not a whole number that fits", n)
	}
	return err
}

func (d *decoder) time(into *time.Time) error {
	var seconds int64
	switch err := integer(d, &seconds); {
	case err != nil:
		return err
	case seconds < 0 || seconds > math.MaxUint32:
		return fmt.Errorf("%d is not a time in Unix seconds", seconds)
	case seconds > 0:
		*into = time.Unix(seconds, 0).UTC()
	}
	return nil
}

func (d *decoder) milliseconds(into *time.Duration) error {
	ms, err := d.number()
	if err == nil && !(math.Abs(ms) < 1e12) {
		return fmt.Errorf("%v is not a duration in milliseconds", ms)
	}
	*into = time.Duration(math.Round(ms * 1e6))
	return err
}

// addr takes "" and "0" for no address.
func (d *decoder) addr(into *netip.Addr) error {
	value, err := d.scalar()
	if err != nil || len(value) == 0 || string(value) == "0" {
		return err
	}
	addr, err := netip.ParseAddr(string(value))
	if err != nil {
		return fmt.Errorf("%.60q is not an IP address", value)
	}
	*into = addr.WithZone("")
	return nil
}
