package schema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// These limits exist because the parser is recursive, and Go cannot recover from a stack overflow.
const (
	maxDDLBytes = 1 << 20
	maxDDLDepth = 200
)

// Parse reads one CREATE TABLE statement that lists its columns, such as the output of SHOW CREATE TABLE. It accepts
// but ignores indexes, constraints, settings and the engine's arguments. The statement may have up to 1 MiB, and its
// brackets may nest 200 deep.
func Parse(ddl string) (Table, error) {
	create, err := parseOne[*parser.CreateTable](ddl)
	if err != nil {
		return Table{}, fmt.Errorf("parsing DDL: %w", err)
	}
	t := Table{Name: unescape(create.Name.Table.Name)}
	if create.TableSchema != nil {
		for _, element := range create.TableSchema.Columns {
			if column, ok := element.(*parser.ColumnDef); ok {
				t.Columns = append(t.Columns, columnOf(column))
			}
		}
	}
	if len(t.Columns) == 0 {
		return Table{}, fmt.Errorf("parsing DDL: table %s lists no columns", Quote(t.Name))
	}
	if create.Engine != nil {
		t.Engine = create.Engine.Name
		t.TTL = ttlOf(create.Engine.TTL)
		if partition := create.Engine.PartitionBy; partition != nil {
			t.PartitionBy = format(partition.Expr)
		}
		if order := create.Engine.OrderBy; order != nil {
			for _, item := range order.Items {
				t.OrderBy = append(t.OrderBy, keyElements(format(item))...)
			}
		}
	}
	return t, nil
}

func parseOne[T parser.Expr](sql string) (statement T, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the SQL parser failed: %v", failure)
		}
	}()
	if len(sql) > maxDDLBytes {
		return statement, fmt.Errorf("%d bytes are past the limit of %d", len(sql), maxDDLBytes)
	}
	depth := 0
	for _, c := range []byte(sql) {
		switch c {
		case '(', '[', '{':
			if depth++; depth > maxDDLDepth {
				return statement, fmt.Errorf("brackets nest past the limit of %d", maxDDLDepth)
			}
		case ')', ']', '}':
			depth = max(0, depth-1)
		}
	}
	statements, err := parser.NewParser(respell(sql)).ParseStmts()
	if err != nil {
		return statement, err
	}
	if len(statements) == 1 {
		if statement, ok := statements[0].(T); ok {
			parser.Format(statement) // if formatting panics, let it do so here, where the panic is recovered
			return statement, nil
		}
	}
	return statement, errors.New("want exactly one CREATE TABLE statement")
}

func columnOf(def *parser.ColumnDef) Column {
	c := Column{
		Name:         unescape(def.Name.Ident.Name),
		Type:         format(def.Type),
		Default:      format(def.DefaultExpr),
		Materialized: format(def.MaterializedExpr),
		Alias:        format(def.AliasExpr),
		TTL:          ttlOf(def.TTL),
	}
	if def.Name.DotIdent != nil {
		c.Name += "." + unescape(def.Name.DotIdent.Name)
	}
	if def.Nullable != nil {
		c.Type = "Nullable(" + c.Type + ")"
	}
	if def.Codec != nil {
		c.Codec = strings.TrimSuffix(strings.TrimPrefix(format(def.Codec), "CODEC("), ")")
	}
	return c
}

func ttlOf(clause *parser.TTLClause) string {
	if clause == nil {
		return ""
	}
	return strings.TrimPrefix(format(clause), "TTL ")
}

func format(expr parser.Expr) string {
	if expr == nil {
		return ""
	}
	return parser.Format(expr)
}

// The parser mistakes an escaped backquote for the end of a name. respell writes it as \x60 before parsing, and
// unescape restores it in the parsed names.
var (
	respell  = strings.NewReplacer(`\\`, `\\`, "\\`", `\x60`).Replace
	unescape = strings.NewReplacer(`\\`, `\`, `\x60`, "`").Replace
)

// keyElements splits a sorting key, which is a tuple or a single expression.
func keyElements(key string) []string {
	if inside, ok := sqltext.Arguments(key, "tuple"); ok {
		return inside
	}
	if inside, ok := sqltext.Arguments(key, ""); ok {
		return inside
	}
	return []string{key}
}

// canonical normalises an expression, so that spaces, backquotes and outer parentheses make no difference.
func canonical(expression string) string {
	if query, err := parseOne[*parser.SelectQuery]("SELECT " + expression); err == nil {
		expression = strings.TrimPrefix(parser.Format(query), "SELECT ")
	}
	if inside, ok := sqltext.Arguments(expression, ""); ok && len(inside) == 1 {
		expression = inside[0]
	}
	return strings.ReplaceAll(expression, "`", "")
}
