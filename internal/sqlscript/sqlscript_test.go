package sqlscript_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/sqlscript"
)

// scripts maps a script to its statements, each as LINE:TEXT|DATA.
var scripts = map[string][]string{
	" ;; -- nothing":                                            nil,
	"a;\n\n b\\G c":                                             {"1:a|", "3:b|", "3:c|"},
	`a ';' '\';' ''';' ";" ` + "`;`; b":                         {`1:a ';' '\';' ''';' ";" ` + "`;`|", "1:b|"},
	"a $$;'$$ $x$ $$; $x$ ‘;’; b":                               {"1:a $$;'$$ $x$ $$; $x$ ‘;’|", "1:b|"},
	"#!sql;\n# it's;\n// ;\na /* /* ; */ ; */ b -- ;":           {"4:a /* /* ; */ ; */ b|"},
	"INSERT INTO t VALUES (';') -- x\n; b":                      {"1:INSERT INTO t VALUES| (';')", "2:b|"},
	"insert into t format CSV\nit's;a\nb\n\nc":                  {"1:insert into t format CSV|\nit's;a\nb", "5:c|"},
	"INSERT INTO t FORMAT TSV a\t;\n":                           {"1:INSERT INTO t FORMAT TSV| a\t"},
	"INSERT INTO t FORMAT Values (1); b":                        {"1:INSERT INTO t FORMAT Values| (1)", "1:b|"},
	"INSERT INTO format SELECT format x; b":                     {"1:INSERT INTO format SELECT format x|", "1:b|"},
	"INSERT INTO t SELECT * FROM input('a UInt8') FORMAT CSV 1": {"1:INSERT INTO t SELECT * FROM input('a UInt8') FORMAT CSV| 1"},
}

func TestSplit(t *testing.T) {
	for script, want := range scripts {
		statements, err := sqlscript.Split(script)
		require.NoError(t, err, script)
		var got []string
		for _, s := range statements {
			got = append(got, fmt.Sprintf("%d:%s|%s", s.Line, s.Text, s.Data))
		}
		assert.Equal(t, want, got)
	}
	for script, want := range map[string]string{
		"a;\nb\n'c":               "statement 2, line 3: a quote is never closed",
		"a /* /* */":              "statement 1, line 1: a comment is never closed",
		strings.Repeat("(", 1001): "statement 1, line 1: parentheses are nested more than 1000 deep",
	} {
		_, err := sqlscript.Split(script)
		assert.EqualError(t, err, want)
	}
}

func only(t *testing.T, script string) sqlscript.Statement {
	t.Helper()
	statements, err := sqlscript.Split(script)
	require.NoError(t, err)
	require.Len(t, statements, 1)
	return statements[0]
}

func TestSettings(t *testing.T) {
	settings, err := only(t, `set a = -1.5, b = 'x,''y\n', c = true`).Settings()
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "-1.5", "b": "x,'y\n", "c": "true"}, settings)
	for _, bad := range []string{"SET", "SET a", "SET a =", "SET ROLE r", "SET a = [1, 2]", "SET a = DEFAULT"} {
		_, err := only(t, bad).Settings()
		assert.Error(t, err, bad)
	}
}

func TestOtherStatementsStayAsTheyAre(t *testing.T) {
	for _, text := range []string{
		"SHOW TABLES LIKE '4.%'",
		"SELECT 'file(''x'')', a = '4.69.0.1', toString(a), name LIKE 'a%', toString(day) = '2026-06-01' -- file('x')\nFROM db.file",
		"SELECT isIPAddressInRange(a, '2001:db8::/32'), isIPAddressInRange(a, '4.69/16'), isIPAddressInRange(a)",
		"CREATE TABLE IF NOT EXISTS file (a UInt8) ENGINE = File(CSV)",
		"ALTER TABLE t UPDATE version = '1.2' WHERE 1",
	} {
		resolved, err := only(t, text).ResolveFiles(nil, "/home")
		require.NoError(t, err)
		assert.Equal(t, text, resolved.UnmapAddresses(nil))
		assert.Equal(t, " "+text+"; -- end", sqlscript.UnmapAddresses(" "+text+"; -- end", nil))
	}
}

func FuzzScript(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	f.Add("SELECT isIPAddressInRange(file(a), {p:String}), toString(a[1]) AS s, s NOT IN ('1.2.3.4'), '1.' = toString(b), x.y::String LIKE '1.%'; SET a = 1")
	f.Fuzz(func(t *testing.T, script string) {
		statements, _ := sqlscript.Split(script)
		params := map[string]string{"p": "10.0.0.0/8"}
		_ = sqlscript.UnmapAddresses(script, params)
		for _, s := range statements {
			require.Contains(t, script, s.Text+s.Data)
			_, _ = s.Settings()
			_, _ = s.FormatClause(), s.IsQuery()
			_, _ = s.Parameters(params)
			resolved, err := s.ResolveFiles(params, "/it's;")
			if err == nil {
				only(t, resolved.UnmapAddresses(params)) // rewriting neither cuts a statement nor leaves a quote open
			}
		}
	})
}
