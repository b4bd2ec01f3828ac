// Package jsonread reads large streams of JSON records quickly. A [Splitter] cuts
// a stream into records, so that a [Decoder] on each core can read them.
package jsonread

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

// MaxEntries limits the number of hops, or of replies, in one record. It bounds memory use, since an
// entry can be as short as "{}" in JSON but is many times larger in Go.
const MaxEntries = 1 << 16

// A Decoder reads the values of one record. It accepts the forms that other tools produce when they
// rewrite a file, such as "12" or 12.0 for 12.
type Decoder struct {
	jx.Decoder

	// The last address that was parsed. It is cached because the replies of one hop usually come from
	// one address.
	addrText []byte
	addr     netip.Addr
}

// A keyError says which key of a record holds a bad value.
type keyError struct {
	path string
	err  error
}

func (e *keyError) Error() string { return fmt.Sprintf("key %.200q: %v", e.path, e.err) }
func (e *keyError) Unwrap() error { return e.err }

// Object calls value for each key whose value is not null.
func (d *Decoder) Object(value func(key []byte) error) error {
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

// rootCause returns the innermost error. It drops the wrappers that jx adds for each level of nesting.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// Array calls element for each element of an array.
func (d *Decoder) Array(element func() error) error {
	if kind := d.Next(); kind != jx.Array {
		return fmt.Errorf("found %v instead of a list", kind)
	}
	elements, err := d.ArrIter()
	for err == nil && elements.Next() {
		err = element()
	}
	if err != nil {
		return err
	}
	return elements.Err()
}

// Append appends a zero item and returns it for the caller to fill. It fails if there are already
// [MaxEntries] items.
func Append[T any](items *[]T) (*T, error) {
	if len(*items) == MaxEntries {
		return nil, fmt.Errorf("over the limit of %d entries", MaxEntries)
	}
	var zero T
	*items = append(*items, zero)
	return &(*items)[len(*items)-1], nil
}

// List reads an array of objects. It appends an item for each object, and calls value for each of the
// object's keys.
func List[T any](d *Decoder, items *[]T, value func(key []byte, item *T) error) error {
	return d.Array(func() error {
		item, err := Append(items)
		if err != nil {
			return err
		}
		return d.Object(func(key []byte) error { return value(key, item) })
	})
}

// Scalar reads a string or a number as text. The bytes are valid until the next read.
func (d *Decoder) Scalar() ([]byte, error) {
	switch kind := d.Next(); kind {
	case jx.String:
		return d.StrBytes()
	case jx.Number:
		raw, err := d.Raw()
		return bytes.TrimSpace(raw), err
	case jx.Invalid:
		return nil, errors.New("found no JSON value; NaN and Infinity are not valid JSON")
	default:
		return nil, fmt.Errorf("found %v instead of a string or a number", kind)
	}
}

// Text reads a string or a number.
func Text[T ~string](d *Decoder, into *T) error {
	value, err := d.Scalar()
	*into = T(value)
	return err
}

func (d *Decoder) number() (float64, error) {
	if d.Next() == jx.Number {
		return d.Float64()
	}
	value, err := d.Scalar()
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number", value)
	}
	return n, nil
}

// Integer reads a whole number that fits T. It also accepts 12.0, which is how pandas writes the
// integers of a column with missing values.
func Integer[T int | int64 | uint32 | uint16 | uint8](d *Decoder, into *T) error {
	n, err := d.number()
	if *into = T(n); err == nil && (float64(*into) != n || math.Abs(n) >= 1<<53) {
		return fmt.Errorf("%v is not a whole number in the range of this field", n)
	}
	return err
}

// Time reads a time in Unix seconds. For 0, it leaves into unchanged.
func (d *Decoder) Time(into *time.Time) error {
	var seconds int64
	switch err := Integer(d, &seconds); {
	case err != nil:
		return err
	case seconds < 0 || seconds > math.MaxUint32:
		return fmt.Errorf("%d is not a time in Unix seconds", seconds)
	case seconds > 0:
		*into = time.Unix(seconds, 0).UTC()
	}
	return nil
}

// Milliseconds reads a duration that is written as a number of milliseconds.
func (d *Decoder) Milliseconds(into *time.Duration) error {
	ms, err := d.number()
	if err == nil && !(math.Abs(ms) < 1e12) {
		return fmt.Errorf("%v is not a duration in milliseconds", ms)
	}
	*into = time.Duration(math.Round(ms * 1e6))
	return err
}

// Addr reads an IP address. For "", "0" and "*", which mean no address, it leaves into unchanged.
func (d *Decoder) Addr(into *netip.Addr) error {
	value, err := d.Scalar()
	if err != nil || len(value) == 0 || string(value) == "0" || string(value) == "*" {
		return err
	}
	if !bytes.Equal(value, d.addrText) {
		addr, err := netip.ParseAddr(string(value))
		if err != nil {
			return fmt.Errorf("%.60q is not an IP address", value)
		}
		d.addrText, d.addr = append(d.addrText[:0], value...), addr.WithZone("")
	}
	*into = d.addr
	return nil
}

// TypeOf returns the value of a record's key "type". It returns "" if there is no such key, or if the
// record is malformed before it.
func (d *Decoder) TypeOf(record []byte) (kind string) {
	d.ResetBytes(record)
	keys, err := d.ObjIter()
	for err == nil && keys.Next() {
		if string(keys.Key()) == "type" {
			_ = Text(d, &kind) // the error comes again when the record is decoded
			break
		}
		err = d.Skip()
	}
	return kind
}
