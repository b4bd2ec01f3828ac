package toynet_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
)

var update = flag.Bool("update", false, "write what the commands print into docs/tutorial.md")

// A step is a command in one of the page's console blocks, and the output shown below it.
type step struct {
	command, output string
	outputAt        int  // the offset of the output in the page
	keepsRunning    bool // the command is a server, which the reader runs in a second terminal
}

var consoleBlock = regexp.MustCompile("(?s)(<!-- second terminal -->\n)?```console\n(.*?)```")

// stepsOf finds the commands, which start with "$ " and go on while a double quote is open.
func stepsOf(page string) (steps []*step) {
	for _, block := range consoleBlock.FindAllStringSubmatchIndex(page, -1) {
		var current *step
		offset := block[4]
		for line := range strings.Lines(page[block[4]:block[5]]) {
			offset += len(line)
			switch command, starts := strings.CutPrefix(line, "$ "); {
			case starts:
				current = &step{command: command, outputAt: offset, keepsRunning: block[2] >= 0}
				steps = append(steps, current)
			case strings.Count(current.command, `"`)%2 == 1:
				current.command, current.outputAt = current.command+line, offset
			default:
				current.output += line
			}
		}
	}
	return steps
}

// scriptOf runs the steps in one shell, and writes the output of step N to the file $OUT/N.
// Its "go install" links to the programs of this checkout, in place of downloading a release.
func scriptOf(steps []*step) string {
	var script strings.Builder
	script.WriteString(`set -eo pipefail
go() { [[ $* == "install github.com/mpat-go/mpat/examples/...@latest" ]] && ln -s "$PROGRAMS" "$GOBIN"; }
`)
	for i, s := range steps {
		if !s.keepsRunning {
			fmt.Fprintf(&script, "{\n%s} >\"$OUT/%d\"\n", s.command, i)
			continue
		}
		// The reader waits for the server's message, and in the end stops the server.
		fmt.Fprintf(&script, `%s >"$OUT/%d" &
server=$!
trap 'kill $server && wait $server || exit 1' EXIT
until [[ -s $OUT/%[2]d ]]; do kill -0 $server; sleep 0.05; done
`, strings.TrimSpace(s.command), i)
	}
	return script.String()
}

// programsOf names the examples that the steps run.
func programsOf(steps []*step) (names []string) {
	for _, s := range steps {
		name := filepath.Base(strings.Fields(s.command)[0])
		if _, err := os.Stat(filepath.Join(testenv.Root(), "examples", name, "main.go")); err == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func TestTheTutorialPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testenv.Root(), "docs", "tutorial.md")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	page := string(content)
	steps := stepsOf(page)
	require.Len(t, steps, strings.Count(page, "\n$ "), "every command must be in a console block")
	require.Contains(t, programsOf(steps), "as-links")

	out, temporary := t.TempDir(), t.TempDir()
	shell := exec.Command(testenv.Tool(t, "bash"), "-c", scriptOf(steps))
	shell.Dir = t.TempDir()
	shell.Env = append(os.Environ(), "PROGRAMS="+testenv.Programs(t, programsOf(steps)...), "OUT="+out, "TMPDIR="+temporary,
		"MPAT_CLICKHOUSE=", "MPAT_DATABASE=", "TZ=Pacific/Honolulu") // the page must hold in any time zone
	stderr, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", stderr)
	requireEmpty(t, temporary)
	assert.NoFileExists(t, filepath.Join(shell.Dir, "mpat-tutorial", "fake", "account.sh"))

	for i, s := range slices.Backward(steps) { // so that an update moves no offset that is still needed
		printed, err := os.ReadFile(filepath.Join(out, strconv.Itoa(i)))
		require.NoError(t, err)
		if *update {
			page = page[:s.outputAt] + string(printed) + page[s.outputAt+len(s.output):]
		} else {
			assert.Equal(t, s.output, string(printed), "$ %sIf the new output is right, run this test with -update and reread the page.", s.command)
		}
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
	}
}

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
