package rib

import "encoding/binary"

// The codes of BGP path attributes (RFC 4271 and 6793).
const (
	attrASPath        = 2
	attrAggregator    = 7
	attrAS4Path       = 17
	attrAS4Aggregator = 18
)

// The kinds of segments in an AS path.
const (
	segmentSet            = 1
	segmentSequence       = 2
	segmentConfedSequence = 3
	segmentConfedSet      = 4
)

// asTrans stands for a 4-byte AS where there is room for only two bytes.
const asTrans = 23456

// pathOrigins is the end of an AS path: its last AS, or the members of its final set.
type pathOrigins struct {
	ases      []byte // empty if the path is absent, empty or malformed
	asSize    int    // bytes per AS
	malformed bool
}

// at returns the AS that starts at a byte of ases.
func (p pathOrigins) at(i int) uint32 {
	if p.asSize == 2 {
		return uint32(binary.BigEndian.Uint16(p.ases[i:]))
	}
	return binary.BigEndian.Uint32(p.ases[i:])
}

// several reports whether the path ends in a set of different ASes.
func (p pathOrigins) several() bool {
	for i := p.asSize; i < len(p.ases); i += p.asSize {
		if p.at(i) != p.at(0) {
			return true
		}
	}
	return false
}

// attribute reads the next of a route's attributes.
func (c *cursor) attribute() (code int, value []byte) {
	const extendedLength = 0x10
	flags, code := c.uint8(), c.uint8()
	if flags&extendedLength != 0 {
		return code, c.take(c.uint16())
	}
	return code, c.take(c.uint8())
}

// pathEnd finds the origins in the attributes of TABLE_DUMP_V2, where ASes have four bytes.
func pathEnd(attributes []byte) pathOrigins {
	c := cursor{rest: attributes}
	for len(c.rest) > 0 {
		if code, value := c.attribute(); code == attrASPath && !c.short {
			end, _ := parsePath(value, 4)
			return end
		}
	}
	return pathOrigins{malformed: c.short}
}

// oldPathEnd finds the origins in the attributes of TABLE_DUMP. In that format AS_PATH has
// 2-byte AS numbers, and an optional AS4_PATH repeats the end of the path with 4-byte numbers.
func oldPathEnd(attributes []byte) pathOrigins {
	var found [attrAS4Aggregator + 1][]byte
	c := cursor{rest: attributes}
	for len(c.rest) > 0 {
		if code, value := c.attribute(); code < len(found) && found[code] == nil {
			found[code] = value
		}
	}
	if c.short {
		return pathOrigins{malformed: true}
	}
	end, length := parsePath(found[attrASPath], 2)
	end4, length4 := parsePath(found[attrAS4Path], 4)
	// If a router without support for 4-byte ASes aggregated the route, AS4_PATH is outdated
	// and must be ignored.
	aggregator := found[attrAggregator]
	outdated := found[attrAS4Aggregator] != nil && len(aggregator) >= 2 && binary.BigEndian.Uint16(aggregator) != asTrans
	if length4 == 0 || length4 > length || outdated {
		return end
	}
	return end4
}

// parsePath returns the end of an AS path, and the path's length as BGP counts it, in which an
// AS set counts as one AS.
func parsePath(path []byte, asSize int) (end pathOrigins, length int) {
	end.asSize = asSize
	for c := (cursor{rest: path}); len(c.rest) > 0; {
		kind, count := c.uint8(), c.uint8()
		ases := c.take(count * asSize)
		switch {
		case c.short, kind < segmentSet, kind > segmentConfedSet:
			return pathOrigins{malformed: true}, 0
		case count == 0, kind == segmentConfedSequence, kind == segmentConfedSet:
		case kind == segmentSequence:
			end.ases, length = ases[len(ases)-asSize:], length+count
		default:
			end.ases, length = ases, length+1
		}
	}
	return end, length
}
