package command

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimeFlags(t *testing.T) {
	for line, want := range map[string]string{
		"--from 2026-06-01 --to 2026-06-01":       "2026-06-01T00:00:00Z 2026-06-01T23:59:59.999999999Z",
		"--to 2026-06-01T00:00 --from 1970-01-01": "1970-01-01T00:00:00Z 2026-06-01T00:00:00Z",
		"--from 1780272000000":                    "2026-06-01T00:00:00Z 0001-01-01T00:00:00Z",
		"--from 2026-06-02 --to 2026-06-01":       "--to is before --from",
		"--to 2026-06-01 --from 2026-06-02":       "--to is before --from",
		"--to 01/06/2026":                         `"01/06/2026" is not a time`,
		"--at 1969-07-20":                         "want a time after 1970",
	} {
		var out strings.Builder
		var from, to, at time.Time
		program := New("tool", "", "")
		program.RangeFlags(&from, &to, "things")
		program.TimeFlag(&at, "at", "")
		program.Execute(t.Context(), strings.Fields(line), &out, &out, func(context.Context, []string) error {
			fmt.Fprintln(&out, from.Format(time.RFC3339Nano), to.Format(time.RFC3339Nano))
			return nil
		})
		assert.Contains(t, out.String(), want, line)
	}
}
