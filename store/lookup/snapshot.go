package lookup

import (
	"cmp"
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

// A snapshot holds the query_time of the IPv4 rows and that of the IPv6 rows. The time is zero for a family without rows.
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

// describe is like String, but gives both times if the families have different ones.
func (s snapshot) describe() string {
	if !s.ipv4.IsZero() && !s.ipv6.IsZero() && !s.ipv4.Equal(s.ipv6) {
		return snapshot{ipv4: s.ipv4}.String() + " and " + snapshot{ipv6: s.ipv6}.String()
	}
	return s.String()
}

// findSnapshot returns the stored snapshot with the wanted time. If wanted is zero, the table must have only one
// snapshot, or one for each family.
func findSnapshot(ctx context.Context, stored []snapshot, wanted time.Time) (snapshot, error) {
	i := 0
	if !wanted.IsZero() {
		if i = slices.IndexFunc(stored, func(s snapshot) bool { return s.time().Equal(wanted) }); i < 0 {
			return snapshot{}, fmt.Errorf("the table has no snapshot of %s; choose one of %s", wanted.UTC().Format(time.RFC3339), summarize(stored))
		}
	}
	found, paired := stored[i].completed(stored)
	switch {
	case wanted.IsZero() && (len(stored) > 2 || len(stored) == 2 && !paired):
		return snapshot{}, fmt.Errorf("the table has several snapshots; choose one of %s", summarize(stored))
	case paired:
		mpat.Announce(ctx, fmt.Sprintf("using the IPv4 prefixes of %s with the IPv6 prefixes of %s",
			found.ipv4.Format(time.RFC3339), found.ipv6.Format(time.RFC3339)))
	}
	return found, nil
}

// completed fills in the missing family of a snapshot that has only one. It takes that from the nearest stored snapshot
// that has only the other family and is less than a day away, and reports whether there was one.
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

// listSnapshots returns one snapshot for each query_time, oldest first. It does not use the column ip_version, which is
// wrong in mp's tables.
func listSnapshots(ctx context.Context, db *store.Store, table string, k kind) ([]snapshot, error) {
	var rows []struct {
		Time uint32 `ch:"seconds"`
		IPv4 bool   `ch:"has_ipv4"`
		IPv6 bool   `ch:"has_ipv6"`
	}
	err := db.Conn().Select(ctx, &rows, fmt.Sprintf(
		"SELECT toUInt32(query_time) AS seconds, toBool(max(%s)) AS has_ipv4, toBool(max(NOT (%[1]s))) AS has_ipv6 FROM %s WHERE %s GROUP BY seconds ORDER BY seconds",
		sqltext.IsIPv4("network"), schema.Quote(table), k.relevant))
	if err == nil && len(rows) == 0 {
		return nil, errors.New(cmp.Or(k.ifNone, "the table has no rows that a look-up could use"))
	}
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
