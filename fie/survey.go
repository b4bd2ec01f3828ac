package fie

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/store"
)

// A measurement counts the selected FIEs of one table that have the same platform and ID. An unknown
// platform or ID is empty.
type measurement struct {
	Platform string `ch:"platform_text"`
	ID       string `ch:"id_text"`
	FIEs     uint64 `ch:"fies"`
}

func (m measurement) fullName() string { return m.Platform + "/" + m.ID }

func (m measurement) isNamed(name string) bool {
	return m.ID != "" && (name == m.ID || name == m.fullName())
}

// withoutMeasurement counts the FIEs whose measurement is unknown.
func withoutMeasurement(selected []measurement) (n uint64) {
	for _, m := range selected {
		if m.ID == "" {
			n += m.FIEs
		}
	}
	return n
}

// survey lists the selected measurements of the inputs, and returns an error if the selection matches
// nothing. It also stores the platforms and the shared agents in the inputs, so that each chunk's
// query does not have to find them again.
func survey(ctx context.Context, db *store.Store, inputs []reading) (selected []measurement, err error) {
	selection := inputs[0].selection
	for i, r := range inputs {
		var found []measurement
		query := fmt.Sprintf(measurementsSQL, r.selected("true", "platform_name", "measurement"))
		if err := db.Conn().Select(ctx, &found, query); err != nil {
			return nil, fmt.Errorf("listing the measurements of %s: %w", r.table, err)
		}
		if len(found) == 0 && !selection.isAll() {
			return nil, noMatch(ctx, db, selection, r)
		}
		selected = append(selected, found...)
		inputs[i].platforms = sqltext.Strings(platformsOf(found))
	}
	err = checkNames(selection, selected, func(s Selection) error { return noMatch(ctx, db, s, inputs...) })
	if err != nil {
		return nil, err
	}
	return selected, findSharedAgents(ctx, db, inputs, platformsOf(selected))
}

// checkNames checks that each measurement that the selection names is in selected, on exactly one
// platform. It calls missed to make the error for a measurement that is absent.
func checkNames(selection Selection, selected []measurement, missed func(Selection) error) error {
	for _, name := range selection.Measurements {
		matches := slices.DeleteFunc(slices.Clone(selected), func(m measurement) bool { return !m.isNamed(name) })
		if len(matches) == 0 {
			selection.Measurements = []string{name}
			return missed(selection)
		}
		if platforms := platformsOf(matches); len(platforms) > 1 {
			return fmt.Errorf("the platforms %s each have a measurement %s; choose one, as in %s/%[2]s", strings.Join(platforms, " and "), name, platforms[0])
		}
	}
	return nil
}

const measurementsSQL = `SELECT CAST(platform_name, 'String') AS platform_text, CAST(measurement, 'String') AS id_text, fies
FROM (SELECT platform_name, measurement, count() AS fies FROM (%s) GROUP BY platform_name, measurement)`

// platformsOf returns the distinct known platforms, sorted.
func platformsOf(measurements []measurement) (platforms []string) {
	for _, m := range measurements {
		if m.Platform != "" {
			platforms = append(platforms, m.Platform)
		}
	}
	slices.Sort(platforms)
	return slices.Compact(platforms)
}

func findSharedAgents(ctx context.Context, db *store.Store, inputs []reading, platforms []string) error {
	var shared []string
	if len(platforms) > 1 {
		if err := db.Conn().QueryRow(ctx, sharedAgentsQuery(inputs)).Scan(&shared); err != nil {
			return fmt.Errorf("listing the agents: %w", err)
		}
	}
	array := ""
	if len(shared) > 0 {
		array = sqltext.Strings(shared)
	}
	shareAgents(inputs, array)
	return nil
}

// noMatch is the error for a selection that matches no FIE. It says what the tables hold instead.
func noMatch(ctx context.Context, db *store.Store, selection Selection, inputs ...reading) error {
	message := fmt.Sprintf("no FIE matches the selection (%v)", selection)
	for _, r := range inputs {
		var (
			count       uint64
			first, last uint32
			ids         []string
		)
		r.selection, r.scope = Selection{}, ""
		query := fmt.Sprintf(contentsSQL, r.selected("true", "seen", "measurement"))
		if err := db.Conn().QueryRow(ctx, query).Scan(&count, &first, &last, &ids); err != nil {
			return fmt.Errorf("%s: %w", message, err)
		}
		if count == 0 {
			message += fmt.Sprintf("; %s is empty", r.table)
			continue
		}
		span := Selection{From: time.Unix(int64(first), 0), To: time.Unix(int64(last), 0)}
		message += fmt.Sprintf("; %s has FIEs %v, %s", r.table, span, describeMeasurements(ids))
	}
	return errors.New(message)
}

const contentsSQL = `SELECT count(), min(seen), max(seen), CAST(arraySort(groupUniqArrayIf(measurement, measurement != '')), 'Array(String)') FROM (%s)`

func describeMeasurements(ids []string) string {
	const most = 5
	switch {
	case len(ids) == 0:
		return "all without a measurement_id"
	case len(ids) > most:
		return fmt.Sprintf("of the measurements %q and %d more", ids[:most], len(ids)-most)
	}
	return fmt.Sprintf("of the measurements %q", ids)
}
