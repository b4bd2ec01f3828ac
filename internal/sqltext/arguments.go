package sqltext

import "strings"

// Arguments splits "name(a, b(c, d))" into a and b(c, d).
func Arguments(text, name string) (args []string, ok bool) {
	inside, opened := strings.CutPrefix(text, name+"(")
	inside, closed := strings.CutSuffix(inside, ")")
	if !opened || !closed {
		return nil, false
	}
	depth, start, quoted := 0, 0, false
	for i := 0; i < len(inside); i++ {
		switch c := inside[i]; {
		case c == '\\':
			i++
		case c == '\'':
			quoted = !quoted
		case quoted:
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			if depth--; depth < 0 {
				return nil, false // as in "(a) + (b)"
			}
		case c == ',' && depth == 0:
			args = append(args, strings.TrimSpace(inside[start:i]))
			start = i + 1
		}
	}
	if last := strings.TrimSpace(inside[start:]); last != "" {
		args = append(args, last)
	}
	return args, true
}
