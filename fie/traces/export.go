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
	"github.com/mpat-go/mpat/internal/batches"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/unidentified"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// maxFlowReplies limits the replies of one exported flow, to bound memory use. This many replies make
// about 3 MiB of JSON, and a line in one of ark's bins may have up to 4 MiB.
const maxFlowReplies = 30_000

// ExportOptions configures [Export] and [ToAtlas]. The zero value works.
type ExportOptions struct {
	// Where is an SQL condition that selects the replies; default all. It is not escaped. Conditions on
	// addresses are rewritten as in [store.Query].
	Where string
	// PublicAddrs maps source addresses, such as Iris's 10.0.4.2, to the agents' public addresses. It
	// is for rows without an agent_address, such as those written by mp.
	PublicAddrs map[netip.Addr]netip.Addr
	// MergeMeasurements accepts rows without a measurement_id even if they come from several
	// measurements. By default the export fails with [fie.ErrSeveralMeasurements] if the table's
	// history shows several measurements, or if a sampled flow has replies at one TTL that are over
	// four hours apart.
	MergeMeasurements bool
}

// Export writes the results of [ToAtlas] to the file [ExportPath], one per line, as input for ark.Bin.
// It creates the folder if necessary, and replaces the file atomically. The statistics count the
// replies as read and the results as written.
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
		err = fmt.Errorf("a flow has too many replies for one result; leave it out with --where or ExportOptions.Where: %w", err)
	}
	return stats, err
}

// ExportPath returns the path of the file that [Export] writes, which is dir/TABLE.json.gz.
// Special characters in the table's name are percent-encoded, and so is a leading dot, which
// would hide the file.
func ExportPath(table, dir string) string {
	name := strings.ReplaceAll(url.QueryEscape(table), "+", "%20")
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		name = "%2E" + rest
	}
	return filepath.Join(dir, name+".json.gz")
}

// removeLeftovers deletes the temporary files that killed exports to path left behind.
func removeLeftovers(path string) {
	dir, name := filepath.Split(path)
	names, _ := fs.Glob(os.DirFS(filepath.Clean(dir)), "."+name+".??????????.tmp") // the name is escaped, so the pattern is valid
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name)) // a file that remains only wastes space
	}
}

// ToAtlas returns a source of a table's replies as Atlas results. The table may have any layout
// of replies, from any platform. Each flow, as package fie defines it, becomes one result, so
// loading the results gives FIEs with the same hops and round-trip times. The same rows always
// give the same results.
//
// In each result, From is the agent's public address, and Source is the address that it probed from.
// Measurements and probes from Atlas keep their numbers. Any other measurement gets a number that is
// derived from its platform and ID, and MeasurementName holds those two as text. For any other agent,
// ProbeName is its name, or its source address if it has no name.
//
// A flow of more than 30,000 replies is an error.
func ToAtlas(db *store.Store, table string, options ExportOptions) mpat.Source[atlas.Result] {
	return mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
		results, err := readResults(ctx, db, table, options)
		if err != nil {
			return err
		}
		return batches.Each(ctx, results, emit)
	})
}

func readResults(ctx context.Context, db *store.Store, table string, options ExportOptions) (mpat.Pipeline[atlas.Result], error) {
	t, err := db.Describe(ctx, table)
	if err == nil {
		err = schema.CheckReadable(schema.ResultsLite(), t)
	}
	if err != nil {
		return mpat.Pipeline[atlas.Result]{}, err
	}
	options.Where = sqlscript.UnmapAddresses(options.Where, nil)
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
			mpat.Expect(ctx, -p.rows) // Select adds these rows to the expected total again
			if err := batches.Each(ctx, codec.Select(db, table, store.SelectOptions{Where: p.where, OrderBy: order}), emit); err != nil {
				return err
			}
		}
		return nil
	})
	maker := resultMaker{ExportOptions: options, table: table, traced: !lacks("trace_id")}
	flows := mpat.GroupConsecutive(mpat.From(replies), flowOf, maxFlowReplies)
	return mpat.Transform(flows, maker.results, mpat.Workers(runtime.GOMAXPROCS(0))), nil
}

// longestMeasurement is the longest time that one measurement is assumed to take. Iris's daily
// measurements take up to three and a half hours, and start at least six hours apart.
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

// A partition is a set of a table's rows that holds only whole flows.
type partition struct {
	where string
	rows  int64 // 0 if they were not counted
}

// partitionsOf lists a table's partitions, so that they can be read one at a time. A single query
// would make the server hold a buffer for every data part of the table. A table without the partition
// key of its layout is returned as one partition.
func partitionsOf(ctx context.Context, db *store.Store, t schema.Table, where string) (partitions []partition, _ error) {
	key, column := schema.Results().PartitionBy, schema.MeasurementID
	if _, traced := t.Column("trace_id"); traced {
		key, column = schema.Traces().PartitionBy, "trace_id"
	}
	// A Distributed table does not show the partition key of its shards, so assume that they
	// have the layout's.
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

// flowOrder returns a sort order in which the rows of each flow are adjacent. It starts with the
// table's sorting key, so that the server sorts only a few rows at a time.
func flowOrder(t schema.Table) []string {
	order := []string{
		"probe_src_addr", "probe_protocol", "probe_dst_addr", "probe_src_port", "probe_dst_port",
		"trace_id", schema.Platform, schema.MeasurementID, schema.AgentName,
	}
	// Use the prefix only if the server computes it. A prefix that a client inserted could differ
	// within a flow.
	if prefix, _ := t.Column("probe_dst_prefix"); strings.Contains(prefix.Materialized, "probe_dst_addr") {
		return slices.Insert(order, 0, prefix.Name)
	}
	return order
}

// A flowKey identifies a flow.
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
