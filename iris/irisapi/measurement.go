package irisapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/internal/web"
)

// A State says how far a measurement or one of its agents has progressed.
type State uint8

// The states. A measurement whose agents ended in different ways is Finished.
const (
	Finished State = iota
	Created
	Ongoing
	Canceled
	AgentFailure
	AnyState // in a query, matches every state
)

var stateNames = enum.Names[State]{"finished", "created", "ongoing", "canceled", "agent_failure", "any"}

// String is Iris's name for the state, such as agent_failure.
func (s State) String() string { return stateNames.String(s) }

// MarshalText implements [encoding.TextMarshaler].
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error { return stateNames.Parse(s, text) }

// A Measurement is one run of a probing tool. Its times are in UTC.
type Measurement struct {
	UUID           uuid.UUID
	Tool           string // diamond-miner, yarrp, ping or probes
	Tags           []string
	State          State
	Created        time.Time
	Started, Ended time.Time   // zero until every agent has started, or ended
	Agents         []uuid.UUID // uuid.Nil for an agent whose id is not a UUID; [Client.Agents] gives the details
}

// An Agent is one probing machine of a measurement.
type Agent struct {
	ID       string    // Iris's agent_uuid, which is free text
	UUID     uuid.UUID // ID as a UUID, or uuid.Nil if it is not one
	Hostname string
	// Name is the agent_name of the agent's rows. It is the host name, or the ID if the host
	// name is unknown. If two agents of the measurement share a host name, it is
	// "hostname/ID".
	Name                   string
	PublicIPv4, PublicIPv6 netip.Addr // zero if Iris does not know them
	State                  State
	Table                  string // its results table, which exists once its first round is prepared
}

// Measurement looks up a measurement by its UUID. If it is unknown or hidden from the account,
// the error is [ErrNotFound].
func (c *Client) Measurement(ctx context.Context, id uuid.UUID) (Measurement, error) {
	record, err := c.record(ctx, id)
	return record.measurement(), err
}

// Agents returns the agents of a measurement with their names, addresses and states.
// [Client.Measurements] gives only their UUIDs.
func (c *Client) Agents(ctx context.Context, measurement uuid.UUID) ([]Agent, error) {
	record, err := c.record(ctx, measurement)
	var agents []Agent
	for _, a := range record.Agents {
		agent := Agent{
			ID: a.ID, UUID: uuidOrNil(a.ID), Hostname: a.Parameters.Hostname, State: a.State,
			Table: strings.ReplaceAll(fmt.Sprintf("results__%s__%s", measurement, a.ID), "-", "_"),
		}
		agent.PublicIPv4, _ = netip.ParseAddr(a.Parameters.IPv4) // zero for null
		agent.PublicIPv6, _ = netip.ParseAddr(a.Parameters.IPv6)
		agents = append(agents, agent)
	}
	for i, a := range agents {
		agents[i].Name = cmp.Or(a.Hostname, a.ID)
		if a.Hostname != "" && slices.ContainsFunc(agents, func(b Agent) bool { return b.Hostname == a.Hostname && b.ID != a.ID }) {
			agents[i].Name += "/" + a.ID
		}
	}
	return agents, err
}

func (c *Client) record(ctx context.Context, id uuid.UUID) (measurementRecord, error) {
	var record measurementRecord
	err := c.get(ctx, "measurements/"+id.String(), nil, &record)
	if web.HasStatus(err, http.StatusNotFound) {
		err = fmt.Errorf("%w, or hidden from this account (%w)", ErrNotFound, err)
	}
	if err != nil {
		return measurementRecord{}, fmt.Errorf("measurement %s: %w", id, err)
	}
	return record, nil
}

// A measurementRecord is a measurement in the API's JSON.
type measurementRecord struct {
	UUID    uuid.UUID `json:"uuid"`
	Tool    string    `json:"tool"`
	Tags    []string  `json:"tags"`
	State   State     `json:"state"`
	Created apiTime   `json:"creation_time"`
	Started apiTime   `json:"start_time"`
	Ended   apiTime   `json:"end_time"`
	Agents  []struct {
		ID         string `json:"agent_uuid"`
		State      State  `json:"state"`
		Parameters struct {
			Hostname string `json:"hostname"`
			IPv4     string `json:"external_ipv4_address"`
			IPv6     string `json:"external_ipv6_address"`
		} `json:"agent_parameters"`
	} `json:"agents"`
}

func (r measurementRecord) measurement() Measurement {
	m := Measurement{UUID: r.UUID, Tool: r.Tool, Tags: r.Tags, State: r.State, Created: r.Created.value, Started: r.Started.value, Ended: r.Ended.value}
	for _, agent := range r.Agents {
		m.Agents = append(m.Agents, uuidOrNil(agent.ID))
	}
	return m
}

func uuidOrNil(text string) uuid.UUID {
	if id, err := uuid.Parse(text); err == nil {
		return id
	}
	return uuid.Nil
}

// An apiTime is a time in the API's JSON. A time without a zone is in UTC.
type apiTime struct{ value time.Time }

func (t *apiTime) UnmarshalText(text []byte) error {
	value, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		value, err = time.Parse("2006-01-02T15:04:05", string(text))
	}
	t.value = value.UTC()
	return err
}
