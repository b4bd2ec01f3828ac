package sqlscript

import (
	"cmp"
	"slices"
	"strings"
)

// A rewriter collects edits to a statement. They leave comments and line ends in place,
// so that the server's errors still name the right line.
type rewriter struct {
	Statement
	params   map[string]string
	partners map[int]int // the index of each bracket's other half
	edits    []edit
}

func newRewriter(s Statement, params map[string]string) *rewriter {
	return &rewriter{Statement: s, params: params, partners: pairBrackets(s.tokens)}
}

// An edit puts text in place of the bytes from start to end, which may be none.
type edit struct {
	start, end int
	text       string
}

// A span is the tokens from first to last.
type span struct{ first, last int }

func (r *rewriter) replace(i int, text string) {
	r.edits = append(r.edits, edit{r.tokens[i].start, r.tokens[i].end, text})
}

func (r *rewriter) wrap(s span, before, after string) {
	start, end := r.tokens[s.first].start, r.tokens[s.last].end
	r.edits = append(r.edits, edit{start, start, before}, edit{end, end, after})
}

func (r *rewriter) apply() string {
	slices.SortStableFunc(r.edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	copied := 0
	for _, e := range r.edits {
		out.WriteString(r.Text[min(copied, e.start):e.start] + e.text)
		copied = max(copied, e.end)
	}
	return out.String() + r.Text[copied:]
}

func pairBrackets(tokens []token) map[int]int {
	partners := map[int]int{}
	var open []int
	for i, t := range tokens {
		if t.is("(", "[") {
			open = append(open, i)
		} else if n := len(open) - 1; t.is(")", "]") && n >= 0 {
			partners[i], partners[open[n]], open = open[n], i, open[:n]
		}
	}
	return partners
}

// list returns the comma-separated items in the brackets that open at a token, or nil if none do.
func (r *rewriter) list(open int) (items []span) {
	closing := r.partners[open]
	for first, i := open+1, open+1; i <= closing; i++ {
		if i == closing || r.at(i).is(",") {
			if i == first {
				return nil
			}
			items, first = append(items, span{first, i - 1}), i+1
		} else {
			i = max(i, r.partners[i])
		}
	}
	return items
}

// arguments returns those of the call whose name is at a token, if it is one of the functions.
func (r *rewriter) arguments(i int, functions ...string) []span {
	if !r.at(i).is(functions...) || !r.at(i+1).is("(") || r.at(i-1).is(".") {
		return nil
	}
	return r.list(i + 1)
}

// constant returns the value of a span that is one string, or one parameter of that type.
func (r *rewriter) constant(s span) (string, bool) {
	switch t := r.at(s.first); {
	case s.first != s.last:
	case t.kind == literal:
		return t.unquoted()
	case t.kind == parameter:
		name, kind := t.declaration()
		value, given := r.params[name]
		return value, given && kind == "String"
	}
	return "", false
}

// oneLine spells a span without its comments and line ends, for repeating it.
func (r *rewriter) oneLine(s span) string {
	var out strings.Builder
	for i := s.first; i <= s.last; i++ {
		if i > s.first && r.tokens[i].start > r.tokens[i-1].end {
			out.WriteByte(' ')
		}
		out.WriteString(r.tokens[i].text)
	}
	return out.String()
}

// valueEscaper writes text as the server reads a parameter, which is like a field of TSV.
var valueEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

// Parameters spells the values so that the server takes each exactly as it is.
func (s Statement) Parameters(params map[string]string) map[string]string {
	spelled := map[string]string{}
	for name, value := range params {
		spelled[name] = valueEscaper.Replace(value)
	}
	for _, t := range s.tokens {
		if t.kind != parameter {
			continue
		}
		// The server takes a name as it is, and the others are written in SQL, with its own escapes.
		name, kind := t.declaration()
		base, _, _ := strings.Cut(kind, "(")
		if value, given := params[name]; given && slices.Contains([]string{"Identifier", "Array", "Tuple", "Map"}, base) {
			spelled[name] = value
		}
	}
	return spelled
}
