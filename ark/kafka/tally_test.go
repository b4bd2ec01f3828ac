package kafka

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATallyCountsLikeAMap(t *testing.T) {
	defer func(run, page, cached int) { runLength, pageLength, cachedPages = run, page, cached }(runLength, pageLength, cachedPages)
	runLength, pageLength, cachedPages = 50, 7, 3
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		random := func() fingerprint { return fingerprint{rng.Uint64N(40), rng.Uint64N(10)} }
		var builder tallyBuilder
		want := map[fingerprint]int{}
		for range seed {
			batch := make([]fingerprint, rng.IntN(60))
			for i := range batch {
				batch[i] = random()
				want[batch[i]]++
			}
			require.NoError(t, builder.add(batch))
			require.Less(t, len(builder.held), runLength)
		}
		counts, err := builder.finish(t.Context())
		require.NoError(t, err)
		builder.close()
		for range 1500 {
			f := random()
			taken, err := counts.take(f)
			require.NoError(t, err)
			require.Equal(t, want[f] > 0, taken, "seed %d", seed)
			want[f]--
		}
		counts.close()
	}
}

func TestFingerprintsSortByTime(t *testing.T) {
	var previous fingerprint
	for _, seconds := range []string{"1", "200", "1700000000", "1700000001.5", "1.8e9", "8589934591"} {
		value, err := new(packer).pack([]byte(`{"a": {"timestamp": 5}, "timestamp": ` + seconds + `}`))
		require.NoError(t, err)
		assert.Greater(t, fingerprintOf(value).high>>31, previous.high>>31, seconds)
		previous = fingerprintOf(value)
	}
}

// A topic can hold anything.
func FuzzFingerprint(f *testing.F) {
	f.Add([]byte("\x82\xa2fw\xcd\x13\x9c\xa9timestamp\xce\x65\x53\xf1\x00"))
	f.Add([]byte(nil))
	f.Fuzz(func(t *testing.T, value []byte) {
		require.NotEqual(t, fingerprintOf(value), fingerprintOf(append(value, 0)))
	})
}
