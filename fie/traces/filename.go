package traces

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat/ark"
)

// nameClues is what a file's name says about where its traces are from. It is
// zero for a name that says nothing.
type nameClues struct {
	ark                        ark.FileName
	surelyArk                  bool   // the name fits a pattern that only Ark uses; NAME.DATE.warts alone could be anyone's
	irisMeasurement, irisAgent string // UUIDs
}

// Iris names an export results__MEASUREMENT__AGENT, with "_" for "-", or MEASUREMENT__AGENT__jsonl.
var irisName = regexp.MustCompile(strings.ReplaceAll(`(UUID)__(UUID)`, "UUID", `[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}`))

var dateAndSeconds = regexp.MustCompile(`\.\d{8}\.\d{10}\.`)

func cluesIn(name string) (clues nameClues) {
	// ParseFileName requires ".warts" at the end, and allows extra text before it. Appending the
	// suffix lets a name such as NAME.warts.json match too.
	clues.ark, _ = ark.ParseFileName(name + ".warts")
	clues.surelyArk = clues.ark.Monitor != "" &&
		(clues.ark.Mode != ark.PrefixProbing || arkMonitor.MatchString(clues.ark.Monitor) || dateAndSeconds.MatchString(filepath.Base(name)))
	if uuids := irisName.FindStringSubmatch(strings.ToLower(filepath.Base(name))); uuids != nil {
		clues.irisMeasurement, clues.irisAgent = strings.ReplaceAll(uuids[1], "_", "-"), strings.ReplaceAll(uuids[2], "_", "-")
	}
	return clues
}
