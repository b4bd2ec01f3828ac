package storetest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestAStockServerBehavesLikeOne(t *testing.T) {
	server := storetest.StartStock(t, 1)[0]
	admin := storetest.Connect(t, server.AdminURL(), store.Options{})
	for _, dsn := range []string{server.URL(), server.DSN()} {
		db := storetest.Connect(t, dsn, store.Options{})
		assert.Equal(t, []string{"researcher mpat 1969-12-31 20:30:00"}, storetest.Rows(t, db, "SELECT currentUser(), currentDatabase(), toDateTime64(0, 0)"))
		storetest.Exec(t, db, "CREATE TABLE small ENGINE = MergeTree ORDER BY () AS SELECT 1", "DROP TABLE small",
			"CREATE TABLE IF NOT EXISTS large ENGINE = MergeTree ORDER BY () AS SELECT rand64() FROM numbers(200000)")
		for statement, refusal := range map[string]string{
			"DROP TABLE large":                           "max_[table/partition]_size_to_drop",
			"ALTER TABLE large DROP PARTITION ID 'all'":  "max_[table/partition]_size_to_drop",
			"CREATE DATABASE other":                      "Not enough privileges",
			"SELECT count() FROM system.dropped_tables":  "Not enough privileges",
			"SELECT count() FROM system.server_settings": "Not enough privileges",
		} {
			require.ErrorContains(t, db.Conn().Exec(t.Context(), statement), refusal, statement)
		}
	}
	assert.Equal(t, []string{"2"}, storetest.Rows(t, admin, "SELECT count() FROM system.dropped_tables"))
	assert.Equal(t, []string{"0"}, storetest.Rows(t, admin, "SELECT value FROM system.merge_tree_settings WHERE name = 'fsync_after_insert'"))
}
