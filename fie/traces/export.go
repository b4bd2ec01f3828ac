package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/unidentified"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// maxFlowReplies bounds the memory. So many replies take about 3 MiB, and a line in a bin may have 4.
const maxFlowReplies = 30_000

// ExportOptions configures [Export] and [ToAtlas]. The zero value works.
type ExportOptions struct {
	// Where is an SQL condition for the replies to take. It is not escaped. Default all.
	Where string
	// PublicAddrs maps source addresses, such as Iris's 10.0.4.2, to the agents' public
	// ones. It is for rows without an agent_address, as mp's are.
	PublicAddrs map[netip.Addr]netip.Addr
	// MergeMeasurements allows rows without a measurement_id to be of several measurements. By default
	// that is [fie.ErrSeveralMeasurements], if the table's history shows it, or if in a sample
	// of the flows one has replies at one TTL that are over four hours apart.
	MergeMeasurements bool
}

// Export writes the results of [ToAtlas] to the file [ExportPath], one a line, for
// ark.Bin to take. It creates the folder, and replaces the file whole or not at all.
// The statistics count the replies as read, and the results as written.
func Export(ctx context.Context, db *store.Store, table, dir string, options ExportOptions) (mpat.Stats, error) {
	results, err := readResults(ctx, db, table, options)
	if err != nil {
		return mpat.Stats{}, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return mpat.Stats{}, err
	}
	path := ExportPath(table, dir)
	removeLeftovers(path)
	stats, err := results.Run(ctx, atlas.NewFile(path))
	if errors.Is(err, mpat.ErrLargeGroup) {
		err = fmt.Errorf("a flow has too many replies for one result; leave it out with a condition: %w", err)
	}
	return stats, err
}

// ExportPath is the file that [Export] writes: the table's name and ".json.gz". What
// cannot stand in a file's name, or would hide the file, is escaped as in a URL.
func ExportPath(table, dir string) string {
	name := strings.ReplaceAll(url.QueryEscape(table), "+", "%20")
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		name = "%2E" + rest
	}
	return filepath.Join(dir, name+".json.gz")
}

// removeLeftovers clears the half-written files of killed runs.
func removeLeftovers(path string) {
	dir, name := filepath.Split(path)
	names, _ := fs.Glob(os.DirFS(filepath.Clean(dir)), "."+name+".??????????.tmp") // the name is escaped, so the pattern is valid
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name)) // it only takes up room
	}
}

// ToAtlas is a source of a table's replies as Atlas results. The table may have any
// layout of replies, from any platform. Each flow, as fie.Compute knows it, becomes one
// result, so loading the results gives FIEs with the same hops and round-trip times.
// The same rows always give the same results.
//
// From is the agent's public address, and Source the address that it probed from.
// Atlas's own measurements and probes keep their numbers. Any other measurement gets a
// number that depends only on its platform and id, which MeasurementName spells out.
// Any other agent has its name, or else its source address, as ProbeName.
//
// A flow of more than 30,000 replies is an error.
func ToAtlas(db *store.Store, table string, options ExportOptions) mpat.Source[atlas.Result] {
	return mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
		results, err := readResults(ctx, db, table, options)
		if err != nil {
			return err
		}
		return forward(ctx, results, emit)
	})
}

func forward[T any](ctx context.Context, source mpat.Source[T], emit func([]T) error) error {
	for batch, err := range source.Batches(ctx) {
		if err == nil {
			err = emit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readResults(ctx context.Context, db *store.Store, table string, options ExportOptions) (mpat.Pipeline[atlas.Result], error) {
	t, err := db.Describe(ctx, table)
	if err == nil {
		err = schema.CheckReadable(schema.ResultsLite(), t)
	}
	if err != nil {
		return mpat.Pipeline[atlas.Result]{}, err
	}
	lacks := func(column string) bool {
		_, present := t.Column(column)
		return !present
	}
	layout := schema.Traces()
	layout.Columns = slices.DeleteFunc(layout.Columns, func(c schema.Column) bool { return lacks(c.Name) })
	layout.Sequence = ""
	codec, order := fie.ReplyCodec(layout), slices.DeleteFunc(flowOrder(t), lacks)
	replies := mpat.SourceFunc[Reply](func(ctx context.Context, emit func([]Reply) error) error {
		if err := checkOneMeasurement(ctx, db, t, options); err != nil {
			return err
		}
		partitions, err := partitionsOf(ctx, db, t, options.Where)
		if err != nil {
			return fmt.Errorf("reading %s: %w", schema.Quote(table), err)
		}
		for _, p := range partitions {
			mpat.Expect(ctx, p.rows)
		}
		for _, p := range partitions {
			mpat.Expect(ctx, -p.rows) // Select expects them itself
			if err := forward(ctx, codec.Select(db, table, store.SelectOptions{Where: p.where, OrderBy: order}), emit); err != nil {
				return err
			}
		}
		return nil
	})
	maker := resultMaker{ExportOptions: options, table: table, traced: !lacks("trace_id")}
	flows := mpat.GroupConsecutive(mpat.From(replies), flowOf, maxFlowReplies)
	return mpat.Transform(flows, maker.results, mpat.Workers(runtime.GOMAXPROCS(0))), nil
}

// Iris's daily measurements take up to three and a half hours, and start at least six apart.
const longestMeasurement = 4 * time.Hour

// checkOneMeasurement checks the selected rows that have no measurement_id, if there are any.
func checkOneMeasurement(ctx context.Context, db *store.Store, t schema.Table, options ExportOptions) error {
	where := "(" + cmp.Or(options.Where, "true") + "\n)"
	if _, present := t.Column(schema.MeasurementID); present {
		where += " AND " + schema.MeasurementID + " = ''"
	}
	var found uint64
	if err := db.Conn().QueryRow(ctx, "SELECT count() FROM (SELECT 1 FROM "+schema.Quote(t.Name)+" WHERE "+where+" LIMIT 1)").Scan(&found); err != nil {
		return fmt.Errorf("reading %s: %w", schema.Quote(t.Name), err)
	}
	if found == 0 {
		return nil
	}
	return unidentified.Check(ctx, db, t, where, unidentified.Options{Merge: options.MergeMeasurements, MaxGap: longestMeasurement})
}

// A partition is rows of a table that share no flow with the others.
type partition struct {
	where string
	rows  int64 // 0 if they were not counted
}

// partitionsOf lets a table with its layout's partition key be read one partition at a
// time. In one query, the server would hold a buffer for each data part of all of them.
func partitionsOf(ctx context.Context, db *store.Store, t schema.Table, where string) (partitions []partition, _ error) {
	key, column := schema.Results().PartitionBy, schema.MeasurementID
	if _, traced := t.Column("trace_id"); traced {
		key, column = schema.Traces().PartitionBy, "trace_id"
	}
	// A sharded table does not show the key of its shards.
	if _, present := t.Column(column); !present || t.PartitionBy != key && t.Engine != "Distributed" {
		return []partition{{where: where}}, nil
	}
	where = "(" + cmp.Or(where, "true") + "\n)"
	rows, err := db.Conn().Query(ctx, fmt.Sprintf("SELECT toString(%[1]s), toInt64(count()) FROM %[2]s WHERE %[3]s GROUP BY %[1]s ORDER BY %[1]s", key, schema.Quote(t.Name), where))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		var p partition
		if err := rows.Scan(&value, &p.rows); err != nil {
			return nil, err
		}
		p.where = fmt.Sprintf("%s = %s AND %s", key, sqltext.String(value), where)
		partitions = append(partitions, p)
	}
	return partitions, rows.Err()
}

// flowOrder brings the rows of a flow together. It begins as the tables' sorting key
// does, so that the server sorts only a few rows at a time.
func flowOrder(t schema.Table) []string {
	order := []string{
		"probe_src_addr", "probe_protocol", "probe_dst_addr", "probe_src_port", "probe_dst_port",
		"trace_id", schema.Platform, schema.MeasurementID, schema.AgentName,
	}
	// A prefix that the server does not compute could differ within a flow.
	if prefix, _ := t.Column("probe_dst_prefix"); strings.Contains(prefix.Materialized, "probe_dst_addr") {
		return slices.Insert(order, 0, prefix.Name)
	}
	return order
}

// A flowKey is the same for the replies of one flow, and for no others.
type flowKey struct {
	source, destination          netip.Addr
	sourcePort, destinationPort  uint16
	protocol                     uint8
	trace                        uint64
	platform, measurement, agent string
}

func flowOf(r Reply) flowKey {
	return flowKey{r.Source, r.Destination, r.SourcePort, r.DestinationPort, r.Protocol, r.TraceID, r.Platform, r.MeasurementID, r.AgentName}
}

// String names the flow in an error.
func (k flowKey) String() string {
	return fmt.Sprintf("%v to %v (protocol %d, ports %d and %d)", k.source, k.destination, k.protocol, k.sourcePort, k.destinationPort)
}
