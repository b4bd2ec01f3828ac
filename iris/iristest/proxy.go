package iristest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

const maxQueryBytes = 1 << 20

// passedParameters are the URL parameters that chproxy forwards to ClickHouse, besides query
// and param_*. It drops all others.
var passedParameters = []string{
	"database", "default_format", "enable_http_compression", "compress", "decompress", "max_result_rows",
	"result_overflow_mode", "extremes", "session_id", "session_timeout", "log_comment",
}

// A databaseUser is what /users/me/services issues.
type databaseUser struct {
	password       string
	known, expires time.Time
	readsAll       bool
	tables         []string
}

func (s *Server) serveProxy(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodOptions:
		return
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		http.Error(w, fmt.Sprintf("unsupported method %q", r.Method), http.StatusMethodNotAllowed)
		return
	case r.URL.Path != "/" && r.URL.Path != "/query":
		http.Error(w, fmt.Sprintf("unsupported path: %q", r.URL.Path), http.StatusBadRequest)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQueryBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	sql := strings.TrimSpace(r.URL.Query().Get("query") + "\n" + string(body))
	s.withFault(w, r, sql, func(w http.ResponseWriter, r *http.Request) { s.query(w, r, sql) })
}

func (s *Server) query(w http.ResponseWriter, r *http.Request, sql string) {
	name, password, ok := r.BasicAuth()
	if !ok {
		name, password = r.Header.Get("X-ClickHouse-User"), r.Header.Get("X-ClickHouse-Key")
	}
	var user databaseUser
	s.locked(func() { user = s.users[name] })
	if now := time.Now(); password != user.password || now.Before(user.known) || now.After(user.expires) {
		http.Error(w, fmt.Sprintf("invalid username or password for user %q", name), http.StatusUnauthorized)
		return
	}
	parameters := r.URL.Query()
	maps.DeleteFunc(parameters, func(name string, _ []string) bool {
		return !slices.Contains(passedParameters, name) && !strings.HasPrefix(name, "param_")
	})
	if s.options.NoCompression && parameters.Has("enable_http_compression") {
		refuse(w, 164, "Cannot modify 'enable_http_compression' setting in readonly mode. (READONLY)")
		return
	}
	if !parameters.Has("enable_http_compression") {
		parameters.Set("enable_http_compression", "0") // the default of old servers
	}
	for name, value := range s.options.Settings {
		parameters.Set(name, value)
	}
	parameters.Set("readonly", "1")
	parameters.Set("additional_table_filters", s.catalogFilters(user))

	forbidden, err := s.forbiddenTable(r.Context(), user, parameters, sql)
	if forbidden != "" {
		refuse(w, 497, fmt.Sprintf("%s: Not enough privileges. To execute this query it's necessary to have grant SELECT ON %s. (ACCESS_DENIED)", name, forbidden))
		return
	}
	var response *http.Response
	if err == nil {
		response, err = s.send(r.Context(), parameters, sql, r.Header.Get("Accept-Encoding"))
	}
	if err != nil {
		http.Error(w, "cannot reach ClickHouse", http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	for name, values := range response.Header {
		if strings.HasPrefix(name, "X-Clickhouse-") || name == "Content-Type" || name == "Content-Encoding" {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // chproxy swallows this error too, and ends its answer cleanly
}

func (s *Server) send(ctx context.Context, parameters url.Values, sql, encodings string) (*http.Response, error) {
	address := *s.engine
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", encodings)
	return (&http.Client{Transport: s.upstream}).Do(request)
}

func refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("X-ClickHouse-Exception-Code", fmt.Sprint(code))
	http.Error(w, fmt.Sprintf("Code: %d. DB::Exception: %s", code, message), http.StatusInternalServerError)
}

// catalogFilters hides from system.tables and system.columns what a user may not read.
func (s *Server) catalogFilters(user databaseUser) string {
	filter := func(column string) string {
		condition := "database = " + sqltext.String(s.db.Database())
		if !user.readsAll {
			condition += " AND " + sqltext.In(column, user.tables)
		}
		return sqltext.String(condition)
	}
	return fmt.Sprintf("{'system.tables': %s, 'system.columns': %s}", filter("name"), filter("table"))
}

// tableExpression finds tables and table functions in the output of EXPLAIN AST.
var tableExpression = regexp.MustCompile(`(?m)TableExpression .*\n *(TableIdentifier|Function) (.*?)(?: \(alias .*\)| \(children \d+\))*$`)

// forbiddenTable returns a table that the query reads and the user may not read, or "" if
// there is none. It also returns "" for a query that does not parse, so that the client gets
// the engine's own syntax error.
func (s *Server) forbiddenTable(ctx context.Context, user databaseUser, parameters url.Values, sql string) (string, error) {
	response, err := s.send(ctx, parameters, "EXPLAIN AST "+sql, "identity")
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	var tree bytes.Buffer
	if _, err := tree.ReadFrom(response.Body); err != nil {
		return "", err
	}
	for _, found := range tableExpression.FindAllStringSubmatch(tree.String(), -1) {
		found[2] = strings.ReplaceAll(found[2], `\'`, "'")
		database, name, qualified := strings.Cut(found[2], ".")
		if !qualified {
			database, name = parameters.Get("database"), found[2]
		}
		var allowed bool
		switch {
		case found[1] == "Function":
			allowed = name == "numbers" || name == "merge" && user.readsAll
		case database == "system":
			allowed = name == "tables" || name == "columns" || name == "one"
		default:
			allowed = database == s.db.Database() && (user.readsAll || slices.Contains(user.tables, name))
		}
		if !allowed {
			return database + "." + name, nil
		}
	}
	return "", nil
}
