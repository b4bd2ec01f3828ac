package fie_test

import (
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// pictureReplies walks at random through a made-up network, with addresses and AS
// numbers that are set aside for documentation.
func pictureReplies() (replies []traces.Reply) {
	next := map[string]string{ // a next hop that is listed twice is twice as likely
		"ams-nl": "192.0.2.1", "192.0.2.1": "192.0.2.9", "192.0.2.9": "198.51.100.1",
		"atlas-7": "192.0.2.65", "192.0.2.65": "192.0.2.73", "192.0.2.73": "198.51.100.1 198.51.100.1 198.51.100.129",
		"nrt-jp": "192.0.2.129", "192.0.2.129": "192.0.2.137", "192.0.2.137": "198.51.100.129",
		"198.51.100.1": "198.51.100.17 198.51.100.17 198.51.100.21", "198.51.100.17": "203.0.113.1", "198.51.100.21": "203.0.113.1",
		"198.51.100.129": "198.51.100.145", "198.51.100.145": "203.0.113.5 203.0.113.5 203.0.113.5 203.0.113.1",
		"203.0.113.1": "203.0.113.200", "203.0.113.5": "203.0.113.200",
	}
	rng, agents := rand.New(rand.NewPCG(1, 1)), strings.Fields("ams-nl ams-nl ams-nl atlas-7 atlas-7 nrt-jp")
	for id := range 120 {
		r := traces.Reply{TraceID: uint64(id), AgentName: agents[id%len(agents)], Protocol: 1, Destination: netip.MustParseAddr("203.0.113.200")}
		for at := r.AgentName; next[at] != ""; {
			choices := strings.Fields(next[at])
			at = choices[rng.IntN(len(choices))]
			r.TTL, r.ReplyAddr = r.TTL+1, netip.MustParseAddr(at)
			replies = append(replies, r)
		}
	}
	return replies
}

func TestThePictureInTheDocs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	ctx, db := t.Context(), storetest.Open(t)
	var prefixes []ripe.Prefix
	for i, network := range strings.Fields("192.0.2.0/26 192.0.2.64/26 192.0.2.128/26 198.51.100.0/25 198.51.100.128/25 203.0.113.0/24") {
		prefixes = append(prefixes, ripe.Prefix{ASN: uint32(64496 + i), Network: netip.MustParsePrefix(network), Snapshot: time.Unix(1, 0)})
	}
	_, err := mpat.From(mpat.Items(prefixes...)).Run(ctx, ripe.Codec.Sink(db, store.Destination{Table: "prefixes"}))
	require.NoError(t, err)
	_, err = mpat.From(mpat.Items(pictureReplies()...)).Run(ctx, traces.Codec.Sink(db, store.Destination{Table: "traces"}))
	require.NoError(t, err)
	_, err = fie.Compute(ctx, db, "traces", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(t, err)
	origins, err := ripe.NewDictionary(ctx, db, "prefixes", ripe.DictionaryOptions{AllRoutes: true})
	require.NoError(t, err)
	graph, _, err := fie.Paths(ctx, db, "fies", netip.MustParsePrefix("203.0.113.192/26"), fie.PathsOptions{Origins: origins})
	require.NoError(t, err)
	requirePicture(t, "graph", graph)
}

// requirePicture compares a graph with docs/NAME.dot. With -update it first writes that, and docs/NAME.svg.
func requirePicture(t *testing.T, name string, graph interface{ WriteDOT(io.Writer) error }) {
	t.Helper()
	var dot strings.Builder
	require.NoError(t, graph.WriteDOT(&dot))

	path := filepath.Join(testenv.Root(), "docs", name)
	if *updateGolden {
		require.NoError(t, os.WriteFile(path+".dot", []byte(dot.String()), 0o644))
		require.NoError(t, exec.Command(testenv.Tool(t, "dot"), "-Tsvg", "-o", path+".svg", path+".dot").Run())
	}
	golden, err := os.ReadFile(path + ".dot")
	require.NoError(t, err)
	assert.Equal(t, string(golden), dot.String())
}
