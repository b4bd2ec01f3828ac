package iristest

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/schema"
)

// A Measurement describes a measurement for [Server.Add]. Every field has a default.
type Measurement struct {
	UUID    uuid.UUID // default random
	Owner   Role      // default Ordinary
	Tool    string    // default diamond-miner
	Tags    []string  // "visibility:public" shows it to everybody
	Created time.Time // default now
	Agents  []Agent   // their states determine the measurement's state
}

// An Agent describes one agent of a [Measurement].
type Agent struct {
	UUID                   uuid.UUID  // default random
	ID                     string     // used in place of UUID, for an id that is not a UUID
	Hostname               string     // default agent-0, agent-1 and so on
	PublicIPv4, PublicIPv6 netip.Addr // default unknown
	State                  iris.State // default Finished
	Data                   Data       // if nil, the agent has no table
}

// Add creates a measurement and its agents' tables, and returns its UUID.
func (s *Server) Add(ctx context.Context, m Measurement) (uuid.UUID, error) {
	m.UUID, m.Tool, m.Created = cmp.Or(m.UUID, uuid.New()), cmp.Or(m.Tool, "diamond-miner"), cmp.Or(m.Created, time.Now())
	m.Tags, m.Agents = append([]string{}, m.Tags...), slices.Clone(m.Agents)
	for i := range m.Agents {
		agent := &m.Agents[i]
		agent.ID, agent.Hostname = cmp.Or(agent.ID, cmp.Or(agent.UUID, uuid.New()).String()), cmp.Or(agent.Hostname, fmt.Sprint("agent-", i))
		if agent.Data == nil {
			continue
		}
		if err := agent.Data.create(ctx, s.db, m.table("results", *agent)); err != nil {
			return uuid.Nil, err
		}
	}
	s.locked(func() {
		s.measurements = append(s.measurements, m)
		slices.SortStableFunc(s.measurements, func(a, b Measurement) int { return b.Created.Compare(a.Created) })
	})
	return m.UUID, nil
}

// SetData replaces the rows of an agent's table, to simulate an ongoing measurement. Agent is
// an index into the measurement's Agents.
func (s *Server) SetData(ctx context.Context, id uuid.UUID, agent int, data Data) error {
	var table string
	s.locked(func() {
		if i := slices.IndexFunc(s.measurements, func(m Measurement) bool { return m.UUID == id }); i >= 0 && agent >= 0 && agent < len(s.measurements[i].Agents) {
			table = s.measurements[i].table("results", s.measurements[i].Agents[agent])
		}
	})
	if table == "" {
		return fmt.Errorf("iristest: measurement %s has no agent %d", id, agent)
	}
	if err := s.db.Conn().Exec(ctx, "DROP TABLE IF EXISTS "+schema.Quote(table)); err != nil {
		return err
	}
	return data.create(ctx, s.db, table)
}

// Remove takes a measurement out of the API. Its tables stay.
func (s *Server) Remove(id uuid.UUID) {
	s.locked(func() {
		s.measurements = slices.DeleteFunc(s.measurements, func(m Measurement) bool { return m.UUID == id })
	})
}

func (m Measurement) table(kind string, agent Agent) string {
	return strings.ReplaceAll(fmt.Sprintf("%s__%s__%s", kind, m.UUID, agent.ID), "-", "_")
}

// grants names the tables that the measurement's database users may read, whether or not they exist.
func (m Measurement) grants() (tables []string) {
	for _, agent := range m.Agents {
		for _, kind := range []string{"results", "links", "prefixes", "probes"} {
			tables = append(tables, m.table(kind, agent))
		}
	}
	return tables
}

func (m Measurement) public() bool { return slices.Contains(m.Tags, publicTag) }

func (m Measurement) anyAgent(states ...iris.State) bool {
	return slices.ContainsFunc(m.Agents, func(a Agent) bool { return slices.Contains(states, a.State) })
}

func (m Measurement) state() iris.State {
	switch {
	case len(m.Agents) > 0 && !slices.ContainsFunc(m.Agents, func(a Agent) bool { return a.State != m.Agents[0].State }):
		return m.Agents[0].State
	case m.anyAgent(iris.Created, iris.Ongoing):
		return iris.Ongoing
	}
	return iris.Finished
}

// summary returns the measurement as it appears in a listing.
func (m Measurement) summary() object {
	agents := []object{}
	for _, agent := range m.Agents {
		agents = append(agents, object{"agent_uuid": agent.ID})
	}
	summary := object{
		"uuid": m.UUID, "user_id": uuid.UUID{15: byte(m.Owner) + 1}, "tool": m.Tool, "tags": m.Tags, "state": m.state(), "agents": agents,
		"creation_time": zoneless(m.Created), "start_time": nil, "end_time": nil,
	}
	if !m.anyAgent(iris.Created) {
		summary["start_time"] = zoneless(m.Created.Add(time.Minute))
	}
	if !m.anyAgent(iris.Created, iris.Ongoing) {
		summary["end_time"] = zoneless(m.Created.Add(75 * time.Minute))
	}
	return summary
}

func (m Measurement) details() object {
	details := m.summary()
	for i, agent := range details["agents"].([]object) {
		agent["state"], agent["target_file"], agent["batch_size"], agent["probing_rate"] = m.Agents[i].State, "targets.csv", nil, nil
		agent["probing_statistics"], agent["tool_parameters"] = object{}, object{"prefix_len_v4": 24, "prefix_len_v6": 64}
		agent["agent_parameters"] = object{
			"hostname": m.Agents[i].Hostname, "version": "1.2.3", "tags": []string{},
			"internal_ipv4_address": nil, "internal_ipv6_address": nil,
			"external_ipv4_address": orNull(m.Agents[i].PublicIPv4), "external_ipv6_address": orNull(m.Agents[i].PublicIPv6),
		}
	}
	return details
}

func orNull(addr netip.Addr) *netip.Addr {
	if !addr.IsValid() {
		return nil
	}
	return &addr
}
