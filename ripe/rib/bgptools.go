package rib

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// The table.jsonl of bgp.tools has an object for each origin of a prefix.
func init() {
	register("bgp.tools table.jsonl", textFormat{
		fits: func(l line) bool { return l.isJSON() && strings.Contains(strings.ToUpper(l.text), `"CIDR"`) },
		newParser: func(to *table) lineParser {
			return lineParser{row: func(l line) error {
				var entry struct {
					CIDR string
					ASN  json.Number
					Hits uint32 // the sessions that see the route
				}
				if err := json.Unmarshal([]byte(l.text), &entry); err != nil {
					return fmt.Errorf("not an object with CIDR, ASN and Hits: %w", err)
				}
				if entry.ASN == "" {
					return errors.New("the object has no ASN")
				}
				return to.origins.addText(entry.CIDR, strings.TrimSuffix(entry.ASN.String(), ".0"), entry.Hits)
			}}
		},
	})
}
