package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The page shows main.go from its package clause on, for readers to copy.
func TestTheDocsShowThisProgram(t *testing.T) {
	const clause = "package main\n"
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/own-analysis.md")
	require.NoError(t, err)

	_, program, found := strings.Cut(string(source), clause)
	require.True(t, found, "main.go has no package clause")
	_, shown, found := strings.Cut(string(page), "```go\n"+clause)
	require.True(t, found, "the page has no Go block that starts with the package clause")
	shown, _, _ = strings.Cut(shown, "```")
	require.Equal(t, program, shown, "copy main.go into docs/own-analysis.md")
}
