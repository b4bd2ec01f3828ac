package schema_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/schema"
)

func named(table schema.Table, name string) schema.Table {
	table.Name = name
	return table
}

func TestTheWrongKindOfTableGetsOneLine(t *testing.T) {
	replies, fies := named(schema.Traces(), "r"), named(schema.FIEs(), "f")
	for want, err := range map[string]error{
		"table `r` holds replies, not FIEs; run \"compute-fies r NEW\" first, and use the table NEW":                 schema.CheckReadable(schema.FIEs(), replies),
		"table `r` holds replies, not AS paths; run \"as-paths r NEW\" first, and use the table NEW":                 schema.CheckReadable(schema.ASPaths(), replies),
		"table `f` holds FIEs, not replies; use the table of replies that they came from, which \"tables\" lists":    schema.CheckReadable(schema.ResultsLite(), fies),
		"table `ripeprefixes` holds prefixes, not FIEs; use a table that compute-fies wrote, which \"tables\" lists": schema.CheckReadable(schema.FIEs(), schema.RIPEPrefixes()),
		"table `r` holds replies, not FIEs; write to another table, or give up its rows with the policy replace":     schema.CheckSubset(schema.FIEs(), replies),
	} {
		assert.EqualError(t, err, want)
		mismatch, ok := errors.AsType[*schema.MismatchError](err)
		require.True(t, ok)
		assert.NotEmpty(t, mismatch.Missing, "the details stay in the fields")
	}
	assert.Regexp(t, "^table `mine` holds no FIEs, as it lacks \\d+ columns, such as \\w+, \\w+, \\w+; use a table that compute-fies wrote[^\n]*$",
		schema.CheckReadable(schema.FIEs(), parse(t, "mine", "(a UInt8)")).Error())
}

func TestEveryLayoutHasAKind(t *testing.T) {
	for _, layout := range []schema.Table{
		schema.Traces(), schema.Results(), schema.ResultsLite(), schema.FIEs(), schema.RIPEPrefixes(), schema.Locations(),
		schema.LinksWithOrigins(), schema.Links(), schema.RouteScores(), schema.RouteChanges(), schema.Diff(), schema.ForwardingTable(),
		schema.ASPaths(), schema.ASLinks(),
	} {
		assert.Regexp(t, "^table `t` holds [^\n]+, not exchanges; [^\n]+$", schema.CheckReadable(schema.Exchanges(), named(layout, "t")).Error(), layout.Name)
	}
}

func TestTheRightKindOfTableGetsItsDifferences(t *testing.T) {
	assert.ErrorContains(t, schema.CheckSubset(schema.Results(), schema.ResultsLite()), "These statements widen it")
	cut := schema.FIEs()
	cut.Columns = cut.Columns[1:]
	assert.ErrorContains(t, schema.CheckReadable(schema.FIEs(), cut), "missing column "+schema.FIEs().Columns[0].Name)
}
