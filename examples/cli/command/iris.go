package command

import (
	"regexp"
	"time"

	"github.com/mpat-go/mpat/iris/irisapi"
)

// QueryFlags adds --from, --to, --state and --tag, which select Iris measurements. State is the
// default of --state. Call the returned function after the flags are parsed.
func (p *Program) QueryFlags(state irisapi.State) func() (irisapi.Query, error) {
	var from, to time.Time
	p.RangeFlags(&from, &to, "measurements created")
	p.TextVar(&state, "state", state, "`state` of the measurements: created, ongoing, finished, canceled, agent_failure or any")
	tag := p.String("tag", "", "regular `expression` that one of a measurement's tags must match")
	return func() (irisapi.Query, error) {
		query := irisapi.Query{}.Between(from, to).InState(state)
		if *tag != "" {
			pattern, err := regexp.Compile(*tag)
			if err != nil {
				return query, Usagef("--tag: %w", err)
			}
			query = query.Tagged(pattern)
		}
		if err := query.Validate(); err != nil {
			return query, Usagef("%w", err)
		}
		return query, nil
	}
}
