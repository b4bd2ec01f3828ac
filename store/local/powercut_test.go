//go:build linux && amd64

package local_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testdisk"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var cuts = flag.Int("cuts", 6, "number of power cuts at random moments")

// A machine is a server whose power can be cut.
type machine struct {
	disk   *testdisk.Disk
	server *storetest.Server
}

func newMachine(t *testing.T, start func(testing.TB, ...string) []*storetest.Server) machine {
	disk := testdisk.New(t)
	return machine{disk, start(t, disk.Dir())[0]}
}

func (m machine) connect(t *testing.T) *store.Store {
	return storetest.Connect(t, m.server.AdminURL(), store.Options{})
}

func (m machine) cutPower(loss testdisk.Loss) {
	m.server.Kill()
	m.disk.CutPower(loss)
	m.server.Restart()
}

// statements has one statement of each kind that changes stored data. Each builds on those before it.
var statements = []string{
	"CREATE DATABASE other",
	"CREATE TABLE a (day UInt8, n UInt64, text String) ENGINE = MergeTree PARTITION BY day ORDER BY n",
	"INSERT INTO a SELECT number % 3, number, 'x' FROM numbers(1000)",
	"INSERT INTO a SELECT 1, number, repeat('y', 100) FROM numbers(150000)", // a data part in the Wide format
	"OPTIMIZE TABLE a FINAL",
	"ALTER TABLE a UPDATE text = 'z' WHERE n < 10 SETTINGS mutations_sync = 1",
	"DELETE FROM a WHERE n = 5",
	"CREATE TABLE b AS a",
	"ALTER TABLE b ATTACH PARTITION 0 FROM a",
	"ALTER TABLE a MOVE PARTITION 1 TO TABLE b",
	"ALTER TABLE a REPLACE PARTITION 0 FROM b",
	"ALTER TABLE b DROP PARTITION 0",
	"ALTER TABLE b ADD COLUMN more UInt8 DEFAULT 7",
	"EXCHANGE TABLES a AND b",
	"RENAME TABLE a TO other.c",
	"CREATE OR REPLACE TABLE b ENGINE = MergeTree ORDER BY () AS SELECT 1",
	"TRUNCATE TABLE b",
	"DROP TABLE b",
	"CREATE TABLE joined ENGINE = Join(ANY, LEFT, k) AS SELECT 1 AS k, 2 AS v", // stored as a Set is
}

func TestEveryAcknowledgedStatementSurvivesAPowerCut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	m := newMachine(t, storetest.StartIn)
	for _, statement := range statements {
		db := m.connect(t)
		storetest.Exec(t, db, statement)
		acknowledged := contents(t, db)
		m.cutPower(testdisk.LoseAll)
		require.Equal(t, acknowledged, contents(t, m.connect(t)), statement)
	}
}

// This is the control: it shows that the simulated power cut does lose data that was not synced.
func TestAStockServerLosesWhatItAcknowledged(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	m := newMachine(t, storetest.StartStockIn)
	storetest.Exec(t, m.connect(t), "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n", "INSERT INTO t VALUES (1)")
	m.cutPower(testdisk.LoseContents)
	db := m.connect(t)
	assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() FROM t"))

	storetest.Exec(t, db, "RENAME TABLE t TO u")
	m.cutPower(testdisk.LoseAll)
	assert.Equal(t, []string{"t"}, storetest.Rows(t, m.connect(t), "SELECT name FROM system.tables WHERE database = 'mpat' AND name IN ('t', 'u')"))
}

func TestPowerCutsAmidInsertsMergesAndMutations(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const batchRows = 2000
	m, rng := newMachine(t, storetest.StartIn), rand.New(rand.NewPCG(1, 2))
	storetest.Exec(t, m.connect(t), "CREATE TABLE t (batch UInt32, n UInt64, changed UInt64) ENGINE = MergeTree ORDER BY n")
	batch, acknowledged := 0, []string{}
	for cut := range *cuts {
		db := m.connect(t)
		var working sync.WaitGroup
		working.Go(func() {
			for {
				batch++
				if db.Conn().Exec(t.Context(), fmt.Sprintf("INSERT INTO t SELECT %d, number, 0 FROM numbers(%d)", batch, batchRows)) != nil {
					return
				}
				acknowledged = append(acknowledged, fmt.Sprint(batch))
			}
		})
		working.Go(func() {
			statement := []string{"OPTIMIZE TABLE t FINAL", "ALTER TABLE t UPDATE changed = changed + 1 WHERE true SETTINGS mutations_sync = 1"}[cut/2%2]
			for db.Conn().Exec(t.Context(), statement) == nil {
				continue
			}
		})
		time.Sleep(time.Duration(50+rng.IntN(200)) * time.Millisecond)
		m.server.Kill()
		working.Wait()
		m.cutPower([]testdisk.Loss{testdisk.LoseAll, testdisk.LoseContents}[cut%2])

		db = m.connect(t)
		require.Subset(t, storetest.Rows(t, db, "SELECT DISTINCT batch FROM t"), acknowledged, "cut %d", cut)
		require.Empty(t, storetest.Rows(t, db, fmt.Sprint("SELECT batch, count() FROM t GROUP BY batch HAVING count() != ", batchRows)), "cut %d", cut)
	}
	t.Logf("%d inserts were acknowledged", len(acknowledged))
}

func TestALogTableIsOnDiskAfterClose(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	disk := testdisk.New(t)
	db := open(t, disk.Dir())
	storetest.Exec(t, db, "CREATE TABLE log ENGINE = Log AS SELECT number FROM numbers(1000)")
	stored := contents(t, db)
	require.NoError(t, db.Close())
	disk.CutPower(testdisk.LoseContents)
	assert.Equal(t, stored, contents(t, open(t, disk.Dir())))
}
