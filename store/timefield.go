package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// The times that a DateTime64 of any precision can hold.
var (
	firstDateTime64 = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)
	lastDateTime64  = time.Unix(0, math.MaxInt64)
)

func isDateTime64(kind string) bool { return strings.Contains(kind, "DateTime64") }

func timeBinding[T any](at func(*T) *time.Time) binding[T] {
	return binding[T]{
		writer: func(kind string) (proto.ColInput, func([]T) error, error) {
			switch bare, _ := sqltext.BareType(kind); {
			case isDateTime64(kind):
				column, write := dateTime64Writer(at, sqltext.Precision(kind))
				return column, write, nil
			case bare == "Date":
				column := new(proto.ColDate)
				return column, dateWriter(at, bare, 0, math.MaxUint16, func(day int64) { *column = append(*column, proto.Date(day)) }), nil
			case bare == "Date32":
				column := new(proto.ColDate32)
				return column, dateWriter(at, bare, firstDate32, lastDate32, func(day int64) { *column = append(*column, proto.Date32(day)) }), nil
			}
			return dateTimeWriter(at, kind)
		},
		reader: readerOf(func(row *T, t time.Time) { *at(row) = fromStoredTime(t) }),
	}
}

// The days since 1970 that a Date32 can hold: the years 1900 to 2299.
const firstDate32, lastDate32 = -25567, 120529

func dateWriter[T any](at func(*T) *time.Time, kind string, firstDay, lastDay int64, add func(day int64)) func([]T) error {
	const secondsInADay = 24 * 60 * 60
	return func(rows []T) error {
		for i := range rows {
			t := *at(&rows[i])
			day := t.Truncate(24*time.Hour).Unix() / secondsInADay
			if t.IsZero() {
				day = 0
			} else if day < firstDay || day > lastDay {
				return fmt.Errorf("%v is outside the range of %s", t, kind)
			}
			add(day)
		}
		return nil
	}
}

func dateTimeWriter[T any](at func(*T) *time.Time, kind string) (proto.ColInput, func([]T) error, error) {
	column, _ := native.NewColumn("DateTime")
	return column, func(rows []T) error {
		for i := range rows {
			t := *at(&rows[i])
			seconds := t.Unix()
			if t.IsZero() {
				seconds = 0
			} else if seconds < 0 || seconds > math.MaxUint32 {
				return fmt.Errorf("%v is outside the range of DateTime", t)
			}
			column.Runs[0] = binary.LittleEndian.AppendUint32(column.Runs[0], uint32(seconds))
		}
		return nil
	}, checkType(column, kind)
}

func dateTime64Writer[T any](at func(*T) *time.Time, precision int) (proto.ColInput, func([]T) error) {
	column, _ := native.NewColumn(fmt.Sprintf("DateTime64(%d)", precision))
	tick := time.Duration(math.Pow10(9 - min(precision, 9)))
	return column, func(rows []T) error {
		for i := range rows {
			var ticks int64
			switch t := *at(&rows[i]); {
			case t.IsZero():
			case t.Before(firstDateTime64) || t.After(lastDateTime64):
				return fmt.Errorf("%v is outside the range of DateTime64", t)
			default:
				ticks = t.Truncate(tick).UnixNano() / int64(tick)
			}
			column.Runs[0] = binary.LittleEndian.AppendUint64(column.Runs[0], uint64(ticks))
		}
		return nil
	}
}
