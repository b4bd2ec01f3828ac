package sqlscript

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/cidr"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// Tables store 192.0.2.1 as the IPv6 address ::ffff:192.0.2.1, but results show it as 192.0.2.1. To
// ClickHouse, the stored address is in no IPv4 prefix, and its text begins with "::ffff:". So a
// condition that a user writes from the displayed results would silently match nothing.
//
// The rewrites in this file make such conditions match. Each changes the result only for mapped
// addresses, so it is safe without knowing a column's type.

// An expression wrapped in unmapBefore and unmapAfter gives its value as text, with a mapped address
// written as plain IPv4.
const unmapBefore, unmapAfter = "replaceRegexpOne(toString(", `), '^::ffff:([0-9]+[.])', '\\1')`

// ipv4Start matches text, a LIKE pattern or a regular expression that begins as an IPv4 address does.
var ipv4Start = regexp.MustCompile(`^\^?\(?\d{1,3}(\.|\\\.|\[\.\]|%)`)

// UnmapAddresses returns the statement's text, rewritten so that conditions on IPv4 addresses also
// match their mapped forms.
func (s Statement) UnmapAddresses(params map[string]string) string {
	r := newRewriter(s, params)
	if !s.Begins("SHOW") { // in SHOW ... LIKE, there is no left operand to rewrite
		r.unmapAddresses()
	}
	return r.apply()
}

// UnmapAddresses is [Statement.UnmapAddresses] for a query or an expression that is not part of a script.
// Call it wherever mpat runs a user's SQL, so that a condition means the same everywhere. Rewriting the
// same SQL twice does not change its meaning.
func UnmapAddresses(sql string, params map[string]string) string {
	return Statement{Text: sql, tokens: tokenize(sql)}.UnmapAddresses(params)
}

func (r *rewriter) unmapAddresses() {
	aliases := r.textAliases()
	for i, t := range r.tokens {
		if arguments := r.arguments(i, "isIPAddressInRange"); len(arguments) == 2 {
			r.rewriteInRange(i, arguments[0], arguments[1])
		}
		arguments := r.arguments(i, "startsWith", "match", "like", "notLike", "ilike", "notILike")
		if len(arguments) == 2 && r.isIPv4Pattern(arguments[1]) {
			r.wrap(arguments[0], unmapBefore, unmapAfter)
		}
		if !t.is("LIKE", "ILIKE", "REGEXP", "IN", "=", "==", "!=", "<>") {
			continue
		}
		left, found := r.operandEndingAt(i - 1)
		if r.at(i - 1).is("NOT") {
			left, found = r.operandEndingAt(i - 2)
		}
		right := []span{{i + 1, i + 1}}
		if t.is("IN") && r.at(i+1).is("(", "[") {
			right = r.list(i + 1)
		}
		switch {
		case !found || r.at(left.first-1).is("|"): // after ||, left is only the end of the operand
		case t.is("LIKE", "ILIKE", "REGEXP"):
			if r.isIPv4Pattern(right[0]) {
				r.wrap(left, unmapBefore, unmapAfter)
			}
		case r.isText(left) || left.first == left.last && aliases[r.at(left.first).text]:
			r.unmapCompared(left, right)
		case t.kind == symbol && r.isIPv4(left): // the address is on the left
			if call := (span{i + 1, r.partners[i+2]}); r.isText(call) {
				r.wrap(call, unmapBefore, unmapAfter)
			}
		}
	}
}

// unmapCompared rewrites a comparison of text with values, so that each IPv4 address among the values
// also matches its mapped form.
func (r *rewriter) unmapCompared(text span, values []span) {
	addresses := slices.DeleteFunc(slices.Clone(values), func(s span) bool { return !r.isIPv4(s) })
	if len(addresses) > 0 && len(addresses) == len(values) {
		r.wrap(text, unmapBefore, unmapAfter)
		return
	}
	// Unmapping the text could stop the list's other values from matching, so extend the list instead.
	for _, s := range addresses {
		value, _ := r.constant(s)
		r.wrap(s, sqltext.String("::ffff:"+value)+", ", "")
	}
}

// rewriteInRange rewrites the call of isIPAddressInRange whose name is at the token index name, so
// that an IPv4 prefix contains mapped addresses.
func (r *rewriter) rewriteInRange(name int, addr, prefix span) {
	text, known := r.constant(prefix)
	if !known {
		// The prefix is not a constant, so its family can differ from row to row. Unmap the address
		// only where the prefix is IPv4.
		r.wrap(addr, fmt.Sprintf("if(position(%s, ':') > 0, toString(%s), %s", r.oneLine(prefix), r.oneLine(addr), unmapBefore), unmapAfter+")")
		return
	}
	parsed, err := netip.ParsePrefix(text)
	if err != nil || !parsed.Addr().Is4() {
		return
	}
	// Comparing with a range is much faster than converting to text, and can use the table's sorting
	// key. isIPAddressInRange returns false for NULL, so the range is wrapped in ifNull.
	r.replace(name, "ifNull(toIPv6")
	r.replace(addr.last+1, ") BETWEEN ")
	r.replace(prefix.first, fmt.Sprintf("%s AND %s, 0", sqltext.Addr(parsed.Masked().Addr()), sqltext.Addr(cidr.Last(parsed))))
}

// isIPv4 reports whether a span is a constant with the text of an IPv4 address.
func (r *rewriter) isIPv4(s span) bool {
	value, known := r.constant(s)
	addr, _ := netip.ParseAddr(value)
	return known && addr.Is4()
}

// isIPv4Pattern reports whether a span is a constant pattern for plain IPv4 addresses. A pattern that
// also spells out the mapped form is left alone, because unmapping would remove what it looks for.
func (r *rewriter) isIPv4Pattern(s span) bool {
	value, known := r.constant(s)
	return known && ipv4Start.MatchString(value) && !strings.Contains(strings.ToLower(value), "ffff:")
}

// operandEndingAt finds the name, call or cast whose last token has the index last.
func (r *rewriter) operandEndingAt(last int) (operand span, found bool) {
	for i := last; ; i -= 2 {
		for r.at(i).is("]") && r.partners[i] > 0 { // an array's element
			i = r.partners[i] - 1
		}
		switch t := r.at(i); {
		case t.is(")") && r.partners[i] > 0:
			if i = r.partners[i]; r.at(i-1).kind == word && !r.at(i-1).is(keywords...) {
				i--
			}
		case t.kind == blank || t.kind == symbol || t.is(keywords...):
			return span{}, false
		}
		if !r.at(i-1).is(".", "::") {
			return span{i, last}, true
		}
	}
}

// keywords are the words that can stand next to an operand without belonging to it.
var keywords = []string{
	"SELECT", "DISTINCT", "WITH", "WHERE", "PREWHERE", "HAVING", "QUALIFY", "ON", "BY", "AND", "OR", "NOT", "BETWEEN",
	"CASE", "WHEN", "THEN", "ELSE", "END", "OVER", "DEFAULT", "MATERIALIZED", "ALIAS", "CHECK", "IN", "GLOBAL",
}

// isText reports whether an operand turns a value into text.
func (r *rewriter) isText(s span) bool {
	isCall := r.at(s.first+1).is("(") && r.partners[s.first+1] == s.last
	return isCall && r.at(s.first).is("toString", "IPv6NumToString") ||
		isCall && r.at(s.first).is("CAST") && (r.at(s.last-1).is("String") || r.at(s.last-1).text == "'String'") ||
		r.at(s.last).is("String") && r.at(s.last-1).is("::")
}

// textAliases returns the aliases of values that are converted to text, as in "toString(addr) AS name".
func (r *rewriter) textAliases() map[string]bool {
	aliases := map[string]bool{}
	for i, t := range r.tokens {
		if !t.is("AS") {
			continue
		}
		if operand, found := r.operandEndingAt(i - 1); found && r.isText(operand) {
			aliases[r.at(i+1).text] = true
		}
	}
	return aliases
}
