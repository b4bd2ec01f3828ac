package ripe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A snapshot is the query_time of each family's rows, or zero for a family without any.
type snapshot struct{ ipv4, ipv6 time.Time }

func (s snapshot) time() time.Time {
	if s.ipv4.IsZero() {
		return s.ipv6
	}
	return s.ipv4
}

func (s snapshot) String() string {
	text := s.time().Format(time.RFC3339)
	switch {
	case s.ipv4.IsZero():
		return text + " (IPv6)"
	case s.ipv6.IsZero():
		return text + " (IPv4)"
	}
	return text
}

// condition selects the snapshot's rows. It does not use ip_version, which mp's tables have wrong.
func (s snapshot) condition() string {
	return fmt.Sprintf("toUInt32(query_time) = if(%s, %d, %d)", sqltext.IsIPv4("network"), s.ipv4.Unix(), s.ipv6.Unix())
}

// findSnapshot picks the wanted snapshot of a table, or if none is, its only one.
func findSnapshot(ctx context.Context, db *store.Store, table string, wanted time.Time) (snapshot, error) {
	stored, err := listSnapshots(ctx, db, table)
	if err != nil {
		return snapshot{}, err
	}
	if len(stored) == 0 {
		return snapshot{}, errors.New("the table has no rows")
	}
	i := 0
	if !wanted.IsZero() {
		if i = slices.IndexFunc(stored, func(s snapshot) bool { return s.time().Equal(wanted) }); i < 0 {
			return snapshot{}, fmt.Errorf("the table has no snapshot of %s, but %s", wanted.UTC().Format(time.RFC3339), summarize(stored))
		}
	}
	found, paired := stored[i].completed(stored)
	switch {
	case wanted.IsZero() && (len(stored) > 2 || len(stored) == 2 && !paired):
		return snapshot{}, fmt.Errorf("the table has several snapshots; choose one of %s", summarize(stored))
	case paired:
		mpat.Announce(ctx, fmt.Sprintf("using the IPv4 prefixes of %s with the IPv6 prefixes of %s",
			found.ipv4.Format(time.RFC3339), found.ipv6.Format(time.RFC3339)))
	case found.ipv4.IsZero() || found.ipv6.IsZero():
		mpat.Announce(ctx, fmt.Sprintf("the snapshot %s has one family only; addresses of the other get no origin", found))
	}
	return found, nil
}

// completed adds to a snapshot of one family the nearest of only the other, within a day.
func (s snapshot) completed(stored []snapshot) (whole snapshot, paired bool) {
	nearest := 24 * time.Hour
	whole = s
	for _, other := range stored {
		distance := other.time().Sub(s.time()).Abs()
		switch {
		case distance >= nearest:
		case s.ipv6.IsZero() && other.ipv4.IsZero():
			whole.ipv6, nearest = other.ipv6, distance
		case s.ipv4.IsZero() && other.ipv6.IsZero():
			whole.ipv4, nearest = other.ipv4, distance
		}
	}
	return whole, whole != s
}

// listSnapshots returns one snapshot for each query_time, oldest first.
func listSnapshots(ctx context.Context, db *store.Store, table string) ([]snapshot, error) {
	var rows []struct {
		Time uint32 `ch:"seconds"`
		IPv4 bool   `ch:"has_ipv4"`
		IPv6 bool   `ch:"has_ipv6"`
	}
	err := db.Conn().Select(ctx, &rows, fmt.Sprintf(
		"SELECT toUInt32(query_time) AS seconds, toBool(max(%s)) AS has_ipv4, toBool(max(NOT (%[1]s))) AS has_ipv6 FROM %s GROUP BY seconds ORDER BY seconds",
		sqltext.IsIPv4("network"), schema.Quote(table)))
	stored := make([]snapshot, len(rows))
	for i, row := range rows {
		t := time.Unix(int64(row.Time), 0).UTC()
		if row.IPv4 {
			stored[i].ipv4 = t
		}
		if row.IPv6 {
			stored[i].ipv6 = t
		}
	}
	return stored, err
}

// summarize lists the newest few snapshots.
func summarize(stored []snapshot) string {
	const most = 8
	var words []string
	for _, s := range slices.Backward(stored) {
		if len(words) == most {
			return fmt.Sprintf("%s and %d older ones", strings.Join(words, ", "), len(stored)-most)
		}
		words = append(words, s.String())
	}
	return strings.Join(words, ", ")
}
