package rib

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"sort"
	"strings"
)

// A tally collects the origins of each prefix and counts their peers, for formats in which a
// prefix can appear anywhere in the file, any number of times. The zero value is empty.
type tally struct {
	sightings sightings
	merged    int  // the number of sightings after the last merge
	hasPeers  bool // the file says how many peers see an origin
}

// A sighting says that some peers see an AS as an origin of a prefix. It has no
// pointers and takes 32 bytes, because a full table has millions.
type sighting struct {
	prefix packedPrefix
	inSet  bool
	group  uint16
	asn    uint32
	// peers is a bit set of the peers numbered 64*group to 64*group+63, so that a peer that
	// appears twice counts once. If group is countedPeers, it is a plain count instead.
	peers uint64
}

const (
	countedPeers = math.MaxUint16
	maxPeers     = 1 << 20
	maxSightings = 1 << 24

	// recentSightings is how many of the latest sightings add searches for one with the same
	// origin. A prefix's entries are nearly always adjacent, and have few origins.
	recentSightings = 8
)

// A packedPrefix is a prefix in 17 bytes, where a [netip.Prefix] takes 32.
type packedPrefix struct {
	addr   [16]byte
	length uint8 // plus ipv4Lengths for IPv4
}

const ipv4Lengths = 129

func pack(prefix netip.Prefix) packedPrefix {
	p := packedPrefix{prefix.Addr().As16(), uint8(prefix.Bits())}
	if prefix.Addr().Is4() {
		p.length += ipv4Lengths
	}
	return p
}

func (p packedPrefix) unpack() netip.Prefix {
	if p.length >= ipv4Lengths {
		return netip.PrefixFrom(netip.AddrFrom16(p.addr).Unmap(), int(p.length-ipv4Lengths))
	}
	return netip.PrefixFrom(netip.AddrFrom16(p.addr), int(p.length))
}

func (s *sighting) compare(other *sighting) int {
	if s.prefix != other.prefix {
		return s.prefix.unpack().Compare(other.prefix.unpack())
	}
	return cmp.Or(cmp.Compare(s.asn, other.asn), cmp.Compare(s.group, other.group))
}

// absorb adds the peers of another sighting to s if both have the same prefix, AS and group.
// It reports whether they do.
func (s *sighting) absorb(other *sighting) bool {
	if s.asn != other.asn || s.group != other.group || s.prefix != other.prefix {
		return false
	}
	s.inSet = s.inSet && other.inSet
	if s.group == countedPeers {
		s.peers = min(s.peers+other.peers, math.MaxUint32)
	} else {
		s.peers |= other.peers
	}
	return true
}

func (s *sighting) count() uint32 {
	if s.group == countedPeers {
		return uint32(s.peers)
	}
	return uint32(bits.OnesCount64(s.peers))
}

// addPeer records that one peer, numbered from 0, sees an origin.
func (t *tally) addPeer(prefix packedPrefix, asn uint32, inSet bool, peer int) error {
	t.hasPeers = true
	return t.add(&sighting{prefix: prefix, asn: asn, inSet: inSet, group: uint16(peer / 64), peers: 1 << (peer % 64)})
}

// addText records a line of a text table. Peers is 0 if the line does not say.
func (t *tally) addText(prefix, origins string, peers uint32) error {
	// These tables put braces around an AS set, so "15,169" is not a set but a number with a
	// thousands separator.
	if strings.ContainsAny(origins, ",.") && !strings.HasPrefix(origins, "{") {
		return fmt.Errorf("%.60q is not an AS number", origins)
	}
	route, err := parseRoute(prefix, origins)
	if err != nil {
		return err
	}
	t.hasPeers = t.hasPeers || peers > 0
	for i, asn := range slices.Concat(route.Origins, route.Set) {
		s := sighting{prefix: pack(route.Prefix), asn: asn, inSet: i >= len(route.Origins), group: countedPeers, peers: uint64(peers)}
		if err := t.add(&s); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) add(s *sighting) error {
	n := t.sightings.Len()
	for i := n - 1; i >= max(0, n-recentSightings); i-- {
		if t.sightings.at(i).absorb(s) {
			return nil
		}
	}
	// In a file that is ordered by peer, a prefix's entries are far apart and the search above
	// misses them. Merge whenever the list has doubled, to bound its memory.
	if n >= 2*max(t.merged, pageSize) || n == maxSightings {
		if t.merge(); t.merged > maxSightings*7/8 {
			return fmt.Errorf("the table is over the limit of %d MiB in memory", maxSightings*32>>20)
		}
	}
	t.sightings.push(s)
	return nil
}

// merge sorts the sightings, and joins those of one origin and group.
func (t *tally) merge() {
	sort.Sort(&t.sightings)
	kept := 0
	for i := range t.sightings.Len() {
		if s := t.sightings.at(i); kept == 0 || !t.sightings.at(kept-1).absorb(s) {
			*t.sightings.at(kept) = *s
			kept++
		}
	}
	t.sightings.length, t.merged = kept, kept
}

// An origin is the sum of the sightings of one AS for one prefix.
type origin struct {
	asn, peers uint32
	inSet      bool // the AS appears only in AS sets, never as a path's single origin
}

// routes passes on a route for each prefix, in ascending order.
func (t *tally) routes(emit func(Route) error) error {
	t.merge()
	var origins []origin
	for i := range t.merged {
		s := t.sightings.at(i)
		if len(origins) == 0 || origins[len(origins)-1].asn != s.asn {
			origins = append(origins, origin{asn: s.asn, inSet: true})
		}
		last := &origins[len(origins)-1]
		last.peers, last.inSet = last.peers+s.count(), last.inSet && s.inSet
		if len(origins) > maxOrigins {
			return tooManyOrigins(s.prefix.unpack())
		}
		if i+1 == t.merged || t.sightings.at(i+1).prefix != s.prefix {
			if err := emit(t.route(s.prefix.unpack(), origins)); err != nil {
				return err
			}
			origins = origins[:0]
		}
	}
	return nil
}

// route builds a prefix's route. Origins that more peers see come first, and ties go to the
// lower AS number.
func (t *tally) route(prefix netip.Prefix, origins []origin) Route {
	slices.SortStableFunc(origins, func(a, b origin) int { return cmp.Compare(b.peers, a.peers) })
	route := Route{Prefix: prefix}
	for _, inSet := range []bool{false, true} {
		for _, o := range origins {
			switch {
			case o.inSet != inSet:
				continue
			case inSet:
				route.Set = append(route.Set, o.asn)
			default:
				route.Origins = append(route.Origins, o.asn)
			}
			if t.hasPeers {
				route.Peers = append(route.Peers, o.peers)
			}
		}
	}
	return route
}

const pageSize = 1 << 12

// sightings is a list that grows by pages. A slice would need twice the memory
// each time it grew.
type sightings struct {
	pages  []*[pageSize]sighting
	length int
}

func (l *sightings) at(i int) *sighting { return &l.pages[i/pageSize][i%pageSize] }

func (l *sightings) push(s *sighting) {
	if l.length == len(l.pages)*pageSize {
		l.pages = append(l.pages, new([pageSize]sighting))
	}
	*l.at(l.length) = *s
	l.length++
}

func (l *sightings) Len() int           { return l.length }
func (l *sightings) Less(i, j int) bool { return l.at(i).compare(l.at(j)) < 0 }
func (l *sightings) Swap(i, j int)      { *l.at(i), *l.at(j) = *l.at(j), *l.at(i) }
