package rib

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A RIS whois dump has a line for each origin of a prefix: origin, prefix and peers.
func init() {
	register("RIS whois dump", textFormat{
		fits: func(l line) bool {
			fields := l.fields()
			return len(fields) == 3 && isPrefix(fields[1])
		},
		newParser: newRISWhoisParser,
	})
}

var errNoTrailer = errors.New(`the dump is cut short: it lacks its last line, "% End of dump"`)

func newRISWhoisParser(to *table) lineParser {
	open := false // the header was seen, and the trailer not yet
	return lineParser{
		comment: func(text string) error {
			date, isHeader := strings.CutPrefix(text, "This file was generated at ")
			if isHeader && open { // a second dump follows a truncated dump
				return errNoTrailer
			}
			if open = isHeader || open && text != "End of dump"; !isHeader {
				return nil
			}
			generated, _ := time.Parse(time.UnixDate+".", date) // a date in another format gives the zero time, which means unknown
			return to.setSnapshot(generated.UTC())
		},
		row: func(l line) error {
			fields, err := l.columns("origin", "prefix", "peers")
			if err != nil {
				return err
			}
			peers, err := strconv.ParseUint(fields[2], 10, 32)
			if err != nil {
				return fmt.Errorf("%.60q is not a number of peers", fields[2])
			}
			return to.origins.addText(fields[1], fields[0], uint32(peers))
		},
		end: func() error {
			if open {
				return errNoTrailer
			}
			return nil
		},
	}
}
