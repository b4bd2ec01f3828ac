package fie

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A reading generates the SQL that reads one FIE table. It gives every such table the same columns:
// the stored columns, and derived columns with short names such as near and prefix. A short name must
// differ from every column of the layout, because its alias would hide that column in a WHERE clause.
type reading struct {
	table     string            // quoted
	columns   map[string]string // the SQL expression for each column's name
	filter    Filter
	selection Selection
	scope     string // if set, replaces the selection's condition with a narrower one

	// These two are SQL arrays that describe the selected FIEs. They start as subqueries, so that a
	// printed query works on its own. Before a run, [survey] replaces them with their values.
	platforms    string // the known platforms, sorted
	sharedAgents string // the agents that appear under several platforms; "" if there are none
}

// newReadings prepares the inputs of one analysis.
func newReadings(names []string, tables []schema.Table, filter Filter, selection Selection) ([]reading, error) {
	if err := errors.Join(filterNames.Check(filter), selection.Validate()); err != nil {
		return nil, err
	}
	inputs := make([]reading, len(tables))
	for i, table := range tables {
		if err := schema.CheckReadable(schema.FIEs(), table); err != nil {
			return nil, err
		}
		inputs[i] = reading{table: schema.Quote(names[i]), columns: readingColumns(table), filter: filter, selection: selection}
		inputs[i].platforms = fmt.Sprintf(platformsSQL, indent(inputs[i].selected("true", "platform_name"), 1))
		if len(selection.Measurements) > 0 && inputs[i].columns["measurement"] == unknown {
			return nil, fmt.Errorf("%s has no column measurement_id, so its FIEs can be selected only by time", inputs[i].table)
		}
	}
	if slices.ContainsFunc(inputs, func(r reading) bool { return r.columns["platform_name"] != unknown }) {
		shareAgents(inputs, "("+indent(sharedAgentsQuery(inputs), 1)+"\n)")
	}
	return inputs, nil
}

const platformsSQL = `(SELECT CAST(arraySort(groupUniqArray(platform_name)), 'Array(String)') FROM (%s
) WHERE platform_name != '')`

// unknown is the SQL for a text column that a table lacks.
const unknown = "''"

func readingColumns(table schema.Table) map[string]string {
	orElse := func(column, fallback string) string {
		if _, ok := table.Column(column); ok {
			return column
		}
		return fallback
	}
	seen := func(side string) string {
		return fmt.Sprintf("toDateTime(if(toUInt32(%s_received_timestamp) = 0, production_timestamp, %[1]s_received_timestamp))", side)
	}
	const destination = "toIPv6(destination_address)"
	isIPv4 := sqltext.IsIPv4(destination)
	columns := map[string]string{
		"near":          "toIPv6(near_reply_address)",
		"far":           "toIPv6(far_reply_address)",
		"near_ttl":      "toUInt8(near_probe_ttl)",
		"near_seen":     seen("near"),
		"far_seen":      seen("far"),
		"seen":          timeSQL,
		"near_rtt":      "toUInt32(" + orElse("near_rtt_us", "0") + ")",
		"far_rtt":       "toUInt32(" + orElse("far_rtt_us", "0") + ")",
		"platform_name": orElse("platform", unknown),
		"measurement":   orElse("measurement_id", unknown),
		"prefix":        sqltext.Prefix(destination),
		// A block is the destination's /8 or /44, which holds about a million prefixes at most.
		// Prefixes are counted per block, because the server can spill many groups to disk, but not
		// one router's single large set.
		"block": fmt.Sprintf("IPv6CIDRToRange(%s, if(%s, 104, 44)).1", destination, isIPv4),
		// These 32 bits identify a prefix within its block, and are faster to count than a whole address.
		"prefix_in_block": fmt.Sprintf("if(%s, bitShiftRight(toUInt32(toUInt128(%s)), 8), toUInt32(bitShiftRight(toUInt128(%[2]s), 64)))", isIPv4, destination),
		// An agent is identified by the pair of name and id, one of which is always blank. The id of a
		// named agent is ignored, since mp stored "::" there.
		"name": unknown,
		"id":   "if(name = '', " + agentAddress + ", toIPv6('::'))",
	}
	if _, named := table.Column("agent_name"); named {
		columns["name"] = "if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)"
	}
	columns["agent"] = agentLabel(columns["name"], agentAddress)
	columns["time"] = "toDateTime(" + timeSQL + ", 'UTC')"
	columns["date"] = "toDate(" + columns["time"] + ")"
	for _, c := range table.Columns {
		columns[c.Name] = cmp.Or(columns[c.Name], schema.Quote(c.Name))
	}
	for _, c := range schema.FIEs().Columns {
		columns[c.Name] = cmp.Or(columns[c.Name], "defaultValueOfTypeName("+sqltext.String(c.Type)+")")
	}
	return columns
}

// key returns the [store.Derivation.Key] that keeps FIEs with the same value of a column in one chunk,
// or "" if the column cannot be a key.
func (r reading) key(column string) string {
	switch expression := r.columns[column]; {
	case column == "near" || column == "far": // use the stored column, so that the server can use the table's index
		return column + "_reply_address"
	case expression == schema.Quote(column):
		return column
	case slices.Contains([]string{"prefix", "agent", "time", "date"}, column):
		return expression
	}
	return ""
}

// rows returns a SELECT of some columns of the FIEs that meet a condition. The expression for id
// refers to name, so select both or only name.
func (r reading) rows(from, where string, columns ...string) string {
	with, list := "", make([]string, len(columns))
	for i, name := range columns {
		expression := r.columns[name]
		if (name == "name" || name == "agent") && r.sharedAgents != "" {
			if with, expression = r.nameWithPlatform(); name == "agent" {
				expression = agentLabel(expression, agentAddress)
			}
		}
		if list[i] = "    " + expression; expression != schema.Quote(name) {
			list[i] += " AS " + name
		}
	}
	return with + "SELECT\n" + strings.Join(list, ",\n") + "\nFROM " + from + "\nWHERE " + where
}

// selected is like rows, over the selected FIEs of the whole table.
func (r reading) selected(where string, columns ...string) string {
	return r.rows(r.table, sqltext.And(where, cmp.Or(r.scope, r.selection.condition())), columns...)
}

// forwarding is like rows, but keeps only the FIEs that pass the filter.
func (r reading) forwarding(from, where string, columns ...string) string {
	return r.rows(from, where, columns...) + "\n    AND " + r.filter.condition()
}

// pooledIf gives every FIE the same agent, if pool is set.
func (r reading) pooledIf(pool bool) reading {
	if pool && r.columns != nil {
		r.columns, r.sharedAgents = maps.Clone(r.columns), ""
		r.columns["name"], r.columns["id"], r.columns["agent"] = unknown, "0", unknown
	}
	return r
}
