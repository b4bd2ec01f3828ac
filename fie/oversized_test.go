package fie_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

const resumedChunks = "chunks resumed from an interrupted run"

func TestComputeSplitsAnOversizedPrefixByFlow(t *testing.T) {
	if testing.Short() {
		t.Skip("computes many chunks")
	}
	replies := randomReplies(11, 4000)
	for i := range 3000 {
		replies[i].dst = netip.MustParseAddr("2.0.0.4")
	}
	servers := storetest.StartCluster(t, 2)
	for name, cluster := range map[string]string{"plain": "", "sharded": storetest.Cluster} {
		db := storetest.Connect(t, servers[0].DSN(), store.Options{Database: name, Cluster: cluster})
		loadReplies(t, db, "results", replies)
		requireComputed(t, db, "results", replies, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkRows: 400})
	}
}

func TestAnOversizedPrefixResumes(t *testing.T) {
	if testing.Short() {
		t.Skip("computes many chunks")
	}
	db := storetest.Open(t)
	// Each of 100 flows to one address has 10 hops, and differs from the others in a single column.
	for column, value := range map[string]string{
		"probe_src_addr": "toIPv4(toUInt32(flow + 1))", "probe_dst_port": "flow", "trace_id": "flow", "agent_name": "toString(flow)",
	} {
		storetest.Exec(t, db, "DROP TABLE IF EXISTS traces", "DROP TABLE IF EXISTS fies", schema.Traces().DDL("traces"), fmt.Sprintf(
			`INSERT INTO traces (%s, probe_protocol, probe_dst_addr, probe_ttl, reply_src_addr)
			WITH number %% 100 AS flow SELECT %s, 1, '2.0.0.4', intDiv(number, 100) + 1, toIPv4(toUInt32(number + 1)) FROM numbers(1000)`, column, value))
		options, dest := fie.Options{ChunkRows: 195, Workers: 1}, store.Destination{Table: "fies"}

		ctx, cancel := context.WithCancel(t.Context())
		_, err := fie.Compute(mpat.WithProgress(ctx, mpat.ProgressOptions{Interval: time.Millisecond, Report: func(p mpat.Progress) {
			if p.Read > 300 { // the second chunk has been read, so the first is staged
				cancel()
			}
		}}), db, "traces", dest, options)
		cancel()
		require.ErrorIs(t, err, context.Canceled, column)

		stats, err := fie.Compute(t.Context(), db, "traces", dest, options)
		require.NoError(t, err)
		assert.Positive(t, stats.Counts[resumedChunks], column)
		assert.Positive(t, stats.Read, column)
		assert.Equal(t, []string{"900 900 900"}, storetest.Rows(t, db, `SELECT count(), uniqExact(near_reply_address),
			countIf(toUInt128(far_reply_address) = toUInt128(near_reply_address) + 100) FROM fies`), column)
	}
}
