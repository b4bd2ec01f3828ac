package traces

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/jsonread"
	"github.com/mpat-go/mpat/internal/scamperjson"
	"github.com/mpat-go/mpat/schema"
)

func init() { formats = append(formats, scamperJSONFormat{}) }

type scamperJSONFormat struct{}

func (scamperJSONFormat) String() string { return "scamper's JSON, also as M-Lab writes it" }

func (scamperJSONFormat) matches(f *file) bool {
	return slices.Contains([]string{"cycle-start", "cycle-stop", "trace", "tracelb"}, f.shape.Type) ||
		f.shape.Has("type") && f.shape.Has("userid") || // another of scamper's measurements
		f.shape.Has("UUID", "CycleStart")
}

func (scamperJSONFormat) read(f *file) error {
	stream := scamperStream{clues: f.clues}
	return readRecords(f, "record", stream.plan)
}

// A scamperStream tracks the cycle and metadata records of a file, which say what host made the traces
// that follow.
type scamperStream struct {
	clues   nameClues
	json    jsonread.Decoder
	decoder scamperjson.Decoder

	fromMLab bool
	hosts    map[string]openCycles // by host name
	traced   bool                  // a trace has come since the last cycle started
}

type openCycles struct {
	count  int
	latest warts.Cycle
}

type scamperStep = func(*scamperjson.Decoder, *batch) error

func failWith(err error) scamperStep { return func(*scamperjson.Decoder, *batch) error { return err } }

func (s *scamperStream) plan(record []byte) scamperStep {
	switch kind := s.json.TypeOf(record); kind {
	case "":
		return s.planMLab(record)
	case "cycle-start":
		return failWith(s.startCycle(record))
	case "cycle-stop":
		return failWith(s.stopCycle(record))
	case "trace", "tracelb":
		return s.planTrace(record, kind == "tracelb")
	default:
		return func(_ *scamperjson.Decoder, b *batch) error {
			b.counts[warts.SkippedRecords(kind)]++
			return nil
		}
	}
}

// planMLab handles a record without a type. In M-Lab's older files, that is the metadata at the start.
// In its newer files, it is a single object that holds the metadata, the cycle and the trace.
func (s *scamperStream) planMLab(record []byte) scamperStep {
	var hasMetadata bool
	var cycle, trace []byte
	s.json.ResetBytes(record)
	err := s.json.Object(func(key []byte) (err error) {
		switch string(key) {
		case "CycleStart":
			cycle, err = s.json.Raw()
			return err
		case "Trace", "Tracelb":
			trace, err = s.json.Raw()
			return err
		case "UUID", "Metadata":
			hasMetadata = true
		}
		return s.json.Skip()
	})
	if err == nil && !hasMetadata && trace == nil {
		err = errors.New(`it has no "type"`)
	}
	s.fromMLab, s.hosts = true, nil
	if err == nil && cycle != nil {
		err = s.startCycle(cycle)
	}
	if err != nil || trace == nil {
		return failWith(err)
	}
	step := s.planTrace(trace, s.json.TypeOf(trace) == "tracelb")
	s.fromMLab, s.hosts = false, nil
	return step
}

// startCycle records a cycle-start. If only one host has an open cycle and it has made traces, the new
// cycle replaces it. Such a cycle-start usually begins another file, and concatenated files may lack
// their cycle-stop records.
func (s *scamperStream) startCycle(record []byte) error {
	cycle, err := s.decoder.Cycle(record)
	if s.hosts == nil || s.traced && len(s.hosts) == 1 {
		s.hosts = map[string]openCycles{}
	}
	if len(s.hosts) == jsonread.MaxEntries {
		return fmt.Errorf("over the limit of %d hosts with an open cycle", jsonread.MaxEntries)
	}
	s.hosts[cycle.Hostname], s.traced = openCycles{s.hosts[cycle.Hostname].count + 1, cycle}, false
	return err
}

func (s *scamperStream) stopCycle(record []byte) error {
	cycle, err := s.decoder.Cycle(record)
	if open := s.hosts[cycle.Hostname]; open.count > 1 {
		s.hosts[cycle.Hostname] = openCycles{open.count - 1, open.latest}
	} else {
		delete(s.hosts, cycle.Hostname)
	}
	s.fromMLab = false
	return err
}

// trailingComma matches a JSON syntax error in some of M-Lab's files from 2019.
var trailingComma = regexp.MustCompile(`\],\s*\]`)

func (s *scamperStream) planTrace(record []byte, isMultipath bool) scamperStep {
	s.traced = true
	// Unlike in warts, a JSON trace does not name its cycle. The cycle is known only if just one host
	// has open cycles.
	var cycle warts.Cycle
	fromMLab, severalHosts := s.fromMLab, len(s.hosts) > 1
	if !severalHosts {
		for _, open := range s.hosts {
			cycle = open.latest
		}
	}
	monitorOf := func(named *warts.List, b *batch) monitor {
		if fromMLab {
			return monitor{platform: schema.MLab, name: cycle.Hostname}
		}
		if severalHosts && named == nil {
			b.counts[TracesOfUnknownHost]++
		}
		return identifyMonitor(s.clues, warts.List{Name: valueOf(cycle.List).Name, Monitor: valueOf(named).Monitor}, cycle)
	}
	if !isMultipath {
		return func(decoder *scamperjson.Decoder, b *batch) error {
			t, err := decoder.Trace(record)
			if err == nil {
				b.addScamper(t, monitorOf(t.List, b))
			}
			return err
		}
	}
	return func(decoder *scamperjson.Decoder, b *batch) error {
		t, err := decoder.Multipath(record)
		if err != nil && !jx.Valid(record) && trailingComma.Match(record) {
			b.counts[RepairedRecords]++
			t, err = decoder.Multipath(trailingComma.ReplaceAll(record, []byte("]]")))
		}
		if err == nil {
			b.addMultipath(t, monitorOf(t.List, b))
		}
		return err
	}
}
