package replycsv

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
)

// A cellReader parses one cell into a row. Its error completes the sentence "the cell is ...".
type cellReader func(r *Row, cell string) error

var cellReaders = map[string]cellReader{
	"capture_timestamp": func(r *Row, cell string) error { return readTime(&r.Captured, cell) },
	"probe_protocol":    func(r *Row, cell string) error { return readNumber(&r.Protocol, cell) },
	"probe_src_addr":    func(r *Row, cell string) error { return readAddr(&r.Source, cell) },
	"probe_dst_addr":    func(r *Row, cell string) error { return readAddr(&r.Destination, cell) },
	"probe_src_port":    func(r *Row, cell string) error { return readNumber(&r.SourcePort, cell) },
	"probe_dst_port":    func(r *Row, cell string) error { return readNumber(&r.DestinationPort, cell) },
	"probe_ttl":         func(r *Row, cell string) error { return readNumber(&r.TTL, cell) },
	"quoted_ttl":        func(r *Row, cell string) error { return readNumber(&r.QuotedTTL, cell) },
	"reply_src_addr":    func(r *Row, cell string) error { return readAddr(&r.ReplyAddr, cell) },
	"reply_protocol":    func(r *Row, cell string) error { return readNumber(&r.ReplyProtocol, cell) },
	"reply_icmp_type":   func(r *Row, cell string) error { return readNumber(&r.ICMPType, cell) },
	"reply_icmp_code":   func(r *Row, cell string) error { return readNumber(&r.ICMPCode, cell) },
	"reply_ttl":         func(r *Row, cell string) error { return readNumber(&r.ReplyTTL, cell) },
	"reply_size":        func(r *Row, cell string) error { return readNumber(&r.ReplySize, cell) },
	"reply_mpls_labels": func(r *Row, cell string) error { return readLabels(&r.MPLSLabels, cell) },
	"round":             readRound,
	"rtt":               readRTT,

	// These are optional.
	"probe_flow_label": func(r *Row, cell string) error { return readNumber(&r.FlowLabel, cell) },
	"trace_id":         func(r *Row, cell string) error { r.HasTraceID = true; return readNumber(&r.TraceID, cell) },
	"platform":         func(r *Row, cell string) error { r.Platform = cell; return nil },
	"measurement_id":   func(r *Row, cell string) error { r.MeasurementID = cell; return nil },
	"agent_name":       func(r *Row, cell string) error { r.AgentName = cell; return nil },
	"measurement_uuid": func(r *Row, cell string) error { r.Platform, r.MeasurementID = schema.Iris, cell; return nil },
	"agent_uuid":       func(r *Row, cell string) error { r.Platform, r.AgentName = schema.Iris, cell; return nil },
	"agent_address": func(r *Row, cell string) error {
		if cell == "" {
			return nil
		}
		return readAddr(&r.AgentAddr, cell)
	},
}

// readRound accepts any text as a round, but refuses an empty cell. The round is caracal's last
// column, so an empty cell suggests that the file was truncated.
func readRound(r *Row, cell string) error {
	if cell == "" {
		return errors.New("not a round; the file may be truncated")
	}
	if r.RoundIsText = readNumber(&r.Round, cell) != nil; r.RoundIsText {
		r.Round = 0
	}
	return nil
}

func readRTT(r *Row, cell string) error {
	var tenths uint32
	err := readNumber(&tenths, cell)
	r.RTT = time.Duration(tenths) * fie.DefaultRTTResolution
	return err
}

// readEarlyRTT is like readRTT, but also accepts the decimal milliseconds that caracal wrote before 0.4.24.
func readEarlyRTT(r *Row, cell string) (err error) {
	if !strings.Contains(cell, ".") {
		return readRTT(r, cell)
	}
	if r.RTT, err = time.ParseDuration(cell + "ms"); err != nil || r.RTT < 0 {
		return errors.New("not a duration in milliseconds")
	}
	return nil
}

// readNumber parses a whole number. It accepts "7.0", as pandas writes it, but not "7.000", which may
// mean seven thousand.
func readNumber[T uint8 | uint16 | uint32 | uint64](into *T, cell string) error {
	n, err := strconv.ParseUint(strings.TrimSuffix(cell, ".0"), 10, 64)
	if *into = T(n); err != nil || uint64(*into) != n {
		return fmt.Errorf("not a plain whole number from 0 to %d", ^T(0))
	}
	return nil
}

func readAddr(into *netip.Addr, cell string) (err error) {
	if *into, err = netip.ParseAddr(cell); err != nil {
		return errors.New("not an IP address")
	}
	return nil
}

func readTime(into *time.Time, cell string) error {
	// A smaller number of microseconds would be a time before 1974. Such a number is more likely to be
	// milliseconds, and is refused.
	const leastMicroseconds = 1e14
	var number uint64
	if readNumber(&number, cell) == nil {
		if number >= leastMicroseconds {
			number /= 1e6
		}
		if number <= math.MaxUint32 {
			*into = time.Unix(int64(number), 0).UTC()
			return nil
		}
	}
	for _, layout := range []string{time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, strings.Replace(cell, "T", " ", 1)); err == nil && t.Unix() >= 0 && t.Unix() <= math.MaxUint32 {
			*into = t.Truncate(time.Second).UTC()
			return nil
		}
	}
	return errors.New("neither Unix seconds or microseconds nor a time such as 2022-07-17 22:14:26")
}

var (
	labelText  = regexp.MustCompile(`[(\[](\d+),(\d+),(\d+),(\d+)[)\]]`)
	labelsText = regexp.MustCompile(`^(\[(` + labelText.String() + `,?)*\])?$`)
)

func readLabels(into *[]schema.MPLSLabel, cell string) error {
	if cell == "[]" { // as in most rows
		return nil
	}
	cell = strings.ReplaceAll(cell, " ", "")
	valid := labelsText.MatchString(cell)
	for _, found := range labelText.FindAllStringSubmatch(cell, -1) {
		var l schema.MPLSLabel
		err := errors.Join(readNumber(&l.Label, found[1]), readNumber(&l.Exp, found[2]), readNumber(&l.BottomOfStack, found[3]), readNumber(&l.TTL, found[4]))
		*into, valid = append(*into, l), valid && err == nil
	}
	if !valid {
		return errors.New("not a list such as [(38627,0,1,1)]")
	}
	return nil
}

// readBareLabels reads the lists of label numbers that caracal wrote before 0.6.0.
func readBareLabels(r *Row, cell string) error {
	for label := range strings.FieldsFuncSeq(cell, func(c rune) bool { return strings.ContainsRune("[], ", c) }) {
		var l schema.MPLSLabel
		if readNumber(&l.Label, label) != nil {
			return errors.New("not a list such as [38627,17]")
		}
		r.MPLSLabels = append(r.MPLSLabels, l)
	}
	return nil
}
