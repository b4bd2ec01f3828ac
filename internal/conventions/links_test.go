package conventions

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/mpat-go/mpat"

// A linker describes a package: its direct imports, and all its dependencies.
type linker struct {
	path, name, imports, links string
}

func listPackages(t *testing.T) (packages []linker) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}}|{{.Name}}|{{join .Imports " "}} |{{join .Deps " "}} `, module+"/...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(line, "|")
		packages = append(packages, linker{strings.TrimPrefix(fields[0], module+"/"), fields[1], fields[2], fields[3]})
	}
	return packages
}

func TestOnlyWhatUsesALibraryLinksIt(t *testing.T) {
	if testing.Short() {
		t.Skip("runs go list")
	}
	withoutDatabase := []string{
		module, "schema", "ark", "ark/archive", "ark/kafka", "ark/warts", "iris/irisapi", "ripe/atlas", "ripe/rib", "ripe/ripestat",
		"store/lookup/ixp", "store/lookup/mmdb", "examples/cli/command",
	}
	withoutBzip2 := []string{"store", "fie", "iris", "retina", "examples/cli", "examples/sql", "examples/compute-fies", "examples/custom-pipeline"}
	var programsWithoutStore []string
	for _, p := range listPackages(t) {
		// A program that uses a database imports a package of the store, or the fake Iris, which serves a database.
		needsNone := p.name == "main" && !strings.Contains(p.imports, module+"/store") && !strings.Contains(p.imports, "/iristest")
		if needsNone {
			programsWithoutStore = append(programsWithoutStore, path.Base(p.path))
		}
		if needsNone || slices.Contains(withoutDatabase, p.path) {
			assert.False(t, strings.Contains(p.links, "github.com/ClickHouse/"), "%s links a database client", p.path)
		}
		if !strings.Contains(p.path, "kafka") && !strings.Contains(p.imports, "kafka") {
			assert.False(t, strings.Contains(p.links, "franz-go"), "%s links a Kafka client", p.path)
		}
		if slices.Contains(withoutBzip2, p.path) {
			assert.False(t, strings.Contains(p.links, "pbzip2"), "%s links pbzip2, which slows its start", p.path)
		}
	}
	assert.Subset(t, programsWithoutStore, []string{"ark-bin", "ark-fake-ips", "fetch-ark-traces", "list-measurements"})
}
