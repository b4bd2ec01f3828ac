package atlasapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// maxMeasurementSize limits a measurement's description, in bytes. It is a thousand times the
// usual size.
const maxMeasurementSize = 1 << 20

// A Measurement is Atlas's description of a measurement. Fields that Atlas omits or sends as
// null are zero.
type Measurement struct {
	ID          int
	Type        string // such as "traceroute" or "ping"
	Description string
	Target      string // a name or an address
	Family      int    // 4 or 6
	Protocol    string // such as "ICMP"
	Status      string // such as "Ongoing" or "Stopped"

	Start    time.Time
	Stop     time.Time     // zero if no end is set
	Interval time.Duration // between one probe's results; zero in a one-off measurement

	Probes        int // the number of participating probes
	ResultsPerDay int // as Atlas estimates them
}

// Measurement looks up a measurement of any type. The error may be [ErrNotFound] or
// [ErrDenied].
func (c *Client) Measurement(ctx context.Context, id int) (m Measurement, err error) {
	err = c.retry(ctx, fmt.Sprint("measurement ", id), func() error {
		response, err := c.get(ctx, fmt.Sprintf("measurements/%d/", id), nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		m, err = decodeMeasurement(io.LimitReader(response.Body, maxMeasurementSize))
		m.ID = id
		return err
	})
	return m, err
}

func decodeMeasurement(body io.Reader) (Measurement, error) {
	var m struct {
		Type, Description, Target, Protocol string
		Status                              struct{ Name string }

		Family        int     `json:"af"`
		Created       int64   `json:"creation_time"`
		Start         int64   `json:"start_time"`
		Stop          int64   `json:"stop_time"`
		Interval      int32   `json:"interval"`
		Probes        int     `json:"participant_count"`
		ResultsPerDay float64 `json:"estimated_results_per_day"`
	}
	if err := json.NewDecoder(body).Decode(&m); err != nil {
		return Measurement{}, fmt.Errorf("the answer is not a measurement: %w", err)
	}
	if m.Type == "" {
		return Measurement{}, fmt.Errorf("the answer is not a measurement: it has no %q", "type")
	}
	return Measurement{
		Type: m.Type, Description: m.Description, Target: m.Target, Family: m.Family, Protocol: m.Protocol, Status: m.Status.Name,
		Start: unixTime(cmp.Or(m.Start, m.Created)), Stop: unixTime(m.Stop), Interval: time.Duration(m.Interval) * time.Second,
		Probes: m.Probes, ResultsPerDay: int(m.ResultsPerDay),
	}, nil
}

func unixTime(seconds int64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}
