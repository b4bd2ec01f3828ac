package sqlscript

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	blank      tokenKind = iota // white space or a comment
	word                        // a keyword, a name or a number
	quotedName                  // in backticks or double quotes
	literal                     // a string
	parameter                   // such as {name:String}
	symbol
)

// A token is a piece of SQL, cut as ClickHouse's own lexer cuts it.
type token struct {
	kind       tokenKind
	text       string
	start, end int // byte offsets in the text that the token came from
}

// is reports whether the token is one of the keywords or symbols, in any letter case.
func (t token) is(spellings ...string) bool {
	for _, spelling := range spellings {
		if (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, spelling) {
			return true
		}
	}
	return false
}

var (
	parameterPattern = regexp.MustCompile(`^\{\s*(\w+)\s*:\s*([A-Za-z][^{};]{0,500})\}`)
	heredocPattern   = regexp.MustCompile(`^\$\w*\$`)

	errOpenQuote   = errors.New("a quote is never closed")
	errOpenComment = errors.New("a comment is never closed")
)

// tokenAt returns the token that begins at the offset start, which must be less than len(text).
func tokenAt(text string, start int) (token, error) {
	kind, length, err := measure(text[start:])
	return token{kind, text[start : start+length], start, start + length}, err
}

// measure returns the kind and the length of the token at the start of rest.
func measure(rest string) (tokenKind, int, error) {
	starts := func(prefix string) bool { return strings.HasPrefix(rest, prefix) }
	switch c := rest[0]; {
	case c <= ' ':
		return blank, 1, nil
	case starts("--") || starts("//") || starts("# ") || starts("#!"):
		line, _, _ := strings.Cut(rest, "\n")
		return blank, len(line), nil
	case starts("/*"):
		return measureComment(rest)
	case c == '\'':
		return measureQuoted(literal, rest)
	case c == '"' || c == '`':
		return measureQuoted(quotedName, rest)
	case starts("‘"): // curly quotes, as a word processor writes them
		return measureUpTo(literal, rest, len("‘"), "’")
	case starts("“"):
		return measureUpTo(quotedName, rest, len("“"), "”")
	case c == '$' && heredocPattern.MatchString(rest):
		tag := heredocPattern.FindString(rest)
		return measureUpTo(literal, rest, len(tag), tag)
	case c == '{' && parameterPattern.MatchString(rest):
		return parameter, len(parameterPattern.FindString(rest)), nil
	case isWordByte(c):
		n := 1
		for n < len(rest) && isWordByte(rest[n]) {
			n++
		}
		return word, n, nil
	case starts("::") || starts("==") || starts("!=") || starts("<>") || starts("<=") || starts(">=") || starts(`\G`):
		return symbol, 2, nil
	}
	return symbol, 1, nil
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// measureComment returns the length of a /* comment, which may contain nested comments.
func measureComment(rest string) (tokenKind, int, error) {
	for i, depth := 0, 0; i+1 < len(rest); i++ {
		switch rest[i : i+2] {
		case "/*":
			i, depth = i+1, depth+1
		case "*/":
			if i, depth = i+1, depth-1; depth == 0 {
				return blank, i + 1, nil
			}
		}
	}
	return blank, 0, errOpenComment
}

// measureQuoted returns the length of a quoted token. A quote that is doubled or follows a backslash
// does not end the token.
func measureQuoted(kind tokenKind, rest string) (tokenKind, int, error) {
	quote := rest[0]
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] == '\\' || rest[i] == quote && i+1 < len(rest) && rest[i+1] == quote:
			i++
		case rest[i] == quote:
			return kind, i + 1, nil
		}
	}
	return kind, 0, errOpenQuote
}

func measureUpTo(kind tokenKind, rest string, skip int, closing string) (tokenKind, int, error) {
	n := strings.Index(rest[skip:], closing)
	if n < 0 {
		return kind, 0, errOpenQuote
	}
	return kind, skip + n + len(closing), nil
}

// unquoted returns the content of a string or a quoted name. It returns false for other tokens, and
// for rare forms such as heredocs and hex escapes, which are left to the server.
func (t token) unquoted() (string, bool) {
	if t.kind != literal && t.kind != quotedName || !strings.ContainsAny(t.text[:1], "'\"`") {
		return "", false
	}
	var content strings.Builder
	for rest := t.text[1 : len(t.text)-1]; rest != ""; {
		switch {
		case rest[0] == t.text[0]: // doubled
			content.WriteByte(rest[0])
			rest = rest[2:]
		case rest[0] != '\\':
			content.WriteByte(rest[0])
			rest = rest[1:]
		case strings.ContainsAny(rest[1:2], ".%_"): // ClickHouse keeps this backslash, for patterns
			content.WriteString(rest[:2])
			rest = rest[2:]
		default:
			char, _, tail, err := strconv.UnquoteChar(rest, t.text[0])
			if err != nil || !strings.ContainsAny(rest[1:2], `\'"nrt`) {
				return "", false
			}
			content.WriteRune(char)
			rest = tail
		}
	}
	return content.String(), true
}

// declaration returns the name and the type of a parameter.
func (t token) declaration() (name, kind string) {
	match := parameterPattern.FindStringSubmatch(t.text)
	return match[1], strings.TrimSpace(match[2])
}
