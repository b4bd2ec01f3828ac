package export

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqlscript"
)

// A step is a statement that is ready to be sent.
type step struct {
	sqlscript.Statement
	number   int    // its position in the script, from 1; 0 if errors need not give a position
	sql      string // what the server gets
	asTyped  string // the query before its addresses were rewritten, if they were
	settings clickhouse.Settings
	params   map[string]string // as the user gave them
	spelled  map[string]string // params as the server gets them
	silent   bool              // its result is not wanted
}

// plan turns the script into steps, and so reports as many mistakes as it can before any statement runs. With
// oneResult, only one step's result is written.
func (s Script) plan(oneResult bool) ([]step, error) {
	statements, err := sqlscript.Split(s.SQL)
	if err != nil {
		return nil, err
	}
	if len(statements) == 0 {
		return nil, errors.New("there is no statement to run")
	}
	if s.Dir != "" {
		if s.Dir, err = filepath.Abs(s.Dir); err != nil {
			return nil, err
		}
	}
	steps := make([]step, len(statements))
	previous := step{params: s.Params}
	for i, statement := range statements {
		current := step{Statement: statement, settings: previous.settings, params: previous.params}
		if len(statements) > 1 || statement.Line > 1 {
			current.number = i + 1
		}
		if err := current.prepare(s.Dir); err != nil {
			return nil, current.blame(err)
		}
		steps[i], previous = current, current
	}
	if oneResult {
		return steps, keepOneResult(steps)
	}
	return steps, nil
}

func (s *step) prepare(dir string) error {
	switch {
	case s.Begins("SET"):
		return s.set()
	case s.Begins("USE"):
		return errors.New("USE has no effect here; write DATABASE.TABLE, or choose the database outside the script")
	case s.FormatClause() != "": // over HTTP, the driver could not read the answer
		return fmt.Errorf("leave out %q; the format is chosen outside the statement", s.FormatClause())
	}
	resolved, err := s.ResolveFiles(s.params, dir)
	if err != nil {
		return err
	}
	if s.spelled, err = s.Parameters(s.params); err != nil {
		return err
	}
	unmapped := resolved.UnmapAddresses(s.params)
	if s.sql = unmapped + s.Data; unmapped != resolved.Text && s.IsQuery() {
		s.asTyped = resolved.Text
	}
	return nil
}

// set records the settings of a SET statement, so that they are sent with every later statement. Sending the SET itself would
// not work: its settings would be lost with the connection, or overridden by those that the store sends with each query.
func (s *step) set() error {
	changes, err := s.Settings()
	settings, params := clickhouse.Settings{}, map[string]string{}
	maps.Copy(settings, s.settings)
	maps.Copy(params, s.params)
	for name, value := range changes {
		if param, ok := strings.CutPrefix(name, "param_"); ok {
			params[param] = value
		} else {
			settings[name] = value
		}
	}
	s.settings, s.params = settings, params
	s.sql, s.silent = "SELECT 1 LIMIT 0", true // a dummy query, so that the server checks the settings
	return err
}

func (s step) needsSession() bool {
	return s.Begins("CREATE", "TEMPORARY") || s.Begins("CREATE", "OR", "REPLACE", "TEMPORARY")
}

// keepOneResult silences every step except the script's query, or except its last statement if it has no query. A
// second query is an error.
func keepOneResult(steps []step) error {
	kept := slices.IndexFunc(steps, step.IsQuery)
	if kept < 0 {
		kept = len(steps) - 1
	}
	for i := range steps {
		if i > kept && steps[i].IsQuery() {
			return steps[i].blame(errors.New("this is the script's second query, but a file holds only one result"))
		}
		steps[i].silent = steps[i].silent || i != kept
	}
	return nil
}

// A statementError has the server's own message, without the text that the driver wraps around it.
type statementError struct {
	message string
	cause   error
}

func (e statementError) Error() string { return e.message }
func (e statementError) Unwrap() error { return e.cause }

// syntaxPlace is where the server found a syntax error, counted from the statement's start.
var syntaxPlace = regexp.MustCompile(`\(line (\d+), col (\d+)\)`)

// blame adds the statement's place in the script to an error.
func (s step) blame(err error) error {
	message, line := err.Error(), s.Line
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		message = exception.Error()
		if place := syntaxPlace.FindStringSubmatch(message); place != nil {
			within, _ := strconv.Atoi(place[1])
			line += within - 1
			message = strings.Replace(message, place[0], fmt.Sprintf("(line %d, col %s)", line, place[2]), 1)
		}
	}
	if s.number > 0 {
		message = fmt.Sprintf("statement %d, line %d: %s", s.number, line, message)
	}
	return statementError{message, err}
}
