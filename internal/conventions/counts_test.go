package conventions

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const moduleRoot = "../.."

// inspectLibrary visits the syntax of every file that is neither a test nor an example.
func inspectLibrary(t *testing.T, visit func(node ast.Node, place string)) {
	t.Helper()
	positions := token.NewFileSet()
	require.NoError(t, filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "examples" || entry.Name() == ".git":
			if entry.IsDir() {
				return fs.SkipDir
			}
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			file, err := parser.ParseFile(positions, path, nil, parser.ParseComments|parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				visit(node, positions.Position(node.Pos()).String())
			}
		}
		return nil
	}))
}

// namesCounts matches the variables and fields in which counts are gathered.
var namesCounts = regexp.MustCompile(`(?i)(counts|leftOut)$`)

// keysIn returns the keys of counts that a node uses.
func keysIn(node ast.Node) (keys []ast.Expr) {
	switch n := node.(type) {
	case *ast.CallExpr:
		if types.ExprString(n.Fun) == "mpat.Count" {
			return n.Args[1:2]
		}
	case *ast.IndexExpr:
		if namesCounts.MatchString(types.ExprString(n.X)) {
			return []ast.Expr{n.Index}
		}
	case *ast.KeyValueExpr:
		if literal, ok := n.Value.(*ast.CompositeLit); ok && namesCounts.MatchString(types.ExprString(n.Key)) {
			for _, element := range literal.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok {
					keys = append(keys, pair.Key)
				}
			}
		}
	}
	return keys
}

func TestNoCountIsKeyedByALiteral(t *testing.T) {
	var keys int
	inspectLibrary(t, func(node ast.Node, place string) {
		for _, key := range keysIn(node) {
			keys++
			assert.NotContains(t, types.ExprString(key), `"`, "%s: give the key an exported constant", place)
		}
	})
	assert.Greater(t, keys, 100)
}

func TestEachCountHasOneExportedConstant(t *testing.T) {
	places := map[string]string{}
	inspectLibrary(t, func(node ast.Node, place string) {
		declaration, ok := node.(*ast.GenDecl)
		if !ok || declaration.Tok != token.CONST || !strings.Contains(declaration.Doc.Text(), "Stats.Counts]") {
			return
		}
		for _, spec := range declaration.Specs {
			constant := spec.(*ast.ValueSpec)
			text := types.ExprString(constant.Values[0])
			assert.True(t, constant.Names[0].IsExported(), "%s: %s", place, constant.Names[0])
			assert.NotContains(t, place, "internal", "users cannot import the constant for %s", text)
			assert.Empty(t, places[text], "%s: %s has a constant already", place, text)
			places[text] = place
		}
	})
	assert.Greater(t, len(places), 90)
}
