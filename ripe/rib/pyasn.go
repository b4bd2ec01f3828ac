package rib

import (
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/internal/files"
)

// Both pyasn's tables and bgp.tools' table.txt have a prefix and an AS on each line.
func init() {
	register("pyasn or bgp.tools table.txt", textFormat{
		fits: func(l line) bool {
			fields := l.fields()
			return len(fields) == 2 && isPrefix(fields[0])
		},
		newParser: newPyasnParser,
	})
}

func newPyasnParser(to *table) lineParser {
	var missing int64 // prefixes that the header counts, less those read
	return lineParser{
		comment: func(text string) error {
			key, value, _ := strings.Cut(text, ":")
			switch strings.TrimSpace(key) {
			case "Original file": // the MRT dump that the table was made from
				return to.setSnapshot(files.TimeInName(strings.TrimSpace(value)))
			case "Prefixes", "Prefixes-v4", "Prefixes-v6":
				n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
				missing += n
			}
			return nil
		},
		row: func(l line) error {
			fields, err := l.columns("prefix", "origin")
			if err != nil {
				return err
			}
			missing--
			return to.origins.addText(fields[0], fields[1], 0)
		},
		end: func() error {
			// Missing prefixes are only counted, because people filter these tables and keep
			// the header.
			to.counts[MissingPrefixes] += max(0, missing)
			return nil
		},
	}
}
