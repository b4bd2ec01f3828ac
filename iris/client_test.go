package iris_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
)

func (r *rig) list(query iris.Query) []uuid.UUID {
	measurements, err := r.client.Measurements(r.t.Context(), query)
	require.NoError(r.t, err)
	ids := []uuid.UUID{}
	for _, m := range measurements {
		ids = append(ids, m.UUID)
	}
	return ids
}

func inStates(states ...iris.State) (agents []iristest.Agent) {
	for _, state := range states {
		agents = append(agents, iristest.Agent{State: state})
	}
	return agents
}

func TestOptions(t *testing.T) {
	t.Setenv("IRIS_USERNAME", "me@example.org")
	t.Setenv("IRIS_PASSWORD", "secret")
	t.Setenv("IRIS_ENDPOINT", "http://localhost:1")
	assert.Equal(t, iris.Options{Username: "me@example.org", Password: "secret", Endpoint: "http://localhost:1"}, iris.OptionsFromEnv())
	for _, options := range []iris.Options{
		{Username: "me"}, {Password: "secret"},
		{Username: "me", Password: "secret", Endpoint: "me:secret@host"},
		{Username: "me", Password: "secret", Attempts: -1},
	} {
		_, err := iris.NewClient(options)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestLoginAndRenewal(t *testing.T) {
	r := newRig(t, iristest.Options{})
	id := r.add(iristest.Measurement{})
	logins := func() int { return len(r.requests(containing("/login"))) }

	r.logIn(iristest.Ordinary, func(o *iris.Options) { o.Password = "wrong" })
	_, err := r.client.Measurement(t.Context(), id)
	require.ErrorIs(t, err, iris.ErrLogin)
	assert.Equal(t, 1, logins(), "a wrong password is not tried again")

	r.logIn(iristest.Ordinary, func(o *iris.Options) { o.Attempts = 1 })
	r.list(iris.Query{})
	r.SetMaintenance(true)
	assert.Len(t, r.list(iris.Query{}), 1, "a token outlasts the start of maintenance")
	assert.Equal(t, 2, logins())

	r.ExpireTokens()
	_, err = r.client.Measurement(t.Context(), id)
	require.ErrorContains(t, err, "maintenance")
	r.SetMaintenance(false)
	r.list(iris.Query{})
	r.ExpireTokens()
	assert.Len(t, r.list(iris.Query{}), 1, "renewal is no retry")

	r.logIn(iristest.Unverified)
	_, err = r.client.Measurements(t.Context(), iris.Query{})
	require.ErrorContains(t, err, "verified")
}

func TestAPIFaultsAreRetried(t *testing.T) {
	r := newRig(t, iristest.Options{})
	id := r.add(iristest.Measurement{})
	for _, path := range []string{"/login", "/measurements/"} {
		for _, fault := range []iristest.Fault{{Status: 503}, {Status: 429}, {Ending: iristest.Cut, After: 9}, {Ending: iristest.CleanCut, After: -3}} {
			r.logIn(iristest.Superuser)
			r.spoil(2, containing(path), fault)
			assert.Equal(t, []uuid.UUID{id}, r.list(iris.Query{}))
		}
	}
}

func TestLoginLeaksNoPassword(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	for _, status := range []int{http.StatusUnprocessableEntity, http.StatusTemporaryRedirect} {
		echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			form, _ := io.ReadAll(r.Body)
			w.Header().Set("Location", elsewhere.URL)
			http.Error(w, string(form), status)
		}))
		defer echo.Close()
		client, err := iris.NewClient(iris.Options{Endpoint: echo.URL, Username: "me", Password: "secret"})
		require.NoError(t, err)
		_, err = client.Measurements(t.Context(), iris.Query{})
		require.ErrorContains(t, err, http.StatusText(status))
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestEndlessAnswerIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for spaces, err := bytes.Repeat([]byte{' '}, 1<<16), error(nil); err == nil; {
			_, err = w.Write(spaces)
		}
	}))
	defer server.Close()
	client, err := iris.NewClient(iris.Options{Endpoint: server.URL, Username: "me", Password: "secret"})
	require.NoError(t, err)
	_, err = client.Measurement(t.Context(), uuid.New())
	require.ErrorContains(t, err, "limit of 32 MiB")
}

func TestEachAccountListsWhatItMaySee(t *testing.T) {
	r := newRig(t, iristest.Options{})
	public := []string{"visibility:public"}
	own := r.add(iristest.Measurement{Created: june})
	ownPublic := r.add(iristest.Measurement{Created: june.Add(1 * time.Hour), Tags: public})
	othersPublic := r.add(iristest.Measurement{Created: june.Add(2 * time.Hour), Tags: public, Owner: iristest.Superuser})
	hidden := r.add(iristest.Measurement{Created: june.Add(3 * time.Hour), Owner: iristest.Superuser})
	for role, want := range map[iristest.Role][]uuid.UUID{
		iristest.Superuser: {own, ownPublic, othersPublic, hidden},
		iristest.Ordinary:  {own, ownPublic, othersPublic},
		iristest.Guest:     {ownPublic, othersPublic},
	} {
		r.logIn(role)
		assert.Equal(t, want, r.list(iris.Query{}))
		_, err := r.client.Measurement(t.Context(), hidden)
		if role == iristest.Superuser {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, iris.ErrNotFound)
		}
	}
}

func TestMeasurementAndAgents(t *testing.T) {
	r := newRig(t, iristest.Options{})
	agent, created := uuid.MustParse("11111111-2222-3333-4444-555555555555"), june.Add(849708*time.Microsecond)
	id := r.add(iristest.Measurement{
		UUID: uuid.MustParse("aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"), Tool: "yarrp", Tags: []string{"a"}, Created: created,
		Agents: []iristest.Agent{{UUID: agent, State: iris.Ongoing}},
	})
	m, err := r.client.Measurement(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, iris.Measurement{
		UUID: id, Tool: "yarrp", Tags: []string{"a"}, State: iris.Ongoing, Created: created, Started: created.Add(time.Minute), Agents: []uuid.UUID{agent},
	}, m)
	agents, err := r.client.Agents(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, []iris.Agent{{
		ID: agent.String(), UUID: agent, Hostname: "agent-0", Name: "agent-0", State: iris.Ongoing,
		Table: "results__aaaaaaaa_bbbb_cccc_dddd_eeeeeeeeeeee__11111111_2222_3333_4444_555555555555",
	}}, agents)
}

func TestStateIsTheMeasurementsOwn(t *testing.T) {
	r := newRig(t, iristest.Options{})
	// Iris's own state filter looks at single agents. Asked for "finished", it would list the
	// first and third of these, which are ongoing, and miss the second, which has ended.
	running := r.add(iristest.Measurement{Created: june, Agents: inStates(iris.Finished, iris.Ongoing)})
	ended := r.add(iristest.Measurement{Created: june.Add(time.Hour), Agents: inStates(iris.Canceled, iris.AgentFailure)})
	waiting := r.add(iristest.Measurement{Created: june.Add(2 * time.Hour), Agents: inStates(iris.Finished, iris.Created)})
	assert.Equal(t, []uuid.UUID{ended}, r.list(iris.Query{}))
	assert.Equal(t, []uuid.UUID{running, waiting}, r.list(iris.Query{}.InState(iris.Ongoing)))
	assert.Empty(t, r.list(iris.Query{}.InState(iris.Canceled)))
	assert.Len(t, r.list(iris.Query{}.InState(iris.AnyState)), 3)
}

func TestRangeAndTag(t *testing.T) {
	r := newRig(t, iristest.Options{})
	var ids []uuid.UUID
	for i, tag := range []string{"zeph-gcp-daily.json", "ipv6-hitlist.json", "zeph-gcp-daily.json"} {
		ids = append(ids, r.add(iristest.Measurement{Created: june.Add(time.Duration(i) * time.Hour), Tags: []string{"scheduled", tag}}))
	}
	paris := time.FixedZone("", 7200)
	assert.Equal(t, ids[:2], r.list(iris.Query{}.Between(june.In(paris), june.Add(time.Hour).In(paris))))
	assert.Equal(t, ids[1:], r.list(iris.Query{}.Between(june.Add(time.Microsecond), time.Time{})))
	assert.Equal(t, []uuid.UUID{ids[0], ids[2]}, r.list(iris.Query{}.Tagged(regexp.MustCompile("gcp"))))
	assert.Empty(t, r.list(iris.Query{}.Tagged(regexp.MustCompile("^gcp"))))
	_, err := r.client.Measurements(t.Context(), iris.Query{}.Between(june, june.Add(-time.Second)))
	require.ErrorContains(t, err, "before it begins")
}

func TestPagesThatShift(t *testing.T) {
	r := newRig(t, iristest.Options{})
	r.logIn(iristest.Superuser)
	var ids []uuid.UUID
	for i := range 450 {
		ids = append(ids, r.add(iristest.Measurement{Created: june.Add(time.Duration(i) * time.Hour)}))
	}
	assert.Equal(t, ids[400:], r.list(iris.Query{}.Between(june.Add(400*time.Hour), time.Time{})))
	assert.Len(t, r.requests(containing("/measurements/")), 1, "older pages are not read")

	var newest uuid.UUID
	r.before(2, containing("/measurements/"), func() { newest = r.add(iristest.Measurement{Created: june.AddDate(1, 0, 0)}) })
	assert.Equal(t, ids, r.list(iris.Query{}), "a new measurement repeats none")
	r.before(2, containing("/measurements/"), func() { r.Remove(newest); r.Remove(ids[449]) })
	assert.Equal(t, ids, r.list(iris.Query{})[:450], "a deletion hides none")

	assert.False(t, slices.ContainsFunc(r.Requests(), func(r iristest.Request) bool { return strings.Contains(r.URI, "limit=0") }))
}

func TestPageThatAlwaysHasANext(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"access_token": "t", "count": 5, "results": [], "next": "http://`+r.Host+r.URL.String()+`"}`)
	}))
	defer server.Close()
	client, err := iris.NewClient(iris.Options{Endpoint: server.URL, Username: "me", Password: "secret"})
	require.NoError(t, err)
	measurements, err := client.Measurements(t.Context(), iris.Query{})
	require.NoError(t, err)
	assert.Empty(t, measurements)
}
