package iristest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/iris"
)

const (
	tokenLifetime = time.Hour
	publicTag     = "visibility:public"
)

type token struct {
	role    Role
	expires time.Time
}

type object = map[string]any

// A reply is a status and what to encode as its body.
type reply struct {
	status int
	body   any
}

func refusal(status int, detail string) reply { return reply{status, object{"detail": detail}} }

func invalid(parameter string) reply {
	return reply{http.StatusUnprocessableEntity, object{"detail": []object{{"loc": []string{parameter}, "msg": "invalid value"}}}}
}

func (s *Server) apiHandler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, answer func(*http.Request) reply) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			result := refusal(http.StatusServiceUnavailable, "Iris is under maintenance")
			s.locked(func() {
				if !s.maintenance || r.Method != http.MethodPost {
					result = answer(r)
				}
			})
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(result.status)
			_ = json.NewEncoder(w).Encode(result.body) // fails only if the client has disconnected or the status allows no body
		})
	}
	handle("POST /auth/jwt/login", s.login)
	handle("POST /auth/jwt/logout", s.authenticated(func(*http.Request, Role) reply { return reply{status: http.StatusNoContent} }))
	handle("GET /measurements/{$}", s.authenticated(s.listOwn))
	handle("GET /measurements/public", s.authenticated(func(r *http.Request, _ Role) reply { return s.list(r, Measurement.public) }))
	handle("GET /measurements/{uuid}", s.authenticated(s.show))
	handle("GET /users/me/services", s.authenticated(s.services))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.withFault(w, r, "", mux.ServeHTTP)
	})
}

func (s *Server) login(r *http.Request) reply {
	username, password := r.PostFormValue("username"), r.PostFormValue("password")
	role := slices.Index(usernames, username)
	switch {
	case username == "" || password == "":
		return invalid("username")
	case role < 0 || password != s.password:
		return refusal(http.StatusBadRequest, "LOGIN_BAD_CREDENTIALS")
	}
	secret := rand.Text()
	s.tokens[secret] = token{Role(role), time.Now().Add(tokenLifetime)}
	return reply{http.StatusOK, object{"access_token": secret, "token_type": "bearer"}}
}

func (s *Server) authenticated(answer func(*http.Request, Role) reply) func(*http.Request) reply {
	return func(r *http.Request) reply {
		switch t := s.tokens[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; {
		case time.Now().After(t.expires):
			return refusal(http.StatusUnauthorized, "Unauthorized")
		case t.role == Unverified:
			return refusal(http.StatusForbidden, "Forbidden")
		default:
			return answer(r, t.role)
		}
	}
}

func (s *Server) listOwn(r *http.Request, role Role) reply {
	everybody := r.FormValue("only_mine") == "false"
	if role == Guest || everybody && role != Superuser {
		return refusal(http.StatusForbidden, "Forbidden")
	}
	return s.list(r, func(m Measurement) bool { return everybody || m.Owner == role })
}

func (s *Server) list(r *http.Request, listed func(Measurement) bool) reply {
	parameters := r.URL.Query()
	offset, limit, state := number(parameters, "offset", 0), number(parameters, "limit", 20), iris.AnyState
	switch {
	case offset < 0:
		return invalid("offset")
	case limit < 0 || limit > 200:
		return invalid("limit")
	case parameters.Has("state") && (state.UnmarshalText([]byte(parameters.Get("state"))) != nil || state == iris.AnyState):
		return invalid("state")
	}
	count, results := 0, []object{}
	for _, m := range s.measurements {
		if !listed(m) || parameters.Has("tag") && !slices.Contains(m.Tags, parameters.Get("tag")) ||
			state != iris.AnyState && !slices.ContainsFunc(m.Agents, func(a Agent) bool { return a.State == state }) {
			continue
		}
		if count++; count > offset && len(results) < limit {
			results = append(results, m.summary())
		}
	}
	link := func(exists bool, offset int) any {
		if !exists {
			return nil
		}
		parameters.Set("offset", strconv.Itoa(offset))
		return "http://" + r.Host + r.URL.Path + "?" + parameters.Encode()
	}
	return reply{http.StatusOK, object{
		"count": count, "results": results,
		"next": link(offset+limit < count, offset+limit), "previous": link(offset > limit, offset-limit),
	}}
}

// number returns an integer parameter. It returns absent if the parameter is missing, and -1
// if it is malformed.
func number(parameters url.Values, name string, absent int) int {
	if !parameters.Has(name) {
		return absent
	}
	n, err := strconv.Atoi(parameters.Get(name))
	if err != nil {
		return -1
	}
	return n
}

// find calls use with the measurement of that id. It answers 404 if there is none that the
// account may see.
func (s *Server) find(id string, role Role, use func(Measurement) reply) reply {
	wanted, err := uuid.Parse(id)
	if err != nil {
		return invalid("measurement_uuid")
	}
	for _, m := range s.measurements {
		if m.UUID == wanted && (m.Owner == role || role == Superuser || m.public()) {
			return use(m)
		}
	}
	return refusal(http.StatusNotFound, "Measurement not found")
}

func (s *Server) show(r *http.Request, role Role) reply {
	return s.find(r.PathValue("uuid"), role, func(m Measurement) reply { return reply{http.StatusOK, m.details()} })
}

func (s *Server) services(r *http.Request, role Role) reply {
	issue := func(m Measurement) reply {
		now := time.Now().UTC()
		clickhouse, expiry := object{"base_url": "", "database": s.db.Database(), "username": "", "password": ""}, zoneless(now)
		if !s.options.NoCredentials {
			user := databaseUser{
				password: rand.Text(), readsAll: role == Superuser, tables: m.grants(),
				known: now.Add(s.options.NewUserDelay), expires: now.Add(s.options.CredentialLifetime),
			}
			name := fmt.Sprintf("guesthouse_%d_%s", user.expires.UnixMicro(), uuid.NewString()[:4])
			s.users[name] = user
			clickhouse["base_url"], clickhouse["username"], clickhouse["password"] = s.proxy.URL, name, user.password
			expiry = zoneless(user.expires) + "+00:00"
		}
		s3 := object{"aws_access_key_id": "", "aws_secret_access_key": "", "aws_session_token": "", "endpoint_url": ""}
		return reply{http.StatusOK, object{"clickhouse": clickhouse, "clickhouse_expiration_time": expiry, "s3": s3, "s3_expiration_time": expiry}}
	}
	if !r.URL.Query().Has("measurement_uuid") {
		return issue(Measurement{})
	}
	return s.find(r.FormValue("measurement_uuid"), role, issue)
}

// zoneless formats a time in UTC without a zone, as Python's isoformat does.
func zoneless(t time.Time) string {
	return strings.TrimSuffix(t.UTC().Format("2006-01-02T15:04:05.000000"), ".000000")
}
