package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
)

func TestAnalysisFlagsSelectFIEs(t *testing.T) {
	parse := func(words ...string) (fie.Selection, error) {
		program := New("tool", "", "")
		analyzer := program.AnalysisFlags()
		err := program.Parse(words)
		return analyzer.Options.Selection, err
	}
	selection, err := parse("--measurement", "a, b", "--measurement", "atlas/7", "--from", "2026-06-01", "--to", "2026-06-02")
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "atlas/7"}, selection.Measurements)
	assert.Equal(t, 48*time.Hour-1, selection.To.Sub(selection.From))

	// An unset shell variable must not select everything.
	_, err = parse("--measurement", "")
	assert.ErrorContains(t, err, "cannot be empty")
}
