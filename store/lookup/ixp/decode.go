package ixp

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/internal/cidr"
	"github.com/mpat-go/mpat/internal/jsonread"
)

// maxEntries bounds the rows, prefixes and addresses of a file. PeeringDB has about a tenth as many.
const maxEntries = 2_000_000

// These tables hold the lines of CAIDA's two lists.
const (
	listTable    = "ixs"
	membersTable = "ix-asns"
)

var (
	peeringDBTables = []string{"ix", "ixlan", "ixpfx", "netixlan"}

	errUnknownForm = errors.New("this is neither PeeringDB's ix, ixlan, ixpfx or netixlan, nor CAIDA's copy of them, nor CAIDA's ixs or ix-asns list")
)

// A row is a row of any of the tables, with only the fields that this package uses.
type row struct {
	id, exchangeID, lanID, asn  uint32
	name, city, country, status string
	prefixes                    []netip.Prefix // for a member, these are single addresses
	idle                        bool           // not operational

	hasASN, hasPrefixes, hasAddresses, hasExchangeID bool
	foreign                                          bool // has a key that none of the four tables has
}

// table infers from a row's keys which of PeeringDB's tables it is from, because the API's response does not say. It
// returns "" if the row is from none of the four.
func (r *row) table() string {
	switch {
	case r.foreign:
	case r.hasASN && r.hasExchangeID:
		return "netixlan"
	case r.hasASN:
	case r.lanID != 0:
		return "ixpfx"
	case r.hasExchangeID:
		return "ixlan"
	case r.name != "":
		return "ix"
	}
	return ""
}

// A reader decodes one file as a stream, since CAIDA's copy is large and most of it is skipped.
type reader struct {
	jsonread.Decoder

	into    *tables
	entries int
}

func (t *tables) read(content io.Reader) error {
	in := bufio.NewReader(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	if first, _ := in.Peek(1); string(first) == "#" { // a failed read fails again below
		t.readComment(in)
	}
	t.rows = map[string][]row{}
	r := reader{into: t}
	r.Reset(in)
	for n := 1; r.Next() == jx.Object; n++ {
		if err := r.record(); err != nil {
			return fmt.Errorf("record %d: %w", n, err)
		}
	}
	// The loop also ends at malformed JSON or a failed read, so check that it has reached the end of the content.
	if err := r.Skip(); !errors.Is(err, io.EOF) || len(t.rows) == 0 {
		if _, readErr := in.Peek(1); readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		return errUnknownForm
	}
	return nil
}

// readComment takes the date from the first line of CAIDA's list.
func (t *tables) readComment(in *bufio.Reader) {
	line, _ := in.ReadString('\n')
	var comment struct {
		Date string `json:"date"`
	}
	if json.Unmarshal([]byte(line[1:]), &comment) == nil {
		t.stated, _ = time.Parse("2006.01.02 15:04:05", comment.Date)
	}
}

// record reads one top-level JSON object: a response of PeeringDB's API, CAIDA's copy of PeeringDB, or a
// line of one of CAIDA's lists.
func (r *reader) record() error {
	var line row
	hasTables := false
	err := r.Object(func(raw []byte) error {
		switch key := string(raw); {
		case key == "data", key == "meta":
			hasTables = true
			return r.answerField("", key)
		case slices.Contains(peeringDBTables, key):
			hasTables = true
			return r.Object(func(inner []byte) error { return r.answerField(key, string(inner)) })
		default:
			return r.field(&line, key)
		}
	})
	switch {
	case err != nil || hasTables:
		return err
	case line.hasExchangeID && line.hasPrefixes:
		return r.add(listTable, line)
	case line.hasExchangeID && line.hasASN && line.hasAddresses:
		return r.add(membersTable, line)
	}
	return errUnknownForm
}

// answerField reads one field of a PeeringDB response. table names the table that the response holds, or is
// empty if that is not known.
func (r *reader) answerField(table, key string) error {
	switch key {
	case "data":
		return r.data(table)
	case "meta":
		return r.Object(func(key []byte) error {
			switch string(key) {
			case "generated":
				seconds, err := r.Float64()
				if seconds >= 1 && seconds < math.MaxUint32 {
					r.into.stated = latest(r.into.stated, time.Unix(int64(seconds), 0).UTC())
				}
				return err
			case "error":
				message, _ := r.Scalar()
				return fmt.Errorf("PeeringDB answered %.200q", message)
			}
			return r.Skip()
		})
	}
	return r.Skip()
}

func (r *reader) data(table string) error {
	n := 0
	return r.Array(func() error {
		n++
		var item row
		if err := r.Object(func(key []byte) error { return r.field(&item, string(key)) }); err != nil {
			return fmt.Errorf("row %d: %v", n, err) //nolint:errorlint // Object would keep only the wrapped cause
		}
		if table == "" {
			if table = item.table(); table == "" {
				return errUnknownForm
			}
		}
		return r.add(table, item)
	})
}

func (r *reader) add(table string, item row) error {
	r.into.rows[table] = append(r.into.rows[table], item)
	return r.countEntry()
}

func (r *reader) countEntry() error {
	if r.entries++; r.entries > maxEntries {
		return fmt.Errorf("the file is over the limit of %d rows, prefixes and addresses", maxEntries)
	}
	return nil
}

func (r *reader) field(item *row, key string) error {
	d := &r.Decoder
	switch key {
	case "id":
		return jsonread.Integer(d, &item.id)
	case "ix_id":
		item.hasExchangeID = true // the id itself cannot show this, as CAIDA's ids start at 0
		return jsonread.Integer(d, &item.exchangeID)
	case "ixlan_id":
		return jsonread.Integer(d, &item.lanID)
	case "asn":
		item.hasASN = true
		return jsonread.Integer(d, &item.asn)
	case "name":
		return r.text(&item.name)
	case "city":
		return r.text(&item.city)
	case "country":
		return r.text(&item.country)
	case "status":
		return r.text(&item.status)
	case "operational":
		operational, err := r.Bool()
		item.idle = !operational
		return err
	case "updated":
		text, err := r.Scalar()
		updated, _ := time.Parse(time.RFC3339, string(text)) // a bad time is harmless: it is only a fallback for the snapshot's date
		r.into.updated = latest(r.into.updated, updated.UTC())
		return err
	case "prefix":
		return r.prefix(item)
	case "prefixes":
		item.hasPrefixes = true
		return r.Object(func([]byte) error { return r.Array(func() error { return r.prefix(item) }) })
	case "ipaddr4", "ipaddr6":
		return r.address(item)
	case "ipv4", "ipv6":
		if item.hasAddresses = true; r.Next() == jx.Array {
			return r.Array(func() error { return r.address(item) })
		}
		return r.address(item)
	case "address1", "fac_id", "role":
		item.foreign = true
	}
	return r.Skip()
}

// text reads a string. Where CAIDA's sources disagree, the value is a list of strings, and text takes the first.
func (r *reader) text(into *string) error {
	if r.Next() == jx.Array {
		return r.Array(func() error {
			if *into != "" {
				return r.Skip()
			}
			return jsonread.Text(&r.Decoder, into)
		})
	}
	err := jsonread.Text(&r.Decoder, into)
	*into = strings.TrimSpace(*into)
	return err
}

func (r *reader) address(item *row) error {
	var addr netip.Addr
	if err := r.Addr(&addr); err != nil || !addr.IsValid() {
		return err
	}
	item.prefixes = append(item.prefixes, cidr.Canonical(netip.PrefixFrom(addr, addr.BitLen())))
	return r.countEntry()
}

func (r *reader) prefix(item *row) error {
	text, err := r.Scalar()
	if err != nil {
		return err
	}
	prefix, err := netip.ParsePrefix(strings.TrimSpace(string(text)))
	if err != nil {
		return fmt.Errorf("%.60q is not a prefix", text)
	}
	item.prefixes = append(item.prefixes, cidr.Canonical(prefix))
	return r.countEntry()
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
