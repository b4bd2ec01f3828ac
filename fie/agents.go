package fie

import (
	"fmt"
	"strings"
)

// An agent is identified by its name, or by its address if it has no name. The platform is added only
// if two platforms have an agent with that name or address. If it were always added, an agent's rows
// that have no platform, such as those written by mp, would not match its rows that have one.

const (
	agentAddress = "if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id))"
	pooledMethod = ", with the agents pooled"
)

// agentLabel returns SQL for an agent's label: its name, or its address as text if the name is empty.
func agentLabel(name, address string) string {
	return fmt.Sprintf("if(%s = '', replaceOne(toString(%s), '::ffff:', ''), %[1]s)", name, address)
}

// agentColumn returns SQL for the label of the agent in the columns name and id, or for empty text if
// agents are pooled.
func agentColumn(pooled bool) string {
	if pooled {
		return "''"
	}
	return agentLabel("name", "id")
}

// sharedAgentsQuery returns a query for one array: the agents that appear under more than one platform
// in the selected FIEs.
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

// shareAgents gives each input the SQL array of the agents that appear under more than one platform.
func shareAgents(inputs []reading, array string) {
	for i := range inputs {
		inputs[i].sharedAgents = array
	}
}

// nameWithPlatform returns SQL for the column name that puts the platform before a shared agent, as in
// "ark/paris". It also returns the WITH clause that this SQL needs.
func (r reading) nameWithPlatform() (with, name string) {
	name, platform := r.columns["name"], r.columns["platform_name"]
	return fmt.Sprintf("WITH %s AS shared_agents,\n%s AS plain_agent\n", r.sharedAgents, agentLabel(name, agentAddress)),
		fmt.Sprintf("if(%s != '' AND has(shared_agents, plain_agent), concat(%[1]s, '/', plain_agent), %s)", platform, name)
}
