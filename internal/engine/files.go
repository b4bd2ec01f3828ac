//go:build linux || darwin

package engine

import (
	"crypto/rand"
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
	<merge_tree>
		<old_parts_lifetime>1</old_parts_lifetime>
	</merge_tree>`

// The start-up queries must log in as default, with no password. Their session
// takes that account's only slot, which keeps everybody else out of it.
const usersXML = `<clickhouse>
	<profiles>
		<default/>
		<startup><max_sessions_for_user>1</max_sessions_for_user></startup>
	</profiles>
	<quotas><default/></quotas>
	<users>
		<default><password/><profile>startup</profile><networks><ip>127.0.0.1</ip><ip>::1</ip></networks></default>
		<%[1]s>
			<password_sha256_hex>%[2]x</password_sha256_hex><profile>default</profile><networks><ip>127.0.0.1</ip></networks>
		</%[1]s>
		%[3]s
	</users>
</clickhouse>`

// path names a file of the running engine, as opposed to its data.
func (c Config) path(name string) string { return filepath.Join(c.Dir, "run", name) }

func (c Config) dataPath() string { return filepath.Join(c.Dir, "data") }

// writeFiles keeps the password, so that open connection pools outlive a restart.
func (c Config) writeFiles() error {
	password := []byte(c.Password)
	if len(password) == 0 {
		if password, _ = os.ReadFile(c.path("password")); len(password) == 0 {
			password = []byte(rand.Text())
		}
	}
	settings := c.XML
	if !c.Stock {
		settings += settingsXML
	}
	return errors.Join(
		os.WriteFile(c.path("password"), password, 0o600),
		os.WriteFile(c.path("users.xml"), fmt.Appendf(nil, usersXML, User, sha256.Sum256(password), c.UsersXML), 0o600),
		os.WriteFile(c.path("server.xml"), fmt.Appendf(nil, serverXML, html.EscapeString(c.path("users.xml")), settings), 0o600))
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
