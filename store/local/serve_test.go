//go:build linux || darwin

package local_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

func serve(t *testing.T, dir string, options local.ServeOptions) (*local.Server, *url.URL) {
	t.Helper()
	server, err := local.Serve(t.Context(), dir, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	dsn, err := url.Parse(server.DSN())
	require.NoError(t, err)
	return server, dsn
}

// post returns the status and the answer, such as "200 42".
func post(t *testing.T, address, statement string) string {
	t.Helper()
	response, err := http.Post(address, "text/plain", strings.NewReader(statement))
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(answer)))
}

func TestServedDSNOutlivesTheEngineAndTheRun(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	first, dsn := serve(t, dir, local.ServeOptions{})
	assert.Equal(t, "127.0.0.1", dsn.Hostname())
	other := open(t, dir)
	storetest.Exec(t, other, "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT 42 AS n")
	require.NoError(t, other.Close())
	assert.Equal(t, "200 42", post(t, first.DSN(), "SELECT n FROM t"))

	require.NoError(t, syscall.Kill(enginePID(t, dir), syscall.SIGKILL))
	assert.Equal(t, "200 42", post(t, first.DSN(), "SELECT n FROM t"), "while the engine is still dying")
	assert.Equal(t, []string{"42"}, storetest.Rows(t, storetest.Connect(t, first.DSN(), store.Options{}), "SELECT n FROM t"))

	_, err := local.Serve(t.Context(), dir, local.ServeOptions{})
	require.ErrorContains(t, err, "port "+dsn.Port()+" is in use")
	_, elsewhere := serve(t, local.Temporary, local.ServeOptions{})
	assert.NotEqual(t, dsn.Port(), elsewhere.Port(), "another directory takes the next port")

	pid := enginePID(t, dir)
	require.NoError(t, first.Close())
	requireEnds(t, pid)
	second, _ := serve(t, dir, local.ServeOptions{ReadOnly: true})
	assert.Equal(t, first.DSN(), second.DSN())
	assert.Equal(t, "200 42", post(t, second.DSN(), "SELECT n FROM t"))
	for _, change := range []string{"INSERT INTO t VALUES (1)", "DROP TABLE t", "ALTER TABLE t DELETE WHERE 1", "CREATE TABLE u (n UInt8) ENGINE = Log"} {
		assert.Contains(t, post(t, second.DSN(), change), "ACCESS_DENIED", change)
	}
}

func TestClientsHaveGrantsOnlyForTables(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	server, dsn := serve(t, dir, local.ServeOptions{Database: "study"})
	assert.Equal(t, "200", post(t, server.DSN(), "CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY ()"))
	assert.Equal(t, "200", post(t, server.DSN(), "INSERT INTO t FORMAT TSV\n"+strings.Repeat("123456789\n", 500_000)), "more than is kept in memory")
	assert.Contains(t, post(t, server.DSN(), "INSERT INTO typo FORMAT TSV\n"+strings.Repeat("123456789\n", 2_000_000)), "UNKNOWN_TABLE")
	dsn.Path = ""
	assert.Equal(t, "200 study\t500000", post(t, dsn.String(), "SELECT currentDatabase(), countIf(s = '123456789') FROM t"))

	private := filepath.Join(t.TempDir(), "private.txt")
	require.NoError(t, os.WriteFile(private, []byte("not for clients"), 0o600))
	for _, statement := range []string{
		"SELECT * FROM file(PATH, LineAsString)",
		"INSERT INTO FUNCTION file(PATH, LineAsString) SELECT 'x'",
		"CREATE TABLE f (s String) ENGINE = File(LineAsString, PATH)",
		"CREATE DICTIONARY d (s String) PRIMARY KEY s SOURCE(FILE(PATH PATH FORMAT 'TSV')) LAYOUT(COMPLEX_KEY_HASHED()) LIFETIME(0)",
		"SELECT 1 SETTINGS format_template_resultset = PATH",
		"SYSTEM STOP LISTEN HTTP",
	} {
		last := strings.LastIndex(statement, "PATH")
		if last >= 0 {
			statement = statement[:last] + sqltext.String(private) + statement[last+len("PATH"):]
		}
		assert.Regexp(t, "ACCESS_DENIED|SETTING_CONSTRAINT_VIOLATION", post(t, server.DSN(), statement), statement)
	}

	engine, err := local.Start(t.Context(), dir)
	require.NoError(t, err)
	defer engine.Close()
	direct, err := url.Parse(engine.DSN())
	require.NoError(t, err)
	direct.User = dsn.User
	assert.Contains(t, post(t, direct.String(), "SELECT 1"), "Authentication failed", "the DSN's password is not the engine's")
}

func TestBadRequestsLeaveTheEngineRunning(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	server, dsn := serve(t, dir, local.ServeOptions{})
	require.Equal(t, "200", post(t, server.DSN(), "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY ()"))
	pid := enginePID(t, dir)

	password, _ := dsn.User.Password()
	basic := func(login string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login)) + "\r\n"
	}
	login := basic(dsn.User.String())
	request := func(line, headers string) string {
		return line + " HTTP/1.1\r\nHost: x\r\nConnection: close\r\n" + headers + "\r\n"
	}
	const query, insert = "GET /?query=SELECT+1", "POST /?query=INSERT+INTO+t+FORMAT+TSV"
	withBody := func(line, headers, body string) string {
		return request(line, login+headers+"Content-Length: "+strconv.Itoa(len(body))+"\r\n") + body
	}
	var zipped bytes.Buffer
	compressor := gzip.NewWriter(&zipped)
	_, err := compressor.Write([]byte(strings.Repeat("1\n22\n333\n", 1000)))
	require.NoError(t, err)
	require.NoError(t, compressor.Close())

	for name, c := range map[string]struct{ request, status string }{
		"login in a header":   {request(query, "X-ClickHouse-User: mpat\r\nX-ClickHouse-Key: "+password+"\r\n"), "200"},
		"login in the URL":    {request(query+";&user=mpat&password="+password, ""), "200"},
		"no login":            {request(query, ""), "401"},
		"wrong password":      {request(query, basic("mpat:guess")), "401"},
		"the account default": {request(query, basic("default:")), "401"},
		"login is no base64":  {request(query, "Authorization: Basic ***\r\n"), "401"},
		"ping":                {request("GET /ping", ""), "200"},
		"HEAD":                {request("HEAD /?query=SELECT+1", login), "200"},
		"OPTIONS":             {request("OPTIONS /", ""), "405"},
		"PUT":                 {withBody("PUT /", "", "x"), "405"},
		"another site":        {withBody("POST /", "Sec-Fetch-Site: cross-site\r\n", "DROP TABLE t"), "403"},
		"no query":            {request("POST /", login), "[45].."},
		"GET with a body":     {withBody(query, "", "+ 1"), "200"},
		"unknown database":    {request("GET /nowhere?query=SELECT+1", login), "404"},
		"no HTTP":             {"\x00\x16hello\r\n\r\n", "400"},
		"no version":          {"GET /\r\n\r\n", "400"},
		"header lacks colon":  {request(query, login+"oops\r\n"), "400"},
		"bad escape":          {request("GET /?query=%zz", login), "400"},
		"long URL":            {request(query+strings.Repeat("(", 400_000), login), "400"},
		"long parameter name": {request(query+"&"+strings.Repeat("a", 200_000)+"=1", login), "[45].."},
		"long parameter":      {request(query+"&param_a="+strings.Repeat("a", 200_000), login), "[45].."},
		"many parameters":     {request(query+strings.Repeat("&param_a=1", 2000), login), "400"},
		"long header":         {request(query, login+"User-Agent: "+strings.Repeat("a", 200_000)+"\r\n"), "400"},
		"long header name":    {request(query, login+strings.Repeat("a", 9000)+": 1\r\n"), "200"},
		"bad session":         {request(query+"&session_id=a&session_timeout=soon", login), "[45].."},
		"bad length":          {request(insert, login+"Content-Length: ten\r\n"), "400"},
		"cut body":            {request(insert, login+"Content-Length: 100\r\n") + "1\n2", "400"},
		"bad chunk":           {request(insert, login+"Transfer-Encoding: chunked\r\n") + "2\r\n1\n\r\nzz\r\n", "400"},
		"cut chunks":          {request(insert, login+"Transfer-Encoding: chunked\r\n") + "2\r\n1\n\r\n", "400"},
		"no gzip":             {withBody(insert, "Content-Encoding: gzip\r\n", "1\n2\n"), "[45].."},
		"half a gzip":         {withBody(insert, "Content-Encoding: gzip\r\n", zipped.String()[:zipped.Len()/2]), "[45].."},
		"no zstd":             {withBody(insert, "Content-Encoding: zstd\r\n", "1\n2\n3\n4\n5\n"), "[45].."},
		"unknown encoding":    {withBody(insert, "Content-Encoding: morse\r\n", "1\n"), "[45].."},
		"no native frames":    {withBody(insert+"&decompress=1", "", strings.Repeat("1\n", 50)), "[45].."},
		"form lacks boundary": {withBody("POST /?query=SELECT+1", "Content-Type: multipart/form-data\r\n", "x"), "..."},
		"bad form":            {withBody("POST /?query=SELECT+1", "Content-Type: multipart/form-data; boundary=b\r\n", "--b\r\nx"), "..."},
	} {
		conn, err := net.Dial("tcp", dsn.Host)
		require.NoError(t, err)
		_, err = io.WriteString(conn, c.request)
		require.NoError(t, err, name)
		if strings.HasPrefix(name, "cut") { // net/http treats this as a client that has disconnected
			require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		}
		answer, _ := io.ReadAll(conn) // a reset may follow a refusal
		require.NoError(t, conn.Close())
		assert.Regexp(t, `^HTTP/1.1 `+c.status, string(answer), name)
		assert.NotContains(t, string(answer), "did not answer", name)
		assert.Equal(t, "200 0", post(t, server.DSN(), "SELECT count() FROM t"), name)
		require.Equal(t, pid, enginePID(t, dir), name)
	}

	endless, err := http.Get(server.DSN() + "?query=SELECT+*+FROM+system.numbers")
	require.NoError(t, err)
	require.NoError(t, endless.Body.Close())
	assert.Equal(t, "200 1", post(t, server.DSN(), "SELECT 1"))
	assert.Equal(t, pid, enginePID(t, dir), "after a client left in mid-answer")
}

func TestTheQueryOfAClientThatLeftIsStopped(t *testing.T) {
	testenv.Slow(t)
	server, _ := serve(t, local.Temporary, local.ServeOptions{ReadOnly: true})
	awaitRunning := func(want string) {
		require.Eventually(t, func() bool {
			return post(t, server.DSN(), "SELECT count() FROM system.processes WHERE query LIKE 'SELECT sum(sleep%'") == "200 "+want
		}, time.Minute, 20*time.Millisecond)
	}
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.DSN(), strings.NewReader("SELECT sum(sleep(0.01)) FROM system.numbers"))
	require.NoError(t, err)
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	awaitRunning("1")
	leave()
	awaitRunning("0")
}
