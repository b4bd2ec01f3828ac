package atlastest_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
)

// The client's tests pass whichever behaviour an option selects, so only this test shows that
// the options have an effect.
func TestTheFakeAnswersBothWays(t *testing.T) {
	result := regexp.MustCompile(`\{"fw":0,"prb_id":(\d).*?"result":\[\]\}`)
	for _, c := range []struct {
		options atlastest.Options
		fault   atlastest.Fault
		path    string
		want    string // the status and the body, with each result replaced by its probe's id
	}{
		{path: "1/results/", want: "200 [1,2,3]"},
		{path: "1/results/?format=txt", want: "200 1\n2\n3"},
		{path: "1/results/?probe_ids=3,1", want: "200 [1,3]"},
		{path: "1/results/?start=610&stop=660", want: "200 [1,3]"},
		{path: "1/results/?start=610&stop=660", options: atlastest.Options{ExclusiveStop: true}, want: "200 [1]"},
		{path: "1/results/?start=610&stop=660", options: atlastest.Options{BoundStored: true}, want: "200 [1,2]"},
		{path: "1/results/?start=700", want: "200 []"},
		{path: "1/results/?start=700", options: atlastest.Options{BlankWhenEmpty: true}, want: "200 "},
		{path: "1/results/", fault: atlastest.EndEarly(2), want: "200 [1,2"},
		{path: "1/results/?format=txt", fault: atlastest.EndEarly(2), want: "200 1\n2"},
		{path: "1/results/", options: atlastest.Options{MaxResults: 1}, want: `200 [1,{"fw":5080,"prb_id":unexpected EOF`},
		{path: "1/results/", options: atlastest.Options{MaxResults: 1, TooManyStatus: 504}, want: `504 {"error":{"detail":"The range is too large.","status":504,"title":"Gateway Timeout"}}`},
		{path: "2/", options: atlastest.Options{FlatErrors: true, UnknownStatus: 400}, want: `400 {"detail":"Not found.","status":400,"title":"Bad Request"}`},
	} {
		c.options.Measurements = []atlastest.Measurement{{ID: 1}}
		server := atlastest.NewServer(c.options)
		for probe, start := range map[int]int64{1: 630, 2: 600, 3: 660} {
			server.Add(atlas.Result{MeasurementID: 1, ProbeID: probe, Start: time.Unix(start, 0), Stored: time.Unix(start+25, 0)})
		}
		server.Fail(c.fault)
		response, err := http.Get(server.URL + "/api/v2/measurements/" + c.path)
		require.NoError(t, err)
		var body strings.Builder
		if _, err := io.Copy(&body, response.Body); err != nil {
			body.WriteString(err.Error())
		}
		assert.Equal(t, c.want, fmt.Sprint(response.StatusCode, " ", result.ReplaceAllString(body.String(), "$1")), "%s %+v", c.path, c.options)
		require.NoError(t, response.Body.Close())
		server.Close()
	}
}
