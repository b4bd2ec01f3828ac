package iristest_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store/storetest"
)

func start(t *testing.T, options iristest.Options) *iristest.Server {
	t.Parallel()
	server, err := iristest.Start(t.Context(), storetest.Start(t).URL(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// addTable adds a measurement of one agent.
func addTable(t *testing.T, server *iristest.Server, data iristest.Data) (id, table string) {
	measurement, err := server.Add(t.Context(), iristest.Measurement{Agents: []iristest.Agent{{Data: data}}})
	require.NoError(t, err)
	agents, err := must(iris.NewClient(server.Account(iristest.Ordinary))).Agents(t.Context(), measurement)
	require.NoError(t, err)
	return measurement.String(), agents[0].Table
}

func send(t *testing.T, method, address, body string, header ...string) (int, string) {
	request := must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// logIn returns a function that sends a GET request for a path of the API, bypassing
// iris.Client.
func logIn(t *testing.T, server *iristest.Server, role iristest.Role) func(path string) (int, string) {
	account := server.Account(role)
	_, body := send(t, "POST", account.Endpoint+"/auth/jwt/login", url.Values{"username": {account.Username}, "password": {account.Password}}.Encode(),
		"Content-Type", "application/x-www-form-urlencoded")
	var answer map[string]string
	require.NoError(t, json.Unmarshal([]byte(body), &answer))
	return func(path string) (int, string) {
		return send(t, "GET", account.Endpoint+path, "", "Authorization", "Bearer "+answer["access_token"])
	}
}

// databaseUser returns a function that sends SQL to a path of the proxy.
func databaseUser(t *testing.T, server *iristest.Server, role iristest.Role, query string) func(path, sql string) (int, string) {
	_, body := logIn(t, server, role)("/users/me/services" + query)
	var answer struct{ ClickHouse map[string]string }
	require.NoError(t, json.Unmarshal([]byte(body), &answer))
	user := answer.ClickHouse
	return func(path, sql string) (int, string) {
		return send(t, "POST", user["base_url"]+path+"&database="+user["database"], sql, "X-ClickHouse-User", user["username"], "X-ClickHouse-Key", user["password"])
	}
}

func TestAPI(t *testing.T) {
	server := start(t, iristest.Options{})
	for i := range 3 {
		must(server.Add(t.Context(), iristest.Measurement{
			Created: time.Date(2026, 6, 1, i, 0, 0, i*1000, time.UTC), Tags: []string{"zeph-gcp-daily.json"},
			Agents: []iristest.Agent{{}, {State: iris.Ongoing}},
		}))
	}
	get := logIn(t, server, iristest.Ordinary)
	for path, want := range map[string]struct {
		status int
		body   string
	}{
		"/measurements":                   {200, `"count":3`},
		"/measurements/?limit=1":          {200, `"creation_time":"2026-06-01T02:00:00.000002","end_time":null`},
		"/measurements/?offset=2":         {200, `"creation_time":"2026-06-01T00:00:00"`},
		"/measurements/?limit=1&offset=1": {200, `offset=2","previous":null`},
		"/measurements/?limit=0":          {200, `offset=0","previous":null,"results":[]`},
		"/measurements/?state=finished":   {200, `"state":"ongoing"`},
		"/measurements/?tag=zeph":         {200, `"count":0`},
		"/measurements/public":            {200, `"count":0`},
		"/measurements/?only_mine=false":  {403, `"detail"`},
		"/measurements/?limit=201":        {422, `"detail":[`},
		"/measurements/?state=done":       {422, `"detail":[`},
		"/measurements/no-uuid":           {422, `"detail":[`},
		"/users/me/services?measurement_uuid=00000000-0000-0000-0000-000000000001": {404, "Measurement not found"},
	} {
		status, body := get(path)
		assert.Equal(t, want.status, status, path)
		assert.Contains(t, body, want.body, path)
	}
}

func TestProxy(t *testing.T) {
	server := start(t, iristest.Options{})
	id, granted := addTable(t, server, iristest.Generated{Prefixes: 1})
	_, other := addTable(t, server, iristest.Generated{Prefixes: 1})
	user := databaseUser(t, server, iristest.Ordinary, "?measurement_uuid="+id)
	for sql, want := range map[string]string{
		"SELECT count() > 0 FROM " + granted + " AS t":                     "1\n",
		"SELECT name FROM system.tables":                                   granted + "\n",
		"SELECT 1 FROM " + strings.Replace(granted, "results", "links", 1): "Code: 60.",
		"SELECT (SELECT count() FROM " + other + ")":                       "Code: 497.",
		"SELECT 1 FROM " + granted + " AS a, " + other + " AS b":           "Code: 497.",
		"SELECT 1 FROM merge('^results')":                                  "Code: 497.",
		"SELECT 1 FROM system.users":                                       "Code: 497.",
		"SELECT 1 SETTINGS max_threads = 7":                                "Code: 164.",
		"DROP TABLE " + granted:                                            "Code: 164.",
		"SELECT ((":                                                        "Code: 62.",
	} {
		_, body := user("/?", sql)
		assert.True(t, strings.HasPrefix(body, want), "%s: %.200s", sql, body)
	}
	_, body := user("/query?max_block_size=7&param_x=5", "SELECT getSetting('max_block_size') = 7, {x:UInt8}")
	assert.Equal(t, "0\t5\n", body, "other parameters are dropped")
	status, _ := user("/ping?", "")
	assert.Equal(t, http.StatusBadRequest, status)

	_, body = databaseUser(t, server, iristest.Ordinary, "")("/?", "SELECT 1 FROM "+granted)
	assert.Contains(t, body, "Code: 497.")
	_, body = databaseUser(t, server, iristest.Superuser, "")("/?", "SELECT count() > 0 FROM "+other)
	assert.Equal(t, "1\n", body)
	server.ExpireCredentials()
	status, _ = user("/?", "SELECT 1")
	assert.Equal(t, http.StatusUnauthorized, status)
}

func TestLink(t *testing.T) {
	testenv.Slow(t)
	server := start(t, iristest.Options{Link: iristest.Link{Latency: 50 * time.Millisecond, Bandwidth: 1e6}})
	user := databaseUser(t, server, iristest.Superuser, "")
	began := time.Now()
	_, body := user("/?", "SELECT repeat('x', 300000)")
	assert.Len(t, body, 300_001)
	assert.Greater(t, time.Since(began), 400*time.Millisecond, "three round trips, and the bytes")
}

func TestGenerated(t *testing.T) {
	testenv.Slow(t)
	server := start(t, iristest.Options{})
	query := func(columns string, data iristest.Data) string {
		_, table := addTable(t, server, data)
		return storetest.Rows(t, server.Store(), "SELECT "+columns+" FROM "+table)[0]
	}
	const sum = "sum(cityHash64(toString(tuple(*))))"
	first := query(sum, iristest.Generated{Seed: -1, Prefixes: 50})
	assert.Equal(t, first, query(sum, iristest.Generated{Seed: -1, Prefixes: 50}))
	assert.NotEqual(t, first, query(sum, iristest.Generated{Seed: 2, Prefixes: 50}))

	const shape = "any(probe_src_addr), any(probe_protocol), uniqExact(probe_dst_prefix), uniqExact(probe_dst_addr), min(time_exceeded_reply)," +
		" max(length(reply_mpls_labels)), count() > uniqExact(probe_dst_addr, probe_ttl), round(count() / 500, -1)"
	assert.Equal(t, "::ffff:10.0.7.2 1 500 3000 1 2 1 90", query(shape, iristest.Generated{Prefixes: 500, Agent: 7}))
	assert.Equal(t, "2001:db8:7::2 58 500 3000 1 2 1 90", query(shape, iristest.Generated{Prefixes: 500, Agent: 7, IPv6: true}))

	_, table := addTable(t, server, iristest.Generated{Seed: -1, Prefixes: 50})
	assert.Equal(t, first, query(sum, iristest.Existing(server.Store().Database(), table)))
	_, err := server.Add(t.Context(), iristest.Measurement{Agents: iristest.Agents(1, iristest.Generated{Prefixes: 1 << 24})})
	require.ErrorContains(t, err, "Prefixes")
}
