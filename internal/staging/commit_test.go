package staging_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestLateStatementsChangeNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 200})
	w := b.stage(false, span{100, 300})
	changes, sent := regexp.MustCompile(`ALTER TABLE .* (DELETE WHERE|MOVE PARTITION) .*`), make(chan string, 2)
	b.intercept(func(statement []byte) bool {
		if change := changes.Find(statement); change != nil {
			sent <- string(change)
		}
		return true
	})
	require.NoError(t, w.Commit(t.Context(), staging.Commit{Replaced: "n >= 100"}))
	b.intercept(nil)
	require.Len(t, sent, 2)
	lateDelete, lateMove := <-sent, <-sent
	for _, statement := range []string{lateDelete, lateMove, "OPTIMIZE TABLE dest FINAL", lateDelete} {
		require.NoError(t, b.db.Head.Exec(t.Context(), "%s", statement))
	}
	w.End(t.Context())
	b.requireDone(2, span{0, 300})
}

func TestALateExchangeFailsOnceTheDatabaseWasOpened(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})
	b.dieInCommit(b.stage(true, span{100, 200}), "", "EXCHANGE")
	late := "EXCHANGE TABLES " + b.ownTables(0, `next\\d+`)[0] + " AND dest"
	b.open()
	require.True(t, server.IsMissingTable(b.db.Head.Exec(t.Context(), "%s", late)))
	b.requireDone(1, span{0, 100})
}

func TestLateCreatesDoNotHideAnOpenCommit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})
	w := b.stage(false, span{100, 200}, span{200, 300})
	b.dieInCommit(w, "", "MOVE PARTITION")
	b.arrive(0, "rows", "dest", 1)
	run := strings.Split(w.Table(), "_")[4]
	for _, table := range b.ownTables(0, "(rows|journal)") {
		for _, other := range []string{"0000000000", "zzzzzzzzzz"} {
			storetest.Exec(b, b.stores[0], "CREATE TABLE "+strings.Replace(table, run, other, 1)+" AS "+table)
		}
	}
	b.open()
	b.requireDone(2, span{0, 300})
}

func TestTheOwnerOfALapsedLockCannotCommit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})

	first := b.stage(false, span{100, 200})
	first.LetLockLapse()
	second := b.stage(false, span{200, 300})
	require.ErrorIs(t, b.commit(first, ""), server.ErrBusy)
	require.NoError(t, b.commit(second, ""))
	b.requireDone(2, span{0, 100}, span{200, 300})

	// This time the lock lapses before there is a journal to take over.
	first, err := staging.Claim(t.Context(), b.db, "dest", false)
	require.NoError(t, err)
	first.LetLockLapse()
	second = b.stage(false, span{100, 200})
	_, err = first.Begin(t.Context(), b.target(false), staging.Job{})
	require.ErrorIs(t, err, server.ErrBusy)
	first.End(t.Context())
	require.NoError(t, b.commit(second, ""))
	b.requireDone(3, span{0, 300})
}

func TestAnAppendKeepsAnotherProgramsInsert(t *testing.T) {
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})
	w := b.stage(false, span{100, 200})
	slow, running := make(chan error, 1), "SELECT 1 FROM system.processes WHERE startsWith(query, 'INSERT INTO dest')"
	go func() {
		slow <- b.stores[0].Conn().Exec(t.Context(), "INSERT INTO dest (n, addr) "+span{200, 202}.sql()+" WHERE sleep(1) = 0")
	}()
	for len(slow) == 0 && len(storetest.Rows(b, b.stores[0], running)) == 0 {
		continue
	}
	require.NoError(t, b.commit(w, ""))
	require.NoError(t, <-slow)
	b.requireDone(2, span{0, 202})
}

func TestAMoveThatTheServerRefusesLeavesNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "", storetest.Start(t))
	b.write(span{0, 100})
	w := b.stage(false, span{100, 200})
	b.before("MOVE PARTITION", func() bool {
		storetest.Exec(b, b.stores[0], "ALTER TABLE dest ADD COLUMN other UInt8")
		return true
	})
	err := b.commit(w, "")
	require.ErrorContains(t, err, "different structure")
	require.NotContains(t, err.Error(), "unknown")
	b.requireDone(1, span{0, 100})
}

func TestACommitThatCannotBeFinishedNamesTheWaysOn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})
	b.dieInCommit(b.stage(false, span{100, 200}), "", "MOVE PARTITION")
	b.arrive(0, "rows", "dest", 1)
	storetest.Exec(b, b.stores[0], "ALTER TABLE dest ADD COLUMN other UInt8")
	_, err := staging.Claim(t.Context(), b.db, "dest", false)
	require.ErrorContains(t, err, "undo what has changed the table since, or rebuild it")
	storetest.Exec(b, b.stores[0], "ALTER TABLE dest DROP COLUMN other")
	b.open()
	b.requireDone(2, span{0, 200})

	b.dieInCommit(b.stage(false, span{200, 300}), "", "MOVE PARTITION")
	storetest.Exec(b, b.stores[0], "DROP TABLE "+b.ownTables(0, "rows")[0])
	_, err = staging.Claim(t.Context(), b.db, "dest", false)
	require.ErrorContains(t, err, "one of its staging tables is gone")
	require.NotErrorIs(t, err, server.ErrBusy)
	require.NoError(t, b.commit(b.stage(true, span{0, 300}), ""))
	b.requireDone(1, span{0, 300})
}
