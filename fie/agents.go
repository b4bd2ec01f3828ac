package fie

import (
	"fmt"
	"strings"
)

// An agent is known by its name, or else by its address. Its platform counts only if
// two platforms have an agent of that name. Otherwise an agent's rows from before
// there were platforms would not match its later ones.

const (
	agentAddress = "if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id))"
	pooledMethod = ", with the agents pooled"
)

// spellAgent is the text for an agent's name and address.
func spellAgent(name, address string) string {
	return fmt.Sprintf("if(%s = '', replaceOne(toString(%s), '::ffff:', ''), %[1]s)", name, address)
}

// agentColumn spells the agent of the columns name and id.
func agentColumn(pooled bool) string {
	if pooled {
		return "''"
	}
	return spellAgent("name", "id")
}

// sharedAgentsQuery gives one array, of the agents that several platforms have in the selected FIEs.
func sharedAgentsQuery(inputs []reading) string {
	agents := make([]string, len(inputs))
	for i, r := range inputs {
		r.sharedAgents = ""
		agents[i] = "SELECT DISTINCT * FROM (" + indent(r.selected("true", "name", "id", "platform_name"), 1) + "\n)"
	}
	return fmt.Sprintf(sharedAgentsSQL, agentColumn(false), indent(strings.Join(agents, "\nUNION ALL\n"), 2))
}

const sharedAgentsSQL = `SELECT arraySort(groupArray(agent)) FROM (
    SELECT %s AS agent FROM (%s
    )
    WHERE platform_name != ''
    GROUP BY agent
    HAVING uniqExact(platform_name) > 1
)`

// shareAgents tells each input which agents several platforms have, as an SQL array.
func shareAgents(inputs []reading, array string) {
	for i := range inputs {
		inputs[i].sharedAgents = array
	}
}

// nameWithPlatform is the column name where agents may be shared, and the WITH clause that it needs.
func (r reading) nameWithPlatform() (with, name string) {
	name, platform := r.columns["name"], r.columns["platform_name"]
	return fmt.Sprintf("WITH %s AS shared_agents,\n%s AS plain_agent\n", r.sharedAgents, spellAgent(name, agentAddress)),
		fmt.Sprintf("if(%s != '' AND has(shared_agents, plain_agent), concat(%[1]s, '/', plain_agent), %s)", platform, name)
}
