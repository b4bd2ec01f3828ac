package rib

// CAIDA's pfx2as has a line for each prefix: address, length and origins.
func init() {
	register("pfx2as", textFormat{
		fits: func(l line) bool {
			fields := l.fields()
			return len(fields) == 3 && isAddr(fields[0])
		},
		newParser: func(to *table) lineParser {
			return lineParser{row: func(l line) error {
				fields, err := l.columns("address", "length", "origins")
				if err != nil {
					return err
				}
				route, err := parseRoute(fields[0]+"/"+fields[1], fields[2])
				if err != nil || l.unended { // a line that may be cut must not become a route
					return err
				}
				return to.add(route)
			}}
		},
	})
}
