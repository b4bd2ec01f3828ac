package command

import (
	"errors"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"

	"github.com/mpat-go/mpat/internal/timetext"
)

// errVersion means that --version was given, as pflag.ErrHelp means that --help was.
var errVersion = errors.New("the version was asked for")

// A looseValue is a word that follows a flag with an optional value, as in "--filter private". It
// could be the flag's value or an argument.
type looseValue struct {
	flag  *pflag.Flag
	index int // the word's position among the arguments
}

// parse sets the flags and returns the arguments.
func (p *Program) parse(words []string) ([]string, error) {
	var version bool
	if p.Lookup("version") == nil {
		p.BoolVar(&version, "version", false, "print the version")
	}
	var loose []looseValue
	err := p.ParseAll(words, func(flag *pflag.Flag, value string) error {
		if value == flag.NoOptDefVal && value != "" && flag.Value.Type() != "bool" && slices.Contains(words, "--"+flag.Name) {
			loose = append(loose, looseValue{flag, p.NArg()})
		}
		if flag.Value.Type() == "duration" { // pflag does not read days
			if duration, err := timetext.ParseDuration(value); err == nil {
				value = duration.String()
			}
		}
		return p.Set(flag.Name, value)
	})
	if err != nil {
		return nil, p.explain(err)
	}
	if version {
		return nil, errVersion
	}
	names, args := strings.Fields(p.arguments), slices.Clone(p.Args())
	required := len(names) - strings.Count(p.arguments, "[")
	tooMany := func() bool { return len(args) > len(names) && !strings.Contains(p.arguments, "...") }
	// The word is the flag's value only if the arguments are complete without it, so
	// "--filter private out" still reads a table named private.
	for _, l := range slices.Backward(loose) {
		// In "fies --filter private", the last argument was probably forgotten. Taking the word
		// for that argument would write a table named private.
		if len(args) == required && l.index == required-1 && follows(words, "--"+l.flag.Name, args[l.index]) && p.Set(l.flag.Name, args[l.index]) == nil {
			return nil, Usagef("missing %s, since %q is a value of --%s; if you meant it as %[1]s, put it before --%[3]s", names[l.index], args[l.index], l.flag.Name)
		}
		if len(args) <= required || l.index >= len(args) {
			continue
		}
		if err := p.Set(l.flag.Name, args[l.index]); err == nil {
			args = slices.Delete(args, l.index, l.index+1)
		} else if tooMany() {
			return nil, p.explain(err)
		}
	}
	switch {
	case len(args) < required:
		return nil, Usagef("missing %s", strings.Join(names[len(args):required], " "))
	case tooMany():
		return nil, Usagef("unexpected argument %q", args[len(names)])
	case !(p.smoothing > 0 && p.smoothing <= 1):
		return nil, Usagef("--ewma-alpha is %v; it must be above 0 and at most 1", p.smoothing)
	}
	return args, nil
}

// follows reports whether second comes directly after first somewhere in words.
func follows(words []string, first, second string) bool {
	for i := 1; i < len(words); i++ {
		if words[i-1] == first && words[i] == second {
			return true
		}
	}
	return false
}

// explain turns a parser's error into a usage error. For an unknown flag, it suggests the closest known flag.
func (p *Program) explain(err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" { // as in -policy
			name, _, _ = strings.Cut(letters, "=")
		}
		if meant := p.closestFlag(name); meant != "" {
			return Usagef("%w; did you mean --%s?", err, meant)
		}
	}
	return Usagef("%w", err)
}

// closestFlag returns the flag of which name is a prefix or a likely misspelling, or "" if there is none.
func (p *Program) closestFlag(name string) (closest string) {
	least := min(3, (len(name)+1)/2) // a flag that is this many edits away is a different word, not a typo
	p.VisitAll(func(flag *pflag.Flag) {
		edits := levenshtein.ComputeDistance(strings.ToLower(name), flag.Name)
		if len(name) > 2 && strings.HasPrefix(flag.Name, name) {
			edits = min(edits, 1)
		}
		if edits < least && !flag.Hidden {
			closest, least = flag.Name, edits
		}
	})
	return closest
}
