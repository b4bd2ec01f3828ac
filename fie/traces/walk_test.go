package traces_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

// TestTheWalkInTheDocs runs the commands of docs/analyses.md and docs/as-paths.md on real Ark, Atlas,
// pfx2as and PeeringDB files. It finds the links' origins again without mpat's readers or SQL.
func TestTheWalkInTheDocs(t *testing.T) {
	testenv.Slow(t)
	const ark = "trace_192.172.226.122_20250923_230514"
	data := func(name string) string { return testenv.Shared(t, "data/"+name) }
	atlas, pfx2as := []string{data("atlas/msm-29792007.jsonl"), data("atlas/firmware-4460-4720.jsonl")}, data("prefixes/routeviews-rv2-20170329-0200.pfx2as.gz")
	run := programs(t, "load-traces", "compute-fies", "load-prefixes", "links", "route-scores", "diff-fies", "graph", "sql", "load-exchanges", "as-paths", "as-links")

	assert.Regexp(t, `^\d+ replies of 33 traces written to traces\n$`, run(0, "load-traces", "traces", data("warts/"+ark+".warts"), atlas[0], atlas[1]))
	run(0, "compute-fies", "traces", "fies")
	run(0, "load-prefixes", "prefixes", pfx2as)
	run(0, "links", "fies", "links", "--prefixes", "prefixes", "--filter")
	out := filepath.Join(t.TempDir(), "as-links.jsonl")
	run(0, "sql", "-o", out, `SELECT near_asns, far_asns, count() AS links, sum(fie_count) AS fies
		FROM links WHERE origins_differ GROUP BY near_asns, far_asns ORDER BY fies DESC`)
	got, err := os.ReadFile(out)
	require.NoError(t, err)
	want := referenceASLinks(t, pfx2as, append(atlas, data("warts/expected/"+ark+".scamper.jsonl")))
	require.Greater(t, len(want), 10)
	assert.ElementsMatch(t, want, strings.Fields(string(got)))

	render := exec.Command(testenv.Tool(t, "dot"), "-Tsvg")
	render.Stdin = strings.NewReader(run(0, "graph", "fies", "192.172.226.122", "--prefixes", "prefixes", "--filter=private"))
	picture, err := render.CombinedOutput()
	require.NoError(t, err)
	assert.True(t, bytes.HasPrefix(picture, []byte("<?xml")), "Graphviz has no warnings")
	for _, label := range []string{"Paths towards 192.172.226.0/24", "abz2&#45;uk", "AS786", "192.172.226.122"} {
		assert.Contains(t, string(picture), ">"+label+"</text>")
	}

	assert.Regexp(t, `^\d+ routers written to scores`, run(0, "route-scores", "fies", "scores"))
	assert.Regexp(t, `^\d+ routes written to scores`, run(0, "route-scores", "fies", "scores", "--forwarding-table", "--policy", "replace"))
	assert.Equal(t, "0 differences written to diff\n", run(0, "diff-fies", "fies", "fies", "diff"))
	assert.Equal(t, run(0, "sql", "SELECT count() FROM links"),
		run(0, "sql", "SELECT count() FROM ("+run(0, "links", "fies", "unused", "--filter", "--print-sql")+")"))
	assert.Contains(t, run(0, "sql", "--history", "links"), "links, with origins from `prefixes` at 2017-03-29T02:00:00Z")
	assert.NotContains(t, run(0, "sql", "SHOW TABLES"), "origins", "no dictionary is left")
	run(1, "links", "fies", "links")
	run(1, "graph", "fies", "1.2.3.0/24")
	run(2, "graph", "fies", "example.org")
	run(2, "links", "fies", "other", "--timestamp", "2017-03-29")
	run(2, "sql", "SELECT 1", "-o", "out.xlsx")

	run(0, "load-exchanges", "exchanges", data("peeringdb/ix.json.gz"), data("peeringdb/ixlan.json.gz"), data("peeringdb/ixpfx.json.gz"), data("peeringdb/netixlan.json.gz"))
	walkToASLinks(t, run)
}

func walkToASLinks(t *testing.T, run func(code int, name string, args ...string) string) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "as-paths.md"))
	require.NoError(t, err)
	documented := func(program string) string {
		line := regexp.MustCompile(`(?m)^` + program + ` ([^|\n]*)`).FindSubmatch(page)
		require.NotNil(t, line, program)
		return run(0, program, strings.Fields(string(line[1]))...)
	}
	assert.Equal(t, "31 AS paths written to paths\n", documented("as-paths"))
	assert.Equal(t, "15 AS links written to as_links\n", documented("as-links"))
	assert.Contains(t, documented("graph"), `"AS668" -> "AS2153" [label="Pacific Wave\n2"`)
	rows := func(query string) []string {
		return strings.Split(strings.TrimSpace(strings.ReplaceAll(run(0, "sql", query, "--format", "csv"), `"`, "")), "\n")[1:]
	}
	// These follow by the documented rules from each hop's origins and exchange, as the files list them.
	assert.ElementsMatch(t, []string{
		"3,[],[]", "10,[50628],[]", "1,[50628,0,20764,0,12654],[France-IX Paris]", "3,[20764,0,12654],[France-IX Paris]",
		"2,[6939,1299,6453,4755],[]", "1,[6939,1299,6453],[]", "4,[195,2152,3356,6453],[]", "1,[7922,6453],[]",
		"1,[174,6461,0,2152,195],[]", "1,[2637,237,2153,195],[]", "2,[668,0,2153,195],[Pacific Wave]",
		"1,[786,0,11537,237,2153,195],[]", "1,[26934,2572,237,2153,195],[]",
	}, rows("SELECT count(), asns, exchanges FROM paths GROUP BY asns, exchanges"))
	assert.Equal(t, []string{"2153,195,5,5,[ark]", "195,2152,4,1,[atlas]"},
		rows("SELECT near_asn, far_asn, trace_count, agent_count, platforms FROM as_links ORDER BY trace_count DESC, near_asn LIMIT 2"))

	assert.Equal(t, "0 AS paths written to paths\n", documented("as-paths"))
	assert.Equal(t, []string{"15"}, rows("SELECT count() FROM ("+run(0, "as-links", "paths", "unused", "--print-sql")+")"))
	run(2, "as-paths", "traces", "other")
	run(2, "graph", "paths", "192.172.226.0/24") // it lacks --as-level
	run(1, "as-links", "fies", "other")
}

// programs returns a function that runs an example program, checks its exit code and returns its output.
func programs(t *testing.T, names ...string) func(code int, name string, args ...string) string {
	bin, server := t.TempDir(), storetest.Start(t)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin)
	for _, name := range names {
		build.Args = append(build.Args, "./examples/"+name)
	}
	build.Dir = testenv.Root()
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return func(code int, name string, args ...string) string {
		t.Helper()
		var stderr bytes.Buffer
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Env, cmd.Stderr = []string{"MPAT_CLICKHOUSE=" + server.URL()}, &stderr
		stdout, _ := cmd.Output()
		require.Equal(t, code, cmd.ProcessState.ExitCode(), "%s: %s", name, &stderr)
		return string(stdout)
	}
}

// sampleLinks counts the FIEs of each link in Atlas results and scamper's JSON.
func sampleLinks(t *testing.T, paths []string) map[[2]netip.Addr]int {
	links := map[[2]netip.Addr]int{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range bytes.Lines(content) {
			var trace struct {
				Dst     string
				DstAddr string `json:"dst_addr"`
				Hops    []struct {
					Addr string
					TTL  int `json:"probe_ttl"`
				}
				Result []struct {
					Hop    int
					Result []struct {
						From string
						Late int
					}
				}
			}
			require.NoError(t, json.Unmarshal(line, &trace))
			var hops [257][]string
			for _, hop := range trace.Hops {
				hops[hop.TTL] = append(hops[hop.TTL], hop.Addr)
			}
			for _, hop := range trace.Result {
				for _, reply := range hop.Result {
					if reply.From != "" && reply.Late == 0 {
						hops[hop.Hop] = append(hops[hop.Hop], reply.From)
					}
				}
			}
			router := func(ttl int) (netip.Addr, bool) {
				distinct := slices.Compact(slices.Clone(hops[ttl]))
				if len(distinct) != 1 {
					return netip.Addr{}, false
				}
				return addr(distinct[0]), distinct[0] != trace.Dst+trace.DstAddr && !addrs.IsPrivate(addr(distinct[0]))
			}
			for ttl := range 256 {
				near, nearOK := router(ttl)
				if far, farOK := router(ttl + 1); nearOK && farOK && near != far {
					links[[2]netip.Addr{near, far}]++
				}
			}
		}
	}
	return links
}

func referenceASLinks(t *testing.T, pfx2as string, paths []string) (rows []string) {
	packed, err := os.ReadFile(pfx2as)
	require.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	text, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	routes := map[string]string{}
	for line := range strings.Lines(string(text)) {
		tab := strings.LastIndexByte(line, '\t')
		routes[line[:tab]] = strings.TrimSpace(line[tab:])
	}
	origins := func(addr netip.Addr) string {
		asns := map[int]bool{}
		for bits := addr.BitLen(); bits > 0 && len(asns) == 0; bits-- {
			route := routes[fmt.Sprintf("%v\t%d", netip.PrefixFrom(addr, bits).Masked().Addr(), bits)]
			for word := range strings.FieldsFuncSeq(route, func(r rune) bool { return r == '_' || r == ',' }) {
				asn, _ := strconv.Atoi(word)
				asns[asn] = true
			}
		}
		return strings.ReplaceAll(fmt.Sprint(slices.Sorted(maps.Keys(asns))), " ", ",")
	}
	links, fies := map[string]int{}, map[string]int{}
	for link, n := range sampleLinks(t, paths) {
		if near, far := origins(link[0]), origins(link[1]); near != "[]" && far != "[]" && near != far {
			key := `{"near_asns":` + near + `,"far_asns":` + far
			links[key]++
			fies[key] += n
		}
	}
	for key := range links {
		rows = append(rows, fmt.Sprintf(`%s,"links":%d,"fies":%d}`, key, links[key], fies[key]))
	}
	return rows
}
