package storetest

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/store"
)

// stockUser is the account in the DSNs of [StartStock].
const stockUser = "researcher"

// stockDropLimit is the size in bytes above which the servers of [StartStock] refuse
// to drop a table or a partition. It stands in for a real server's 50 GB.
const stockDropLimit = 1_000_000

// stockXML has the defaults of ClickHouse's server packages that matter to mpat.
const stockXML = `
	<database_atomic_delay_before_drop_table_sec>480</database_atomic_delay_before_drop_table_sec>
	<max_table_size_to_drop>%[1]d</max_table_size_to_drop>
	<max_partition_size_to_drop>%[1]d</max_partition_size_to_drop>
	<access_control_improvements>
		<select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
		<select_from_information_schema_requires_grant>true</select_from_information_schema_requires_grant>
		<table_engines_require_grant>true</table_engines_require_grant>
	</access_control_improvements>`

// stockUserXML has the grants that docs/servers.md lists, and no others.
const stockUserXML = `<%[1]s><password>%[2]s</password><grants>
	<query>GRANT SELECT, INSERT, ALTER, CREATE TABLE, DROP TABLE ON mpat.*</query>
	<query>GRANT TABLE ENGINE ON *</query>
	<query>GRANT SELECT ON system.clusters</query>
</grants></%[1]s>`

// StartStock is like [StartCluster], but the servers are configured like a typical installation of ClickHouse. They
// keep a dropped table's files for eight minutes, sync no data parts, require a grant for most system tables, and are
// not in UTC. They refuse to drop a table over 1 MB, which stands in for the usual limit of 50 GB.
//
// The servers' DSNs name the database "mpat", which exists, and a user who has only the grants that docs/servers.md
// lists. For an account with all grants, use [Server.AdminURL].
func StartStock(tb testing.TB, shards int) []*Server {
	tb.Helper()
	return StartStockIn(tb, tempDirs(tb, shards)...)
}

// StartStockIn is [StartStock] with a shard for each of the given data directories.
func StartStockIn(tb testing.TB, dirs ...string) []*Server {
	tb.Helper()
	password := rand.Text()
	servers := start(tb, dirs, engine.Config{
		Stock: true, Password: password,
		TimeZone: "America/St_Johns", // has daylight saving time, and an offset that is not a whole hour
		XML:      fmt.Sprintf(stockXML, stockDropLimit), UsersXML: fmt.Sprintf(stockUserXML, stockUser, password),
	}, stockUser)
	for _, s := range servers {
		s.database = store.DefaultDatabase
		admin, err := store.Open(tb.Context(), s.AdminURL(), store.Options{}) // creates the database
		check(tb, err)
		check(tb, admin.Close())
	}
	return servers
}
