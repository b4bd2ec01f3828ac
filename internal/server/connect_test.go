package server_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// Only one release of ClickHouse is available to the tests, so others are simulated by rewriting the server's answers.
func TestOpenRefusesAServerThatItCannotUse(t *testing.T) {
	engine := storetest.Start(t)
	open := func(database, from, to string) error {
		engine.Intercept(func(_ bool, data []byte) bool {
			copy(data, bytes.ReplaceAll(data, []byte(from), []byte(to))) // from and to must have the same length
			return true
		})
		defer engine.Intercept(nil)
		options, err := clickhouse.ParseDSN(engine.URL())
		require.NoError(t, err)
		options.Auth.Database = database
		db, err := server.Open(t.Context(), server.Config{Options: *options, Patience: time.Minute})
		if err != nil {
			return err
		}
		return db.Close()
	}
	require.ErrorContains(t, open("refused", "version()", "'23.12.6'"), "it is ClickHouse 23.12.6, and mpat needs 24.3 or later")
	require.ErrorContains(t, open("refused", "version()", "'24.2.10'"), "it is ClickHouse 24.2.10, and mpat needs 24.3 or later")
	require.ErrorContains(t, open("refused", "version()", "'unknown'"), "it is ClickHouse unknown")
	require.ErrorContains(t, open("refused", "mutations_sync", "mutations_xxxx"), "lacks the setting mutations_sync")
	require.ErrorContains(t, open("refused", "join_use_nulls", "join_use_xxxxx"), "lacks the setting join_use_nulls")

	require.NoError(t, open("oldest", "version()", "'24.3.18'"))
	require.NoError(t, open("later", "version()", "'24.10.1'"))
	require.NoError(t, open("unlimited", "max_parts_to_move", "max_parts_to_xxxx"), "a limit that a server lacks need not be lifted")

	db := storetest.Connect(t, engine.URL(), store.Options{})
	require.Equal(t, []string{"oldest"}, storetest.Rows(t, db, "SELECT name FROM system.databases WHERE name IN ('refused', 'oldest')"))
}
