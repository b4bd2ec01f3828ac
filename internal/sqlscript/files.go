package sqlscript

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// ownStream matches the paths that would name the engine's streams in place of the program's.
// The engine's standard input never ends, so a query of it would hang.
var ownStream = regexp.MustCompile(`^(-|/dev/std(in|out|err)|/dev/fd/.*|/proc/self/.*)$`)

// ResolveFiles returns the statement with the relative paths of file() and
// ENGINE = File() put below an absolute folder. The engine serves programs in many folders, so
// its own working folder is of no use. With an empty dir, paths stay as they are.
func (s Statement) ResolveFiles(params map[string]string, dir string) (Statement, error) {
	r := newRewriter(s, params)
	if dir != "" {
		if err := r.resolveFiles(dir); err != nil {
			return s, err
		}
	}
	if len(r.edits) == 0 {
		return s, nil
	}
	resolved, _, err := (&scanner{script: r.apply()}).statement()
	return resolved, err
}

func (r *rewriter) resolveFiles(dir string) error {
	dir = strings.TrimSuffix(dir, "/") + "/"
	for i := range r.tokens {
		arguments := r.arguments(i, "file")
		if r.at(i-1).is("ENGINE") || r.at(i-1).is("=") && r.at(i-2).is("ENGINE") {
			arguments = arguments[min(1, len(arguments)):] // the format comes first
		} else if r.namesTable(i) {
			continue
		}
		if len(arguments) == 0 {
			continue
		}
		path, known := r.constant(arguments[0])
		switch {
		case known && ownStream.MatchString(path):
			return fmt.Errorf("the embedded ClickHouse is another process and cannot use %s; name a file", path)
		case known && filepath.IsAbs(path):
		case strings.ContainsAny(dir, "*?{"):
			return fmt.Errorf("ClickHouse would take the name of the folder %s for a pattern; keep the file in a folder without *, ? and {", dir)
		case known:
			r.replace(arguments[0].first, sqltext.String(dir+path))
		default:
			r.wrap(arguments[0], fmt.Sprintf("concat(if(startsWith(%s, '/'), '', %s), ", r.oneLine(arguments[0]), sqltext.String(dir)), ")")
		}
	}
	return nil
}

// namesTable reports whether a token is a table's name, which a list of columns may follow.
func (r *rewriter) namesTable(i int) bool {
	return r.at(i-1).is("INTO", "EXISTS", "VIEW", "DICTIONARY", "TO") || r.at(i-1).is("TABLE") && !r.IsQuery() ||
		r.at(i-1).is("(") && r.at(i-2).is("SOURCE") // or a dictionary's source, which has another syntax
}
