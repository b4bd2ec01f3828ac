package iris

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/enum"
)

// A State is how far a measurement or one of its agents has come.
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
	Agents         []uuid.UUID // [Client.Agents] tells more
}

// An Agent is one probing machine's part in a measurement.
type Agent struct {
	UUID     uuid.UUID
	Hostname string
	State    State
	Table    string // its results table, which exists once its first round is prepared
}

// Measurement looks one up by its UUID. If it is unknown or hidden from the
// account, the error is [ErrNotFound].
func (c *Client) Measurement(ctx context.Context, id uuid.UUID) (Measurement, error) {
	record, err := c.record(ctx, id)
	return record.measurement(), err
}

// Agents says how each agent of a measurement fared, which a listing does not.
func (c *Client) Agents(ctx context.Context, measurement uuid.UUID) ([]Agent, error) {
	record, err := c.record(ctx, measurement)
	var agents []Agent
	for _, a := range record.Agents {
		table := strings.ReplaceAll(fmt.Sprintf("results__%s__%s", measurement, a.UUID), "-", "_")
		agents = append(agents, Agent{UUID: a.UUID, Hostname: a.Parameters.Hostname, State: a.State, Table: table})
	}
	return agents, err
}

func (c *Client) record(ctx context.Context, id uuid.UUID) (measurementRecord, error) {
	var record measurementRecord
	err := c.get(ctx, "measurements/"+id.String(), nil, &record)
	if hasStatus(err, http.StatusNotFound) {
		err = fmt.Errorf("%w, or hidden from this account", ErrNotFound)
	}
	if err != nil {
		return measurementRecord{}, fmt.Errorf("measurement %s: %w", id, err)
	}
	return record, nil
}

// A measurementRecord is a measurement as the API spells it.
type measurementRecord struct {
	UUID    uuid.UUID `json:"uuid"`
	Tool    string    `json:"tool"`
	Tags    []string  `json:"tags"`
	State   State     `json:"state"`
	Created apiTime   `json:"creation_time"`
	Started apiTime   `json:"start_time"`
	Ended   apiTime   `json:"end_time"`
	Agents  []struct {
		UUID       uuid.UUID `json:"agent_uuid"`
		State      State     `json:"state"`
		Parameters struct {
			Hostname string `json:"hostname"`
		} `json:"agent_parameters"`
	} `json:"agents"`
}

func (r measurementRecord) measurement() Measurement {
	m := Measurement{UUID: r.UUID, Tool: r.Tool, Tags: r.Tags, State: r.State, Created: r.Created.value, Started: r.Started.value, Ended: r.Ended.value}
	for _, agent := range r.Agents {
		m.Agents = append(m.Agents, agent.UUID)
	}
	return m
}

// An apiTime is in UTC unless it names a zone.
type apiTime struct{ value time.Time }

func (t *apiTime) UnmarshalText(text []byte) error {
	value, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		value, err = time.Parse("2006-01-02T15:04:05", string(text))
	}
	t.value = value.UTC()
	return err
}
