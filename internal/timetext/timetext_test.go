package timetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-06-01T00:00:00Z": {
			"1780272000", "1780272000999", " 1780272000\n", "2026-06-01T00:00", "2026-6-1T0:0", "2026-06-01 00:00:00",
			"2026-06-01t00:00:00z", "2026-06-01T02:00:00+02:00", "2026-05-31 19:00-05:00",
		},
		"2026-06-01T00:00:00.25Z": {"2026-06-01T00:00:00.25Z", "2026-06-01 00:00:00.250"},
		"2001-09-09T01:46:39Z":    {"999999999"},
		"1970-01-01T00:00:00Z":    {"1970-01-01T00:00:00Z"},
	} {
		for _, text := range spellings {
			for _, parse := range []func(string) (time.Time, error){Parse, ParseEnd} {
				got, err := parse(text)
				require.NoError(t, err)
				assert.Equal(t, want, got.Format(time.RFC3339Nano), text)
			}
		}
	}
	for _, text := range []string{"", "0", "20260601", "178027200000", "-1780272000", "01/06/2026", "2026-02-30", "2026-06-01T24:00"} {
		_, err := ParseEnd(text)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestADateAloneIsItsFirstOrLastInstant(t *testing.T) {
	for _, text := range []string{"2026-12-31", " 2026-12-31 "} {
		first, err := Parse(text)
		require.NoError(t, err)
		last, err := ParseEnd(text)
		require.NoError(t, err)
		assert.Equal(t, "2026-12-31T00:00:00Z", first.Format(time.RFC3339Nano))
		assert.Equal(t, "2026-12-31T23:59:59.999999999Z", last.Format(time.RFC3339Nano))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("2026-6-1 8:00:00.5+02:00")
	f.Add("1780272000999")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(text)
		last, endErr := ParseEnd(text)
		require.Equal(t, err, endErr)
		require.Contains(t, []time.Duration{0, 24*time.Hour - 1}, last.Sub(first))
	})
}
