//go:build linux || darwin

package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A server can merge data parts at any time. This engine stops when its last user leaves, and an
// unfinished merge is wasted work. So settingsXML makes ClickHouse's own merges rare and limits
// their size, and a housekeeper decides which other merges to run.
//
// A partition's spare parts are all of its parts but one. Every part makes each later start about
// half a millisecond slower, while merging a large partition takes as long as loading a few
// thousand parts. So large partitions stay unmerged until many spare parts have accumulated.
const (
	// With more spare parts than this, partitions are merged while the engine is in use.
	busySpareParts = 500
	// With more than this, the engine goes on merging before it stops.
	maxSpareParts = 1500

	// A small partition is merged before the engine stops, once it has this many parts.
	smallParts = 8
	smallRows  = 1_000_000
	smallBytes = 16 << 20
	// maxSmallMerges is the most small partitions that are merged at one stop.
	maxSmallMerges = 8

	// A merge rewrites its whole partition, so it must remove enough parts for the rows that it
	// rewrites. It also needs 3 MB of memory for each part.
	maxRowsPerSparePart = 2_000_000
	maxPartsPerMerge    = 200

	// These set the budget of rows to merge. The budget grows with the rows inserted and with the
	// engine's uptime, so a short query never waits for a long merge.
	mergedRowsPerInsertedRow = 4
	mergedRowsPerSecond      = 1_000_000
)

const housekeepingPoll = 15 * time.Millisecond

// A housekeeper keeps the number of data parts and the disk use bounded.
type housekeeper struct {
	url    string
	client http.Client
	began  time.Time
	merged int64 // rows merged so far, which count against the budget
}

func newHousekeeper(address Address) *housekeeper {
	return &housekeeper{
		url:    address.URL() + "?default_format=JSONEachRow&output_format_json_quote_64bit_integers=0&wait_end_of_query=1",
		client: http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		began:  time.Now(),
	}
}

// work merges periodically until unused is closed. It then does the last merges and deletions,
// and returns when the engine is ready to stop.
func (h *housekeeper) work(unused <-chan struct{}) error {
	for pause := 250 * time.Millisecond; ; {
		select {
		case <-unused:
			return errors.Join(h.awaitMerges(), h.mergeSmall(), h.mergeDownTo(maxSpareParts, nil), h.awaitDeletions())
		case <-time.After(pause):
			// A merge can fail because a user has dropped its table. The next round chooses anew.
			_ = h.mergeDownTo(busySpareParts, unused)
			pause = min(max(pause, time.Since(h.began)/10), 10*time.Second)
		}
	}
}

type partition struct {
	Database, Table, ID string
	Parts, Rows, Bytes  int64
}

func (p partition) table() string { return sqltext.Name(p.Database) + "." + sqltext.Name(p.Table) }

// fragmented lists the partitions that have spare parts, the cheapest to merge first. It leaves
// out those that are being merged, and tables whose merges are turned off, such as staging tables.
func (h *housekeeper) fragmented() ([]partition, error) {
	return ask[partition](h, `SELECT database AS Database, table AS Table, partition_id AS ID,
			count() AS Parts, sum(rows) AS Rows, sum(bytes_on_disk) AS Bytes
		FROM system.parts WHERE active AND (database, table, partition_id) NOT IN (SELECT database, table, partition_id FROM system.merges)
			AND (database, table) NOT IN (SELECT database, name FROM system.tables
				WHERE database != 'system' AND engine_full LIKE '%max_bytes_to_merge_at_max_space_in_pool = 0%')
		GROUP BY Database, Table, ID HAVING Parts > 1 ORDER BY Rows / Parts`)
}

func (p partition) worthMerging() bool {
	return p.Parts <= maxPartsPerMerge && p.Rows <= (p.Parts-1)*maxRowsPerSparePart
}

func (h *housekeeper) merge(p partition) error {
	h.merged += p.Rows
	return h.exec("OPTIMIZE TABLE " + p.table() + " PARTITION ID " + sqltext.String(p.ID))
}

func (h *housekeeper) mergeSmall() error {
	partitions, err := h.fragmented()
	partitions = slices.DeleteFunc(partitions, func(p partition) bool {
		return !p.worthMerging() || p.Parts < smallParts || p.Rows > smallRows || p.Bytes > smallBytes
	})
	for _, p := range partitions[:min(len(partitions), maxSmallMerges)] {
		err = errors.Join(err, h.merge(p))
	}
	return err
}

// mergeDownTo merges partitions until at most spareParts spare parts are left, the budget of
// rows is used up, or stop is closed.
func (h *housekeeper) mergeDownTo(spareParts int64, stop <-chan struct{}) error {
	if parts, err := h.number("SELECT value AS N FROM system.metrics WHERE metric = 'PartsActive'"); err != nil || parts <= spareParts {
		return err
	}
	inserted, err := h.number("SELECT sum(value) AS N FROM system.events WHERE event = 'InsertedRows'")
	if err != nil {
		return err
	}
	budget := smallRows + inserted*mergedRowsPerInsertedRow + int64(time.Since(h.began).Seconds()*mergedRowsPerSecond)
	partitions, err := h.fragmented()
	excess := -spareParts
	for _, p := range partitions {
		excess += p.Parts - 1
	}
	for _, p := range partitions {
		select {
		case <-stop:
			return err
		default:
		}
		if excess > 0 && p.worthMerging() && h.merged+p.Rows <= budget {
			err = errors.Join(err, h.merge(p), h.exec("SYSTEM START CLEANUP "+p.table()))
			excess -= p.Parts - 1
		}
	}
	return err
}

// awaitMerges waits for ClickHouse's own merges and for users' mutations. If stopping cancelled
// them, they would start over in every run and might never finish. It does not wait for merges
// that begin more than a second after the call, or for a mutation that has failed.
func (h *housekeeper) awaitMerges() error {
	for since := time.Now(); ; time.Sleep(housekeepingPoll) {
		running, err := h.number(fmt.Sprintf(`SELECT count() AS N FROM system.merges WHERE if(is_mutation,
			(database, table) NOT IN (SELECT database, table FROM system.mutations WHERE NOT is_done AND latest_fail_reason != ''),
			elapsed >= %f)`, (time.Since(since) - time.Second).Seconds()))
		if running == 0 || err != nil {
			return err
		}
	}
}

// awaitDeletions waits until replaced parts and dropped tables are deleted from the disk. It gives
// up when deletion stalls, as it does while the query of a killed program still reads them.
func (h *housekeeper) awaitDeletions() error {
	const patience = 3 * time.Second
	var before int64
	for progressed := time.Now(); time.Since(progressed) < patience; time.Sleep(housekeepingPoll) {
		left, err := h.number(`SELECT (SELECT count() FROM system.dropped_tables) +
			(SELECT sum(value) FROM system.metrics WHERE metric IN ('PartsOutdated', 'PartsDeleting')) AS N`)
		if left == 0 || err != nil {
			return err
		}
		if left != before {
			before, progressed = left, time.Now()
		}
		if err := h.exec("SYSTEM START CLEANUP"); err != nil { // wakes the cleanup thread, which is already started
			return err
		}
	}
	return nil
}

func (h *housekeeper) exec(statement string) error {
	_, err := ask[struct{}](h, statement)
	return err
}

// number returns the column N of a query's only row.
func (h *housekeeper) number(query string) (int64, error) {
	rows, err := ask[struct{ N int64 }](h, query)
	if len(rows) == 0 {
		return 0, err
	}
	return rows[0].N, err
}

// ask returns a query's rows, whose columns are named like the fields of T.
func ask[T any](h *housekeeper, query string) (rows []T, _ error) {
	response, err := h.client.Post(h.url, "text/plain", strings.NewReader(query))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		message, err := io.ReadAll(response.Body)
		return nil, errors.Join(errors.New(string(message)), err)
	}
	for decoder := json.NewDecoder(response.Body); decoder.More(); {
		var row T
		if err := decoder.Decode(&row); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
