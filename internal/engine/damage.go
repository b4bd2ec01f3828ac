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

// ClickHouse has two answers to a damaged table. If data parts are broken, it detaches them and
// serves the other rows without a word. If anything else is, it does not start at all. In both
// cases the engine puts a placeholder under the table's name, and starts again. A placeholder
// answers every read and insert with an error that explains the damage, and can be dropped or
// replaced like any table.

const (
	brokenPrefix = "broken-on-start_" // of a part that ClickHouse has detached
	notedPrefix  = "broken_"          // of one that has been dealt with

	// unloadableFile, in a table's folder, holds the definition that a placeholder stands in for.
	unloadableFile = "unloadable.definition"

	// The store's own tables have this prefix. It checks their rows itself, and would be
	// blocked by a placeholder under their names.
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
		case plainMergeTree.MatchString(t.definition) && !otherDisk.MatchString(t.definition) && !exists(t.folder()) && !t.isStores():
			errs = append(errs, t.setAside("its folder "+t.folder()+" is missing")) // ClickHouse would make an empty one
		}
	}
	return errors.Join(errs...)
}

var (
	plainMergeTree = regexp.MustCompile(`(?s)^ATTACH TABLE .*\nENGINE = \w*MergeTree`)
	otherDisk      = regexp.MustCompile(`\b(disk|storage_policy) = `)
)

// restoreDatabaseDefinitions writes those that are empty or cut. They say no more than the links beside them.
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

// setAsideIncomplete deals with the tables that hasLostRows found.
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

// lostParts names the broken parts, except those that a merge has another copy of.
func (t table) lostParts() (lost []string) {
	if t.uuid == "" || t.isStores() || t.isPlaceholder() {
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

// blocks are the inserts that a data part holds, as its name says.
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

// coveredBy needs the others in the order of their first blocks.
func (b blocks) coveredBy(others []blocks) bool {
	next := b.first
	for _, other := range others {
		if other.partition == b.partition && other.first <= next {
			next = max(next, other.last+1)
		}
	}
	return next > b.last
}

// setAside keeps what is left of a table under another name.
func (t table) setAside(cause string) error {
	rest, err := t.rename(t.name + "_damaged")
	if err != nil {
		return err
	}
	t.uuid = uuid.NewString()
	return t.writePlaceholder(fmt.Sprintf("%s. The rows that remain are in the table %s", cause, rest))
}

// rename adds a number to a name that is taken.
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
	// systemFailure is no fault of the table's.
	systemFailure = regexp.MustCompile(`MEMORY_LIMIT_EXCEEDED|CANNOT_ALLOCATE_MEMORY|CANNOT_SCHEDULE_TASK|Too many open files|` +
		`Permission denied|Operation not permitted|No space left|Read-only file system`)
)

// setAsideUnloadable reports whether the log of a failed start blames a table, which is now out of the way.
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
	// With the table's own UUID, dropping the placeholder deletes the table's files.
	t.uuid = cmp.Or(t.uuid, uuid.NewString())
	saved := filepath.Join(t.folder(), unloadableFile)
	if t.isPlaceholder() && exists(saved) {
		if columnsOf(t.definition) == noColumns {
			return false, nil
		}
		t.definition = "" // the columns are what cannot be loaded
	} else if err := errors.Join(os.MkdirAll(t.folder(), 0o700), writeDurably(saved, t.definition)); err != nil {
		return false, err
	}
	if t.isStores() {
		renamed, err := t.rename("damaged" + t.name)
		if err != nil {
			return false, err
		}
		t = renamed
	}
	return true, t.writePlaceholder(cause + ". Its files are in " + t.folder())
}

func (t table) isStores() bool { return strings.HasPrefix(t.name, storePrefix) }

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

// columnsOf lets a placeholder pass a reader's check of its columns, so that the reader gets to its message.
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

// writeDurably replaces a file whole. ClickHouse removes a .tmp file that a crash leaves.
func writeDurably(path, text string) error {
	if err := errors.Join(os.WriteFile(path+".tmp", []byte(text), 0o600), syncPath(path+".tmp")); err != nil {
		return err
	}
	return errors.Join(os.Rename(path+".tmp", path), syncPath(filepath.Dir(path)))
}
