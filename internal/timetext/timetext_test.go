package timetext

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-06-01T00:00:00Z": {
			"1780272000", "1780272000999", " 1780272000\n", "2026-06-01T00:00", "2026-6-1T0:0", "2026-06-01 00:00:00",
			"2026-06-01t00:00:00z", "2026-06-01T02:00:00+02:00", "2026-05-31 19:00-05:00",
			"2026-06-01T02:00:00+0200", "2026-06-01 00:00:00+00", "2026-05-31 19:00-05", "2026-06-01 00:00:00 UTC",
			"2026-06-01 02:00:00 +0200", "20260601-0000",
		},
		"2026-06-01T00:00:00.25Z": {"2026-06-01T00:00:00.25Z", "2026-06-01 00:00:00.250"},
		"2026-06-02T02:00:00Z":    {"20260602-0200", "20260602.0200"},
		"2027-01-27T00:35:00Z":    {"1801010100"},
		"2033-05-18T03:33:20Z":    {"2000000000"},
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
	for _, text := range []string{"", "0", "20260631", "17800101", "20260602-02", "20260602-2400", "202606020200", "2026-06-02 02:00 CET", "178027200000", "-1780272000", "01/06/2026", "2026-02-30", "2026-06-01T24:00"} {
		_, err := ParseEnd(text)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestADateAndHourIsNotTakenForUnixSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts in 2000
		_, err := ParseEnd("2026060112")
		assert.EqualError(t, err, `"2026060112" is ambiguous: write 2026-06-01T12:00:00Z if it is a date and an hour, or 2034-03-15T18:28:32Z if it is Unix seconds`)
		time.Sleep(time.Until(time.Unix(2026060112, 0)))
		got, err := Parse("2026060112")
		require.NoError(t, err)
		assert.EqualValues(t, 2026060112, got.Unix())
	})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{"1d": "24h0m0s", "1d12h": "36h0m0s", "0.7d": "16h48m0s", "-2d": "-48h0m0s", "90s": "1m30s", "0": "0s"} {
		got, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got.String())
	}
	for _, text := range []string{"", "d", "1", "1day", "1d2", "1.2.3d", "200000d"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestADateAloneIsItsFirstOrLastInstant(t *testing.T) {
	for _, text := range []string{"2026-12-31", " 2026-12-31 ", "20261231"} {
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
