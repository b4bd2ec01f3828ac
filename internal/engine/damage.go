//go:build linux || darwin

package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// ClickHouse reacts to a damaged table in one of two ways. If data parts are broken, it detaches
// them and silently serves the remaining rows. If anything else is broken, it does not start at all.
// In both cases this package puts a placeholder under the table's name and restarts the engine.
// A placeholder answers every read and insert with an error that explains the damage. It can be
// dropped or replaced like any table.

const (
	brokenPrefix = "broken-on-start_" // of a part that ClickHouse has detached
	notedPrefix  = "broken_"          // of a detached part whose table has been set aside

	// unloadableFile, in a table's folder, holds the definition that a placeholder stands in for.
	unloadableFile = "unloadable.definition"

	// The store's own tables have this prefix. They never get a placeholder under their names, because
	// it would block every write. The store checks their rows itself.
	storePrefix = "_mpat_"
)

// prepare makes the directory ready for a first attempt to start. Tables that could not
// be loaded before get another try, as the cause may have passed.
func (d dataDir) prepare() error {
	if err := errors.Join(d.restoreLinks(), d.restoreDatabaseDefinitions()); err != nil {
		return err
	}
	var errs []error
	for _, t := range d.tables() {
		switch {
		case t.uuid == "":
		case t.isPlaceholder() && exists(filepath.Join(t.folder(), unloadableFile)):
			errs = append(errs, os.Rename(filepath.Join(t.folder(), unloadableFile), t.definitionPath()))
		case plainMergeTree.MatchString(t.definition) && !otherDisk.MatchString(t.definition) && !exists(t.folder()) && !t.belongsToStore():
			errs = append(errs, t.setAside("its folder "+t.folder()+" is missing")) // ClickHouse would make an empty one
		}
	}
	return errors.Join(errs...)
}

var (
	plainMergeTree = regexp.MustCompile(`(?s)^ATTACH TABLE .*\nENGINE = \w*MergeTree`)
	otherDisk      = regexp.MustCompile(`\b(disk|storage_policy) = `)
)

// restoreDatabaseDefinitions rewrites the database definitions that are empty or truncated. A
// definition holds only the database's UUID, which the link beside it also gives.
func (d dataDir) restoreDatabaseDefinitions() error {
	for _, link := range d.glob("metadata/*") {
		definition, err := os.ReadFile(link + ".sql")
		if id := uuidBehind(link); id != "" && err == nil && !strings.Contains(string(definition), "ENGINE = ") {
			if err := writeDurably(link+".sql", "ATTACH DATABASE _ UUID '"+id+"'\nENGINE = Atomic\n"); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasLostRows reports whether ClickHouse has detached parts whose rows are nowhere else.
func (d dataDir) hasLostRows() bool {
	return len(d.glob("store/*/*/detached/"+brokenPrefix+"*")) > 0 &&
		slices.ContainsFunc(d.tables(), func(t table) bool { return len(t.lostParts()) > 0 })
}

// setAsideIncomplete sets aside each table that has lost rows; see hasLostRows.
func (d dataDir) setAsideIncomplete() error {
	for _, t := range d.tables() {
		lost := t.lostParts()
		if len(lost) == 0 {
			continue
		}
		detached := filepath.Join(t.folder(), "detached")
		if err := t.setAside(fmt.Sprintf("%d of its data parts cannot be read, and are in %s", len(lost), detached)); err != nil {
			return err
		}
		for _, part := range lost {
			noted := filepath.Join(detached, notedPrefix+part)
			if err := errors.Join(os.RemoveAll(noted), os.Rename(filepath.Join(detached, brokenPrefix+part), noted)); err != nil {
				return err
			}
		}
	}
	return nil
}

// lostParts names the table's broken parts. It leaves out a part whose rows are still in other
// parts, namely the inputs or the result of a merge.
func (t table) lostParts() (lost []string) {
	if t.uuid == "" || t.belongsToStore() || t.isPlaceholder() {
		return nil
	}
	detached, _ := os.ReadDir(filepath.Join(t.folder(), "detached")) // not every table has the folder
	entries, _ := os.ReadDir(t.folder())
	var present []blocks
	for _, entry := range entries {
		if b, ok := blocksOf(entry.Name()); ok {
			present = append(present, b)
		}
	}
	slices.SortFunc(present, func(a, b blocks) int { return cmp.Compare(a.first, b.first) })
	for _, entry := range detached {
		part, broken := strings.CutPrefix(entry.Name(), brokenPrefix)
		if b, ok := blocksOf(part); broken && (!ok || !b.coveredBy(present)) {
			lost = append(lost, part)
		}
	}
	return lost
}

// blocks is the range of block numbers in a data part's name. Each insert gets one number, so the
// range says which inserts the part holds.
type blocks struct {
	partition   string
	first, last int
}

var partName = regexp.MustCompile(`^([^_]+)_(\d+)_(\d+)_\d+`)

func blocksOf(part string) (b blocks, ok bool) {
	match := partName.FindStringSubmatch(part)
	if match == nil {
		return b, false
	}
	b.partition = match[1]
	b.first, _ = strconv.Atoi(match[2]) // both are digits
	b.last, _ = strconv.Atoi(match[3])
	return b, true
}

// coveredBy reports whether the others together hold every block of b. They must be sorted by
// their first block.
func (b blocks) coveredBy(others []blocks) bool {
	next := b.first
	for _, other := range others {
		if other.partition == b.partition && other.first <= next {
			next = max(next, other.last+1)
		}
	}
	return next > b.last
}

// setAside renames what is left of a table to NAME_damaged, and puts a placeholder under NAME.
func (t table) setAside(cause string) error {
	rest, err := t.rename(t.name + "_damaged")
	if err != nil {
		return err
	}
	t.uuid = uuid.NewString()
	return t.writePlaceholder(fmt.Sprintf("%s. The rows that remain are in the table %s", cause, rest))
}

// rename gives the table a new name. If that name is taken, it appends a number.
func (t table) rename(name string) (table, error) {
	renamed := t
	renamed.name = name
	for n := 2; exists(renamed.definitionPath()); n++ {
		renamed.name = fmt.Sprint(name, n)
	}
	return renamed, errors.Join(os.RemoveAll(t.linkPath()), os.Rename(t.definitionPath(), renamed.definitionPath()))
}

var (
	failedDefinition = regexp.MustCompile(`(?s)DB::Exception: (?:Waited job failed: .*? failed: Code: \d+\. DB::\w+: )?(.*?):? ` +
		`Cannot (?:parse definition|attach table .*?) from metadata file \S*?store/\w+/([\w-]+)/(\S+?)\.sql`)
	// systemFailure matches errors that come from the machine, and do not mean that a table is damaged.
	systemFailure = regexp.MustCompile(`MEMORY_LIMIT_EXCEEDED|CANNOT_ALLOCATE_MEMORY|CANNOT_SCHEDULE_TASK|Too many open files|` +
		`Permission denied|Operation not permitted|No space left|Read-only file system`)
)

// setAsideUnloadable looks in the log of a failed start for a table that could not be loaded, and
// replaces that table with a placeholder. It reports whether it did so.
func (d dataDir) setAsideUnloadable(log string) (bool, error) {
	match := failedDefinition.FindStringSubmatch(log)
	if match == nil || systemFailure.MatchString(log) {
		return false, nil
	}
	cause, databaseUUID, name := fmt.Sprintf("it cannot be loaded (%.200s)", strings.ReplaceAll(match[1], "\x00", "")), match[2], match[3]
	tables := d.tables()
	i := slices.IndexFunc(tables, func(t table) bool {
		return t.name == name && uuidBehind(d.path("metadata", t.database)) == databaseUUID
	})
	if i < 0 {
		return false, nil
	}
	t := tables[i]
	// The placeholder keeps the table's UUID, so dropping it deletes the table's files.
	t.uuid = cmp.Or(t.uuid, uuid.NewString())
	saved := filepath.Join(t.folder(), unloadableFile)
	if t.isPlaceholder() && exists(saved) {
		if columnsOf(t.definition) == noColumns {
			return false, nil
		}
		t.definition = "" // the placeholder failed to load too, so write it without the table's columns
	} else if err := errors.Join(os.MkdirAll(t.folder(), 0o700), writeDurably(saved, t.definition)); err != nil {
		return false, err
	}
	if t.belongsToStore() {
		renamed, err := t.rename("damaged" + t.name)
		if err != nil {
			return false, err
		}
		t = renamed
	}
	return true, t.writePlaceholder(cause + ". Its files are in " + t.folder())
}

func (t table) belongsToStore() bool { return strings.HasPrefix(t.name, storePrefix) }

// A placeholder is a table function, which ClickHouse evaluates only when the table is used.
const placeholderSQL = "ATTACH TABLE _ UUID '%s'\n(\n%s\n)\nAS numbers((SELECT throwIf(1, %s)))\n"

var placeholder = regexp.MustCompile(`\nAS numbers\(\(SELECT throwIf\(1, '(.*)'\)\)\)\n$`)

func (t table) isPlaceholder() bool { return placeholder.MatchString(t.definition) }

func (t table) writePlaceholder(cause string) error {
	message := strings.Join(strings.Fields(fmt.Sprintf("the table %s is damaged: %s. Drop it, or write it again with the policy replace", t, cause)), " ")
	return writeDurably(t.definitionPath(), fmt.Sprintf(placeholderSQL, t.uuid, columnsOf(t.definition), sqltext.String(message)))
}

const noColumns = "    `damaged` UInt8"

var columnLine = regexp.MustCompile("(?m)^(    `.*?),?$")

// columnsOf returns the column lines of a definition. A placeholder keeps the table's columns, so that
// a reader passes its schema check and then gets the placeholder's message.
func columnsOf(definition string) string {
	var columns []string
	for _, match := range columnLine.FindAllStringSubmatch(definition, -1) {
		columns = append(columns, match[1])
	}
	return cmp.Or(strings.Join(columns, ",\n"), noColumns)
}

// Damage explains each damaged table that has not been dropped or replaced.
func (h *Handle) Damage() (messages []string) {
	for _, t := range h.config.data().tables() {
		if match := placeholder.FindStringSubmatch(t.definition); match != nil {
			messages = append(messages, escaped.ReplaceAllString(match[1], "$1"))
		}
	}
	return messages
}

var escaped = regexp.MustCompile(`\\(.)`)

// writeDurably replaces a file atomically and syncs it. If a crash leaves the .tmp file behind,
// ClickHouse removes it.
func writeDurably(path, text string) error {
	if err := errors.Join(os.WriteFile(path+".tmp", []byte(text), 0o600), syncPath(path+".tmp")); err != nil {
		return err
	}
	return errors.Join(os.Rename(path+".tmp", path), syncPath(filepath.Dir(path)))
}
