//go:build linux || darwin

package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"os"
	"path/filepath"
)

const serverXML = `<clickhouse>
	<users_config>%s</users_config>
	<shutdown_wait_unfinished>0</shutdown_wait_unfinished>
	%s
</clickhouse>`

// settingsXML is where the embedded engine differs from a stock server.
const settingsXML = `
	<database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
	<max_table_size_to_drop>0</max_table_size_to_drop>
	<max_partition_size_to_drop>0</max_partition_size_to_drop>
	<merges_mutations_memory_usage_soft_limit>600000000</merges_mutations_memory_usage_soft_limit>
	<max_active_parts_loading_thread_pool_size>8</max_active_parts_loading_thread_pool_size>
	<max_parts_cleaning_thread_pool_size>8</max_parts_cleaning_thread_pool_size>
	<merge_tree>
		<!-- A part is on disk before it is acknowledged, so the parts that it replaces can be deleted at once. -->
		<fsync_after_insert>1</fsync_after_insert>
		<fsync_part_directory>1</fsync_part_directory>
		<min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
		<min_compressed_bytes_to_fsync_after_merge>1</min_compressed_bytes_to_fsync_after_merge>
		<old_parts_lifetime>0</old_parts_lifetime>
		<merge_tree_clear_old_parts_interval_seconds>0</merge_tree_clear_old_parts_interval_seconds>

		<!-- A table loads however many parts are broken; see damage.go. -->
		<max_suspicious_broken_parts>1000000000</max_suspicious_broken_parts>
		<max_suspicious_broken_parts_bytes>1000000000000000000</max_suspicious_broken_parts_bytes>

		<!-- The engine waits for these merges before it stops; see housekeeping.go. Large parts then
		stay unmerged, so their number must not hold inserts back. -->
		<min_parts_to_merge_at_once>100</min_parts_to_merge_at_once>
		<max_parts_to_merge_at_once>120</max_parts_to_merge_at_once>
		<merge_selector_enable_heuristic_to_remove_small_parts_at_right>0</merge_selector_enable_heuristic_to_remove_small_parts_at_right>
		<max_bytes_to_merge_at_max_space_in_pool>1000000000</max_bytes_to_merge_at_max_space_in_pool>
		<parts_to_delay_insert>50000</parts_to_delay_insert>
		<parts_to_throw_insert>100000</parts_to_throw_insert>
	</merge_tree>`

// usersXML defines the accounts.
//
// The start-up queries must log in as "default", with no password. That account is limited to one
// session, which those queries hold for the engine's whole life, so nobody else can log in with it.
//
// Writer may not create a dictionary, because the engine loads dictionaries as "default". The
// profile "client" makes read-only those settings that read or write a file without needing a grant.
const usersXML = `<clickhouse>
	<profiles>
		<default>
			<!-- These caches would go stale when a file is replaced by one with an older modification time. -->
			<use_cache_for_count_from_files>0</use_cache_for_count_from_files>
			<schema_inference_use_cache_for_file>0</schema_inference_use_cache_for_file>
		</default>
		<startup><max_sessions_for_user>1</max_sessions_for_user></startup>
		<client>
			<constraints>
				<format_schema><readonly/></format_schema>
				<output_format_schema><readonly/></output_format_schema>
				<format_template_resultset><readonly/></format_template_resultset>
				<format_template_row><readonly/></format_template_row>
				<input_format_record_errors_file_path><readonly/></input_format_record_errors_file_path>
			</constraints>
		</client>
	</profiles>
	<quotas><default/></quotas>
	<users>
		<default><password/><profile>startup</profile><networks><ip>127.0.0.1</ip><ip>::1</ip></networks></default>
		<` + User + `>%[1]s<profile>default</profile></` + User + `>
		<` + Writer + `>%[1]s<profile>client</profile><grants>
			<query>GRANT ` + readGrants + `, INSERT, ALTER TABLE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, TRUNCATE, OPTIMIZE ON *.*</query>
			<query>GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree, TABLE ENGINE ON SummingMergeTree,
				TABLE ENGINE ON AggregatingMergeTree, TABLE ENGINE ON Memory, TABLE ENGINE ON Log, TABLE ENGINE ON Set, TABLE ENGINE ON Join</query>
		</grants></` + Writer + `>
		<` + Reader + `>%[1]s<profile>client</profile><grants><query>GRANT ` + readGrants + ` ON *.*</query></grants></` + Reader + `>
		%[2]s
	</users>
</clickhouse>`

const (
	loginXML   = `<password_sha256_hex>%x</password_sha256_hex><networks><ip>127.0.0.1</ip></networks>`
	readGrants = "SELECT, SHOW, dictGet, CREATE TEMPORARY TABLE"
)

func (c Config) data() dataDir { return dataDir(filepath.Join(c.Dir, "data")) }

// writeFiles writes the engine's configuration. It reuses the stored password, so that open
// connection pools still work after a restart.
func (c Config) writeFiles() error {
	password := []byte(cmp.Or(c.Password, storedPassword(c.path("password"))))
	settings := c.XML
	if !c.Stock {
		settings += settingsXML
	}
	return errors.Join(
		os.WriteFile(c.path("password"), password, 0o600),
		os.WriteFile(c.path("users.xml"), fmt.Appendf(nil, usersXML, fmt.Sprintf(loginXML, sha256.Sum256(password)), c.UsersXML), 0o600),
		os.WriteFile(c.path("server.xml"), fmt.Appendf(nil, serverXML, html.EscapeString(c.path("users.xml")), settings), 0o600))
}

// publish writes where the engine is, and returns the address with its password.
func (c Config) publish(a Address) (Address, error) {
	err := os.WriteFile(c.path("address"), fmt.Appendln(nil, a.TCPPort, a.HTTPPort, a.PID, "ready"), 0o600)
	a, _ = c.readAddress()
	return a, err
}

// readAddress reports false until the engine has written its whole line.
func (c Config) readAddress() (a Address, ok bool) {
	line, _ := os.ReadFile(c.path("address"))
	var end string
	if _, err := fmt.Sscan(string(line), &a.TCPPort, &a.HTTPPort, &a.PID, &end); err != nil {
		return a, false
	}
	password, err := os.ReadFile(c.path("password"))
	a.Password = string(password)
	return a, err == nil
}
