package sqlscript

import (
	"cmp"
	"slices"
	"strings"
)

// A rewriter collects edits to a statement. The edits keep comments and line breaks, so that the line
// numbers in the server's errors stay right.
type rewriter struct {
	Statement
	params   map[string]string
	partners map[int]int // maps the token index of each bracket to that of its matching bracket
	edits    []edit
}

func newRewriter(s Statement, params map[string]string) *rewriter {
	return &rewriter{Statement: s, params: params, partners: pairBrackets(s.tokens)}
}

// An edit replaces the bytes from start to end with text. If start equals end, it inserts the text.
type edit struct {
	start, end int
	text       string
}

// A span is a range of token indexes. Both first and last are included.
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

// list returns the comma-separated items inside the bracket that opens at the token index open. It
// returns nil if no bracket opens there, or if an item is empty.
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

// arguments returns the arguments of a call, if token i is the name of one of the functions. Otherwise
// it returns nil.
func (r *rewriter) arguments(i int, functions ...string) []span {
	if !r.at(i).is(functions...) || !r.at(i+1).is("(") || r.at(i-1).is(".") {
		return nil
	}
	return r.list(i + 1)
}

// constant returns the value of a span that is a single string literal, or a single parameter of the
// type String.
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

// oneLine returns a span's text without comments and line breaks, so that an edit can repeat it
// without shifting line numbers.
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
