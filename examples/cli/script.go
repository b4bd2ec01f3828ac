package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"golang.org/x/term"

	"github.com/mpat-go/mpat/store/export"
)

var paramPattern = regexp.MustCompile(`(?s)^(\w+)=(.*)$`)

// ScriptFlags adds --param. After the flags are parsed, call the returned function with the arguments
// to get the script. The script is the first argument, or standard input if there is no argument or it
// is "-". On the embedded engine, paths in the script are relative to the working folder.
func (p *Program) ScriptFlags(database *Database) func(args []string) (export.Script, error) {
	script := export.Script{Params: map[string]string{}}
	p.Func("param", "`name=value` for {name:Type} in the SQL; repeat the flag for several", func(text string) error {
		match := paramPattern.FindStringSubmatch(text)
		if match == nil {
			return errors.New("write name=value, such as prefix=192.0.2.0/24")
		}
		if _, given := script.Params[match[1]]; given {
			return fmt.Errorf("%s has a value already", match[1])
		}
		script.Params[match[1]] = match[2]
		return nil
	})
	return func(args []string) (_ export.Script, err error) {
		if database.embedded() {
			script.Dir = "."
		}
		switch {
		case len(args) > 0 && scriptName.MatchString(args[0]):
			err = Usagef("to run a file, write: %s < %s", p.Name(), args[0])
		case len(args) > 0 && args[0] != "-":
			script.SQL = args[0]
		case len(args) == 0 && term.IsTerminal(int(os.Stdin.Fd())):
			err = Usagef("give QUERY, or a script on standard input")
		default:
			if script.SQL, err = export.ReadScript(os.Stdin); err == nil && script.SQL == "" {
				err = Usagef("standard input is empty; give QUERY, or a script on standard input")
			}
		}
		return script, err
	}
}

var scriptName = regexp.MustCompile(`(?i)^\S+\.sql$`)
