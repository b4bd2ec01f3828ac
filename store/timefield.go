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
	seconds := readerOf("toUInt32(%s)", func(row *T, seconds uint32) {
		if seconds != 0 {
			*at(row) = time.Unix(int64(seconds), 0).UTC()
		}
	})
	nanoseconds := readerOf("toUnixTimestamp64Nano(toDateTime64(%s, 9))", func(row *T, nanoseconds int64) {
		if nanoseconds != 0 {
			*at(row) = time.Unix(0, nanoseconds).UTC()
		}
	})
	return binding[T]{
		writer: func(kind string) (proto.ColInput, func([]T) error, error) {
			if isDateTime64(kind) {
				column, write := dateTime64Writer(at, sqltext.Precision(kind))
				return column, write, nil
			}
			return dateTimeWriter(at, kind)
		},
		reader: func(column, kind string) (string, any, func(*T)) {
			if isDateTime64(kind) {
				return nanoseconds(column, kind)
			}
			return seconds(column, kind)
		},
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
