package sqlscript

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// ownStream matches the paths of a process's own standard streams and file descriptors. The engine is
// a separate process, so it would open its own and not the user's. Its standard input never ends, so a
// query that read it would hang.
var ownStream = regexp.MustCompile(`^(-|/dev/std(in|out|err)|/dev/fd/.*|/proc/self/.*)$`)

// ResolveFiles returns the statement with each relative path in file() and ENGINE = File() resolved
// against dir, which must be absolute. One engine serves programs that run in different folders, so
// its own working folder is not the user's. If dir is empty, paths are left unchanged.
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

// namesTable reports whether token i is in the place of a table's name. In "INSERT INTO file (a, b)",
// for example, file is a table and not the function.
func (r *rewriter) namesTable(i int) bool {
	return r.at(i-1).is("INTO", "EXISTS", "VIEW", "DICTIONARY", "TO") || r.at(i-1).is("TABLE") && !r.IsQuery() ||
		r.at(i-1).is("(") && r.at(i-2).is("SOURCE") // a dictionary's SOURCE(FILE(...)) is not the function either
}
