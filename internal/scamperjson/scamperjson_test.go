package scamperjson_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/scamperjson"
)

// A decoder that has read other records must give what a new one gives. The values
// themselves are compared with scamper's in the tests of package traces.
func FuzzDecoder(f *testing.F) {
	const (
		trace = `{"method":"icmp-echo-paris","icmp_sum":7,"monitor":"a","src":"7.0.0.1","dst":"::ffff:8.8.8.8","start":{"sec":1,"usec":2},"hops":[{"addr":"4.0.0.1",` +
			`"probe_ttl":1,"rtt":1.5,"icmp_type":11,"icmp_q_ttl":2,"icmpext":[{"mpls_labels":[{"mpls_label":16,"mpls_s":1}]}]}]}`
		multipath = `{"method":"tcp-sport","dst":"2a00::8","dport":80,"nodes":[{"links":[[{"addr":"*"}],[{"addr":"2a00::1","probes":[` +
			`{"tx":{"sec":1},"ttl":3,"flowid":1,"replies":[{"rtt":1,"ttl":9,"tcp_flags":18}]},{"ttl":3,"flowid":2,"replies":null}]}]]}]}`
	)
	f.Add([]byte(trace))
	f.Add([]byte(multipath))
	f.Fuzz(func(t *testing.T, record []byte) {
		var fresh, used scamperjson.Decoder
		_, err := used.Trace([]byte(trace))
		require.NoError(t, err)
		_, err = used.Multipath([]byte(multipath))
		require.NoError(t, err)

		check := func(want, got warts.Hop) {
			require.Equal(t, want, got)
			require.True(t, got.Addr.IsValid() && got.ProbeTTL > 0)
		}
		if want, err := fresh.Trace(record); err == nil {
			got, err := used.Trace(record)
			require.NoError(t, err)
			require.Len(t, got.Hops, len(want.Hops))
			for i := range want.Hops {
				check(want.Hops[i], got.Hops[i])
			}
		}
		if want, err := fresh.Multipath(record); err == nil {
			got, err := used.Multipath(record)
			require.NoError(t, err)
			require.Len(t, got.Replies, len(want.Replies))
			for i := range want.Replies {
				check(want.Replies[i].Hop, got.Replies[i].Hop)
			}
		}
	})
}
