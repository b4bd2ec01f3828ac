package ripestat

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzParseAnswer(f *testing.F) {
	f.Add([]byte(`{"messages":[["warning","w"]],"status":"ok","data":{"resource":"1","query_time":"2026-06-01T08:00:00",` +
		`"counts":{"v4":{"originating":1}},"prefixes":{"v4":{"originating":["192.0.2.1/24"]},"v6":{"originating":["2001:db8::/32"]}}}}`))
	wanted := time.Date(2026, 6, 1, 8, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, body []byte) {
		a, err := parseAnswer(body, 1, wanted)
		if err != nil {
			return
		}
		require.Equal(t, wanted, a.snapshot)
		for _, network := range a.networks {
			require.Equal(t, network.Masked(), network)
		}
	})
}
