package store

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// This file has the conversions of arrays, maps and tuples. Each function returns nil if an element cannot be converted.

func sliceConversion(element conversion) conversion {
	if element == nil {
		return nil
	}
	return func(to, from reflect.Value) error {
		to.SetZero()
		to.Grow(from.Len())
		to.SetLen(from.Len())
		for i := range from.Len() {
			if err := element(to.Index(i), from.Index(i)); err != nil {
				return err
			}
		}
		return nil
	}
}

func mapConversion(key, value conversion) conversion {
	if key == nil || value == nil {
		return nil
	}
	return func(to, from reflect.Value) error {
		to.Set(reflect.MakeMapWithSize(to.Type(), from.Len()))
		for fromKey, fromValue := range from.Seq2() {
			k, v := reflect.New(to.Type().Key()).Elem(), reflect.New(to.Type().Elem()).Elem()
			if err := cmp.Or(key(k, fromKey), value(v, fromValue)); err != nil {
				return err
			}
			to.SetMapIndex(k, v)
		}
		return nil
	}
}

// tupleConversion fills a struct's fields in order, or by name if the tuple's elements have names.
func tupleConversion(to reflect.Type, elements []string) conversion {
	fields := columnFields(to)
	if len(fields) != len(elements) {
		return nil
	}
	steps := make([]conversion, len(elements))
	for i, element := range elements {
		field := fields[i]
		name, kind := sqltext.TupleElement(element)
		if name != "" {
			var err error
			if field, err = fieldFor(to, name); err != nil {
				return nil
			}
		}
		convert := newConversion(field.Type, kind)
		if convert == nil {
			return nil
		}
		steps[i] = func(to, from reflect.Value) error {
			return convert(to.FieldByIndex(field.Index), tupleElement(from, i, name))
		}
	}
	return func(to, from reflect.Value) error {
		for _, step := range steps {
			if err := step(to, from); err != nil {
				return err
			}
		}
		return nil
	}
}

// tupleElement returns one element of a scanned tuple. The driver scans a tuple to a map if its elements have names,
// and otherwise to a slice.
func tupleElement(tuple reflect.Value, index int, name string) reflect.Value {
	if tuple.Kind() == reflect.Map {
		return tuple.MapIndex(reflect.ValueOf(name))
	}
	return tuple.Index(index)
}

// prefixConversion reads text, or a tuple of an address and a length. An IPv4 /24 has the length 24, or 120 if it is mapped.
func prefixConversion(elements []string, isText bool) conversion {
	parse := func(from reflect.Value) (netip.Prefix, error) { return netip.ParsePrefix(from.String()) }
	if !isText {
		addrName, addrKind := sqltext.TupleElement(elements[0])
		bitsName, bitsKind := sqltext.TupleElement(elements[1])
		readBits := newConversion(reflect.TypeFor[int](), bitsKind)
		if !strings.HasPrefix(addrKind, "IPv") || readBits == nil {
			return nil
		}
		parse = func(from reflect.Value) (netip.Prefix, error) {
			var bits int
			addr, _ := rawAddr(tupleElement(from, 0, addrName).Elem())
			if err := readBits(reflect.ValueOf(&bits).Elem(), tupleElement(from, 1, bitsName)); err != nil {
				return netip.Prefix{}, err
			}
			if bits <= 32 {
				addr = addr.Unmap()
			}
			return netip.PrefixFrom(addr, bits), nil
		}
	}
	return typed(func(from reflect.Value) (netip.Prefix, error) {
		prefix, err := parse(from)
		if prefix.Addr().Is4In6() {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		if err == nil && !prefix.IsValid() {
			err = fmt.Errorf("%v is not a prefix", from)
		}
		return prefix, err
	})
}
