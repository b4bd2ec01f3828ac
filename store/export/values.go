package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

var errBinary = errors.New("it holds bytes that are not UTF-8 text; select hex() of it")

func (f *field) blame(err error) error { return fmt.Errorf("column %s: %w", f.name, err) }

// appendText appends a value's text, without quotes, and nothing for a NULL. A string that is not UTF-8 is appended
// too, but gives errBinary.
func (k *kind) appendText(b []byte, v reflect.Value) ([]byte, error) {
	if v = content(v); !v.IsValid() {
		return b, nil
	}
	switch k.class {
	case boolean:
		return strconv.AppendBool(b, v.Bool()), nil
	case signed:
		return strconv.AppendInt(b, v.Int(), 10), nil
	case unsigned:
		return strconv.AppendUint(b, v.Uint(), 10), nil
	case float:
		notation := byte('f')
		if size := math.Abs(v.Float()); size != 0 && (size < 1e-6 || size >= 1e21) {
			notation = 'e'
		}
		return strconv.AppendFloat(b, v.Float(), notation, -1, v.Type().Bits()), nil
	case text:
		if !utf8.ValidString(v.String()) {
			return append(b, v.String()...), errBinary
		}
		return append(b, v.String()...), nil
	case address:
		return addrOf(v).AppendTo(b), nil
	case date:
		return timeOf(v).AppendFormat(b, time.DateOnly), nil
	case instant:
		if k.bits == 0 {
			return timeOf(v).UTC().AppendFormat(b, time.RFC3339), nil
		}
		// Trailing zeros are kept, because pandas infers one time format for a whole column.
		return timeOf(v).UTC().AppendFormat(b, "2006-01-02T15:04:05."+"000000000"[:k.bits]+"Z"), nil
	case list, tuple, mapping:
		w := jx.Writer{Buf: b}
		err := k.writeJSON(&w, v)
		return w.Buf, err
	}
	// Some of the driver's types have String or MarshalJSON only on a pointer receiver.
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	if stringer, ok := reflect.TypeAssert[fmt.Stringer](pointer); ok {
		return append(b, stringer.String()...), nil
	}
	encoded, err := json.Marshal(pointer.Interface())
	return append(b, encoded...), err
}

func (k *kind) writeJSON(w *jx.Writer, v reflect.Value) (err error) {
	v = content(v)
	switch {
	case !v.IsValid() || k.class == float && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		w.Null()
	case k.class == boolean || k.isNumber():
		w.Buf, err = k.appendText(w.Buf, v)
	case k.class == address || k.class == date || k.class == instant:
		w.Buf, err = k.appendText(append(w.Buf, '"'), v)
		w.RawStr(`"`)
	case k.class == list:
		return writeEach(w, "[]", v.Len(), func(i int) error { return k.elements[0].writeJSON(w, v.Index(i)) })
	case k.class == tuple && k.named:
		return writeObject(w, k.elements, func(i int) reflect.Value { return k.element(v, i) })
	case k.class == tuple:
		return writeEach(w, "[]", len(k.elements), func(i int) error { return k.elements[i].writeJSON(w, k.element(v, i)) })
	case k.class == mapping:
		keys := k.keys(v)
		return writeEach(w, "{}", len(keys), func(i int) error {
			key, err := k.elements[0].appendText(nil, keys[i])
			w.FieldStart(string(key))
			return errors.Join(err, k.elements[1].writeJSON(w, v.MapIndex(keys[i])))
		})
	default:
		var spelled []byte
		spelled, err = k.appendText(make([]byte, 0, 64), v)
		if k.class == other && json.Valid(spelled) {
			w.Raw(spelled)
		} else {
			w.ByteStr(spelled)
		}
	}
	return err
}

func (k *kind) isNumber() bool { return k.class >= signed && k.class <= bigNumber }

func writeObject(w *jx.Writer, fields []field, value func(i int) reflect.Value) error {
	return writeEach(w, "{}", len(fields), func(i int) error {
		w.FieldStart(fields[i].name)
		if err := fields[i].writeJSON(w, value(i)); err != nil {
			return fields[i].blame(err)
		}
		return nil
	})
}

func writeEach(w *jx.Writer, brackets string, n int, write func(i int) error) error {
	w.RawStr(brackets[:1])
	for i := range n {
		if i > 0 {
			w.Comma()
		}
		if err := write(i); err != nil {
			return err
		}
	}
	w.RawStr(brackets[1:])
	return nil
}
