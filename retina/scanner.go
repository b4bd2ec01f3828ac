package retina

import (
	"bytes"
	"math"
	"net/netip"
	"time"
)

// A scanner reads lines that are formatted exactly as the server writes them: the same keys in
// the same order, no spaces, no escapes, and times in UTC. It is many times as fast as a JSON
// parser. It gives up on any other line, even if that is valid JSON.
type scanner struct {
	rest   []byte
	failed bool
	day    [len("2006-01-02T")]byte
	dayAt  int64 // the Unix time at which day, the last date that was parsed, begins
}

// scan fills in all of m except the agent's name, which it returns as a subslice of line.
func (s *scanner) scan(line []byte, m *message) (name []byte, ok bool) {
	s.rest, s.failed = line, false
	s.expect(`{"agent":{"agent_id":"`)
	name = s.text()
	s.expect(`"},"probing_directive_id":`)
	m.DirectiveID = s.number(math.MaxUint64)
	s.expect(`,"ip_version":`)
	s.number(math.MaxUint8)
	s.expect(`,"protocol":`)
	m.Protocol = uint8(s.number(math.MaxUint8))
	if s.accept(`,"source_address":"`) {
		m.Source = s.addr()
		s.expect(`"`)
	}
	s.expect(`,"destination_address":"`)
	m.Destination = s.addr()
	s.expect(`"`)
	if s.accept(`,"near_info":{"probe_ttl":`) {
		s.reply(&m.Near)
	}
	if s.accept(`,"far_info":{"probe_ttl":`) {
		s.reply(&m.Far)
	}
	s.expect(`,"production_timestamp":"`)
	m.Produced = s.time()
	s.expect(`Z","sequence_number":`)
	m.Sequence = s.number(math.MaxUint64)
	s.expect(`}`)
	return name, !s.failed && len(s.rest) == 0
}

func (s *scanner) reply(r *reply) {
	r.TTL = uint8(s.number(math.MaxUint8))
	s.expect(`,"reply_address":"`)
	r.Addr = s.addr()
	s.expect(`","sent_timestamp":"`)
	r.Sent = s.time()
	s.expect(`Z","received_timestamp":"`)
	r.Received = s.time()
	s.expect(`Z"}`)
}

func (s *scanner) accept(text string) bool {
	if len(s.rest) < len(text) || string(s.rest[:len(text)]) != text {
		return false
	}
	s.rest = s.rest[len(text):]
	return true
}

func (s *scanner) expect(text string) {
	if !s.accept(text) {
		s.failed = true
	}
}

// text returns the bytes up to the next quote. The scan fails unless they are printable ASCII
// without escapes.
func (s *scanner) text() []byte {
	text := s.rest[:max(0, bytes.IndexByte(s.rest, '"'))]
	s.rest = s.rest[len(text):]
	for _, c := range text {
		if c < ' ' || c > '~' || c == '\\' {
			s.failed = true
		}
	}
	return text
}

// digits reads a decimal number and returns its length too.
func (s *scanner) digits() (value uint64, length int) {
	const most = "18446744073709551615"
	r := s.rest
	for ; length < len(r) && r[length]-'0' <= 9; length++ {
		value = 10*value + uint64(r[length]-'0')
	}
	if length == 0 || length > len(most) || length == len(most) && string(r[:length]) > most {
		s.failed = true
	}
	s.rest = r[length:]
	return value, length
}

// number reads a decimal number no greater than most. It refuses leading zeros, as JSON does.
func (s *scanner) number(most uint64) uint64 {
	start := s.rest
	value, length := s.digits()
	if value > most || length > 1 && start[0] == '0' {
		s.failed = true
	}
	return value
}

// ipv4 reads a dotted address up to a quote. It avoids allocating the string that
// netip.ParseAddr would need.
func (s *scanner) ipv4() (_ netip.Addr, ok bool) {
	var packed, octet uint32
	dots, start := 0, 0
	for i, c := range s.rest {
		if c-'0' <= 9 {
			if octet = 10*octet + uint32(c-'0'); octet > math.MaxUint8 || i > start && octet < 10 {
				break
			}
			continue
		}
		packed = packed<<8 | octet
		if i > start && c == '"' && dots == 3 {
			s.rest = s.rest[i:]
			return netip.AddrFrom4([4]byte{byte(packed >> 24), byte(packed >> 16), byte(packed >> 8), byte(packed)}), true
		}
		if i == start || c != '.' {
			break
		}
		dots, start, octet = dots+1, i+1, 0
	}
	return netip.Addr{}, false
}

func (s *scanner) addr() netip.Addr {
	if addr, ok := s.ipv4(); ok {
		return addr
	}
	var addr netip.Addr
	if addr.UnmarshalText(s.text()) != nil {
		s.failed = true
	}
	return addr
}

// time reads an RFC 3339 time, and stops before its zone.
func (s *scanner) time() time.Time {
	const date, length = len(s.day), len("2006-01-02T15:04:05")
	r := s.rest
	if len(r) < length || r[date+2] != ':' || r[date+5] != ':' || !s.enterDay([date]byte(r)) {
		s.failed = true
		return time.Time{}
	}
	seconds := s.dayAt + 3600*s.twoDigits(r[date:], 23) + 60*s.twoDigits(r[date+3:], 59) + s.twoDigits(r[date+6:], 59)
	s.rest = r[length:]
	var nanoseconds uint64
	if s.accept(".") {
		var places int
		if nanoseconds, places = s.digits(); places > 9 {
			s.failed = true
		}
		for ; places < 9; places++ {
			nanoseconds *= 10
		}
	}
	return time.Unix(seconds, int64(nanoseconds)).UTC()
}

// enterDay sets s.day and s.dayAt, and reports whether the date is valid. It parses the date
// only if it differs from the previous one.
func (s *scanner) enterDay(day [len("2006-01-02T")]byte) bool {
	if day == s.day && day[0] != 0 {
		return true
	}
	start, err := time.Parse("2006-01-02T", string(day[:]))
	if err == nil {
		s.day, s.dayAt = day, start.Unix()
	}
	return err == nil
}

// twoDigits reads a number of two digits that is no greater than most.
func (s *scanner) twoDigits(text []byte, most int64) int64 {
	tens, ones := int64(text[0]-'0'), int64(text[1]-'0')
	if ones > 9 || 10*tens+ones > most {
		s.failed = true
	}
	return 10*tens + ones
}
