// Package sqlscript prepares SQL that a user has typed. It splits a script into statements, and
// rewrites two things that the server would misread: IPv4 addresses, which tables store mapped into
// IPv6, and paths that are relative to the user's folder. It also checks and converts the values
// of query parameters.
//
// The package works on tokens and parses little grammar, so a statement that it does not understand
// goes to the server unchanged.
package sqlscript

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxDepth bounds the nesting of parentheses, as ClickHouse's parser does.
const maxDepth = 1000

// A Statement is one statement of a script.
type Statement struct {
	Text     string // without the final semicolon, and without Data
	Data     string // the rows that follow VALUES or FORMAT NAME in an INSERT
	Line     int    // the line of the script on which Text begins
	Vertical bool   // the statement ends in \G, which asks for each column on its own line
	tokens   []token
}

// Split cuts a script at each semicolon and \G outside strings and comments. As in
// clickhouse-client, the rows after INSERT ... FORMAT NAME end at an empty line.
func Split(script string) (statements []Statement, _ error) {
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line, counted = line+strings.Count(script[counted:offset], "\n"), offset
		return line
	}
	for s := (scanner{script: script}); s.offset < len(script); {
		statement, start, err := s.statement()
		if err != nil {
			return nil, fmt.Errorf("statement %d, line %d: %w", len(statements)+1, lineAt(s.offset), err)
		}
		if len(statement.tokens) > 0 {
			statement.Line = lineAt(start)
			statements = append(statements, statement)
		}
	}
	return statements, nil
}

type scanner struct {
	script string
	offset int
}

// next returns the next token that is not blank, or a blank one at the end of the script.
func (s *scanner) next() (token, error) {
	for s.offset < len(s.script) {
		t, err := tokenAt(s.script, s.offset)
		if err != nil {
			return t, err
		}
		if s.offset = t.end; t.kind != blank {
			return t, nil
		}
	}
	return token{}, nil
}

// tokenize returns the tokens of sql that are not blank. It returns nil if a quote or a comment is never
// closed, which the server will report.
func tokenize(sql string) (tokens []token) {
	for s := (scanner{script: sql}); ; {
		switch t, err := s.next(); {
		case err != nil:
			return nil
		case t.kind == blank:
			return tokens
		default:
			tokens = append(tokens, t)
		}
	}
}

func (t token) endsStatement() bool { return t.kind == blank || t.is(";", `\G`) }

// statement reads the next statement, which may be empty, and returns its offset in the script.
func (s *scanner) statement() (statement Statement, start int, err error) {
	var insert insertHead
	depth := 0
	for {
		t, err := s.next()
		if err != nil || t.endsStatement() {
			statement.Vertical = t.is(`\G`)
			return statement, start, err
		}
		if len(statement.tokens) == 0 {
			start = t.start
		}
		if t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
		}
		if depth > maxDepth {
			return statement, start, fmt.Errorf("parentheses are nested more than %d deep", maxDepth)
		}
		statement.Text = s.script[start:t.end]
		t.start, t.end = t.start-start, t.end-start
		statement.tokens = append(statement.tokens, t)
		switch insert.dataAfter(statement.tokens, depth) {
		case valuesData:
			statement.Data, err = s.values()
			return statement, start, err
		case rawData:
			statement.Data = s.raw()
			return statement, start, nil
		case noData:
		}
	}
}

func (s *scanner) values() (string, error) {
	for start, end := s.offset, s.offset; ; end = s.offset {
		if t, err := s.next(); err != nil || t.endsStatement() {
			return s.script[start:end], err
		}
	}
}

var emptyLine = regexp.MustCompile(`\n\r?\n`)

func (s *scanner) raw() string {
	data := s.script[s.offset:]
	if at := emptyLine.FindStringIndex(data); at != nil {
		data = data[:at[0]]
	}
	s.offset += len(data)
	return strings.TrimSuffix(strings.TrimRight(data, "\r\n"), ";")
}

type dataKind uint8

const (
	noData dataKind = iota
	valuesData
	rawData
)

// An insertHead tracks the tokens of an INSERT statement, to find where its inline rows begin.
type insertHead struct {
	selects bool // the rows come from a query
	input   bool // that query reads the rows after the statement, through input()
}

// dataAfter reports which kind of inline rows, if any, follows the last token. It must be called after
// each token is added.
func (h *insertHead) dataAfter(tokens []token, depth int) dataKind {
	n := len(tokens)
	if n < 2 || !tokens[0].is("INSERT") {
		return noData
	}
	// A table may be named values or format.
	isKeyword := func(i int, keyword string) bool {
		return i >= 2 && tokens[i].is(keyword) && !tokens[i-1].is("INTO", "TABLE", "FUNCTION", ".")
	}
	switch last := tokens[n-1]; {
	case last.is("("):
		h.input = h.input || tokens[n-2].is("input")
	case last.is("SELECT"):
		h.selects = true
	case depth != 0 || h.selects && !h.input:
	case isKeyword(n-1, "VALUES"):
		return valuesData
	case isKeyword(n-2, "FORMAT") && last.kind == word:
		return rawData
	}
	return noData
}

// IsQuery reports whether the statement starts with a keyword, such as SELECT, of a statement that
// returns rows.
func (s Statement) IsQuery() bool {
	return s.tokens[0].is("SELECT", "WITH", "FROM", "(", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "EXISTS", "CHECK")
}

// Begins reports whether the statement's first words are the given keywords.
func (s Statement) Begins(keywords ...string) bool {
	for i, keyword := range keywords {
		if !s.at(i).is(keyword) {
			return false
		}
	}
	return true
}

// at returns token i, or a blank token if i is out of range.
func (s Statement) at(i int) token {
	if i < 0 || i >= len(s.tokens) {
		return token{}
	}
	return s.tokens[i]
}

// between is the text of the tokens from first to last.
func (s Statement) between(first, last int) string {
	return s.Text[s.tokens[first].start:s.tokens[last].end]
}

// formatName matches the names of output formats. It keeps an alias, as in "SELECT format f", from
// being taken for a FORMAT clause.
var formatName = regexp.MustCompile(`(?i)^(?:CSV|TSV|TSKV|TabSep|JSON|NDJSON|Pretty|Vertical|Markdown|Parquet|Arrow|Avro|ORC|` +
	`Values|RowBinary|Raw|XML|SQLInsert|MsgPack|Custom|LineAs)`)

// FormatClause returns the statement's FORMAT clause, such as "FORMAT CSV", or "" if it has none.
func (s Statement) FormatClause() string {
	for i, t := range s.tokens {
		name, after := s.at(i+1), s.at(i+2)
		if t.is("FORMAT") && name.kind == word && formatName.MatchString(name.text) && (after.kind == blank || after.is("SETTINGS")) && s.Data == "" {
			return s.between(i, i+1)
		}
	}
	return ""
}

// Settings returns the names and values of a SET statement.
func (s Statement) Settings() (map[string]string, error) {
	settings := map[string]string{}
	for first := 1; first < len(s.tokens) || len(settings) == 0; {
		last := first + 2
		for last+1 < len(s.tokens) && !s.at(last+1).is(",") {
			last++
		}
		value, quoted := s.at(last).unquoted()
		if !quoted && s.at(last).kind == word && !s.at(last).is("DEFAULT") {
			value = s.between(first+2, last) // a number, perhaps with a sign and a point
		} else if !quoted || last != first+2 {
			return nil, errSetSyntax
		}
		if s.at(first).kind != word || !s.at(first+1).is("=") {
			return nil, errSetSyntax
		}
		settings[s.at(first).text], first = value, last+2
	}
	return settings, nil
}

var errSetSyntax = errors.New("write SET name = value, where the value is a number or a string")
