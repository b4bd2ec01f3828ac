// Generate made the files in ../56eed2c. It is written for that commit. To run it,
// copy this folder to ./generate in a checkout of 56eed2c, and there:
//
//	go run ./generate OUT_DIR
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/relay"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

var (
	ctx  = context.Background()
	day  = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	days = [2]uuid.UUID{uuid.MustParse("00000000-0000-4000-8000-000000000001"), uuid.MustParse("00000000-0000-4000-8000-000000000002")}
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	out, work := must(filepath.Abs(os.Args[1])), must(os.MkdirTemp("", ""))
	defer os.RemoveAll(work)
	check(os.Chdir(work)) // so that the history has relative paths only
	check(local.Install(ctx, os.Stderr))

	source := must(local.Start(ctx, local.Temporary))
	defer source.Close()
	fake := must(iristest.Start(ctx, source.DSN(), iristest.Options{}))
	defer fake.Close()
	for i, id := range days { // the same source addresses on both days, as in production
		must(fake.Add(ctx, iristest.Measurement{UUID: id, Created: day.AddDate(0, 0, i), Agents: []iristest.Agent{
			{UUID: uuid.UUID{15: 1}, Data: iristest.Generated{Seed: 1, Prefixes: 6 + 2*i}},
			{UUID: uuid.UUID{15: 2}, Data: iristest.Generated{Seed: 1 + i, Prefixes: 3, Agent: 1, IPv6: true}},
		}}))
	}
	client := must(iris.NewClient(fake.Account(iristest.Ordinary)))

	writeWarts()
	must(ark.Convert(ctx, []string{wartsFile}, "atlas", ark.ConvertOptions{}))
	must(ark.Bin(ctx, "atlas", "bins", ark.BinOptions{}))
	var lines []string
	for _, line := range must(mpat.Collect(ctx, ark.ReadBins("bins", time.Time{}, time.Time{}))) {
		lines = append(lines, string(line.JSON()))
	}

	manifest := map[string]any{"Embedded": embedded(client), "Sharded": sharded(client), "BinLines": len(lines), "BinDigest": digest(lines)}
	check(os.WriteFile(filepath.Join(out, "manifest.json"), append(must(json.MarshalIndent(manifest, "", " ")), '\n'), 0o644))
	// The folders "run" are left out, because they hold a password and absolute paths.
	for name, folders := range map[string][]string{"embedded": {"embedded/data"}, "sharded": {"shard1/data", "shard2/data"}, "bins": {"bins"}} {
		args := []string{"--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--hard-dereference", "-czf", filepath.Join(out, name+".tar.gz")}
		check(exec.Command("tar", append(args, folders...)...).Run())
	}
}

const wartsFile = "ams-nl.20260601.1780272000.warts"

func writeWarts() {
	var file bytes.Buffer
	encoder := warts.NewEncoder(&file)
	for i := range 60 {
		trace := warts.Trace{
			Source: netip.MustParseAddr("11.0.0.1"), Destination: netip.AddrFrom4([4]byte{12, 0, byte(i), 1}),
			Method: warts.ICMPEchoParis, Start: day.Add(time.Duration(i) * 3 * time.Minute),
		}
		for ttl := range uint8(5) {
			trace.Hops = append(trace.Hops, warts.Hop{
				Addr: netip.AddrFrom4([4]byte{13, ttl, byte(i) % (ttl + 1), 1}), ProbeTTL: ttl + 1, ICMPType: 11, RTT: time.Duration(ttl+1) * time.Millisecond,
			})
		}
		check(encoder.Encode(&trace))
	}
	check(os.WriteFile(wartsFile, file.Bytes(), 0o600))
}

type router struct {
	Addr netip.Addr
	Name string
}

var routerCodec = store.NewCodec(
	schema.Table{
		Name: "routers", Engine: "MergeTree", OrderBy: []string{"address"},
		Columns: []schema.Column{{Name: "address", Type: "IPv6"}, {Name: "name", Type: "String"}},
	},
	store.Column("address", func(r *router) *netip.Addr { return &r.Addr }),
	store.Column("name", func(r *router) *string { return &r.Name }),
)

func writeRouters(db *store.Store, table string, policy store.Policy, from, to int) error {
	var rows []router
	for i := from; i < to; i++ {
		rows = append(rows, router{netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), fmt.Sprint("router-", i)})
	}
	dest := store.Destination{Table: table, Policy: policy, Provenance: store.Provenance{Source: fmt.Sprintf("routers %d to %d", from, to)}}
	_, err := mpat.From(mpat.Items(rows...)).Run(ctx, routerCodec.Sink(db, dest))
	return err
}

func to(table string) store.Destination { return store.Destination{Table: table, Policy: store.Append} }

func embedded(client *iris.Client) map[string]table {
	running := must(local.Start(ctx, "embedded"))
	defer running.Close()
	db := must(local.Open(ctx, "embedded", store.Options{}))
	defer db.Close()

	must(client.Fetch(ctx, db, iris.ByMeasurement(days[0]), to("results"), iris.FetchOptions{Full: true}))
	must(client.Fetch(ctx, db, iris.ByMeasurement(days[0]), to("resultslite"), iris.FetchOptions{}))
	must(client.Fetch(ctx, db, iris.ByMeasurement(days[1]), to("resultslite_day2"), iris.FetchOptions{}))
	for _, id := range days {
		must(client.Fetch(ctx, db, iris.ByMeasurement(id), to("two_appends"), iris.FetchOptions{}))
	}
	must(client.Fetch(ctx, db, iris.ByQuery(iris.Query{}.Between(day, day.AddDate(0, 0, 2))), to("two_measurements"), iris.FetchOptions{}))
	must(traces.Load(ctx, db, []string{wartsFile}, to("traces"), traces.Options{}))
	must(fie.Compute(ctx, db, "results", to("fies"), fie.Options{}))
	must(fie.Compute(ctx, db, "resultslite_day2", to("fies_day2"), fie.Options{}))
	must(fie.Compute(ctx, db, "traces", to("fies_of_traces"), fie.Options{}))

	stream := retinatest.NewServer(retinatest.Script{retinatest.Send(retinatest.Generate(1, 200)...)})
	defer stream.Close()
	must(must(retina.NewClient(retina.Options{Endpoint: stream.URL})).Fetch(ctx, db, to("fies_streamed"), nil))

	stat := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{
		64500: {"0.0.0.0/1", "2001:db8::/32"}, 64501: {"128.0.0.0/1", "2000::/3"}, 64502: {"192.0.2.0/24"},
	}})
	defer stat.Close()
	must(must(ripe.NewClient(ripe.Options{Endpoint: stat.URL})).ASNs(64500, 64501, 64502).On(day, ripe.Dawn).Fetch(ctx, db, to("ripeprefixes")))
	origins := must(ripe.NewDictionary(ctx, db, "ripeprefixes", ripe.DictionaryOptions{}))

	must(fie.Links("fies", nil, fie.AnalysisOptions{}).Run(ctx, db, to("links")))
	must(fie.Links("fies", origins, fie.AnalysisOptions{}).Run(ctx, db, to("links_with_origins")))
	must(fie.RouteScores("fies", fie.AnalysisOptions{}).Run(ctx, db, to("route_scores")))
	must(fie.ForwardingTable("fies", fie.AnalysisOptions{}).Run(ctx, db, to("forwarding_table")))
	must(fie.Diff("fies", "fies_day2", fie.AnalysisOptions{}).Run(ctx, db, to("diff")))
	check(writeRouters(db, "routers", store.Fail, 0, 10))
	check(writeRouters(db, "routers", store.Append, 10, 30))
	tables := describe(db)

	interrupt(running, "MOVE PARTITION", 3, false, func(db *store.Store) error {
		_, err := fie.Compute(ctx, db, "results", to("half_computed"), fie.Options{ChunkPrefixes: 2, Workers: 1})
		return err
	})
	for _, name := range []string{"append_journaled", "append_landed", "replace_journaled"} {
		check(writeRouters(db, name, store.Fail, 0, 10))
	}
	interrupt(running, "TO TABLE `append_journaled`", 1, false, func(db *store.Store) error { return writeRouters(db, "append_journaled", store.Append, 10, 30) })
	interrupt(running, "TO TABLE `append_landed`", 1, true, func(db *store.Store) error { return writeRouters(db, "append_landed", store.Append, 10, 30) })
	interrupt(running, "EXCHANGE TABLES", 1, false, func(db *store.Store) error { return writeRouters(db, "replace_journaled", store.Replace, 10, 30) })
	time.Sleep(3 * time.Second) // for the engine to delete what was dropped
	return tables
}

// interrupt cuts a write off for good at the nth statement that has the text, or just after it.
func interrupt(running *local.Engine, text string, nth int64, after bool, write func(*store.Store) error) {
	credentials, host, _ := strings.Cut(running.DSN(), "@")
	between := must(relay.Listen())
	defer between.Close()
	between.SetTarget(host)
	var seen atomic.Int64
	between.SetHook(func(toServer bool, data []byte) bool {
		if !toServer {
			return true
		}
		if seen.Load() >= nth {
			return false
		}
		return !bytes.Contains(data, []byte(text)) || seen.Add(1) < nth || after
	})
	db := must(store.Open(ctx, fmt.Sprintf("%s@127.0.0.1:%d", credentials, between.Port()), store.Options{Patience: 2 * time.Second}))
	defer db.Close()
	log.Printf("cut at %q: %v", text, write(db))
	if seen.Load() < nth {
		log.Panic("it was not cut")
	}
}

// sharded makes the directories of two servers in the cluster "test". The first is the head.
func sharded(client *iris.Client) map[string]table {
	password, members := uuid.NewString(), ""
	relays := []*relay.Relay{must(relay.Listen()), must(relay.Listen())}
	for _, r := range relays {
		members += fmt.Sprintf("<shard><replica><host>127.0.0.1</host><port>%d</port><user>mpat</user><password>%s</password></replica></shard>", r.Port(), password)
	}
	var head string
	for i, r := range relays {
		handle := must(engine.Join(ctx, engine.Config{
			Dir: fmt.Sprint("shard", i+1), Library: must(engine.Find()), Native: true, Password: password,
			XML: "<remote_servers><test>" + members + "</test></remote_servers>",
		}))
		defer handle.Close()
		defer r.Close()
		address := must(handle.Address(ctx))
		if r.SetTarget(address.NativeHost()); i == 0 {
			head = address.URL()
		}
	}
	db := must(store.Open(ctx, head, store.Options{Cluster: "test"}))
	defer db.Close()
	must(client.Fetch(ctx, db, iris.ByMeasurement(days[0]), to("resultslite"), iris.FetchOptions{}))
	must(fie.Compute(ctx, db, "resultslite", to("fies"), fie.Options{}))
	time.Sleep(3 * time.Second) // for the engines to delete what was dropped
	return describe(db)
}

type table struct {
	Columns  string
	Checksum string // the number of rows, and the sum of their hashes
	History  []store.Record
}

func describe(db *store.Store) map[string]table {
	var names []string
	check(db.Conn().QueryRow(ctx, `SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase()
		AND engine != 'Dictionary' AND NOT match(name, '^_mpat_|_shard_')`).Scan(&names))
	tables := map[string]table{}
	for _, name := range names {
		var columns []string
		for _, column := range must(db.Describe(ctx, name)).Columns {
			columns = append(columns, column.Name)
		}
		t := table{Columns: strings.Join(columns, ", "), History: must(db.History(ctx, name))}
		check(db.Conn().QueryRow(ctx, fmt.Sprintf("SELECT concat(toString(count()), ' ', toString(sum(cityHash64(toString(tuple(%s)))))) FROM %s",
			t.Columns, name)).Scan(&t.Checksum))
		tables[name] = t
	}
	return tables
}

func digest(lines []string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
