package archivetest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/ark/warts"
)

// A File is a file of traces, or any other file in their folders.
type File struct {
	Kind    archive.Kind
	Name    string
	Content []byte
	Date    time.Time // selects the file's folder: for Team the start of its cycle, else any day of its month
	Team    int       // default 1
}

// Generate makes up a monitor's file of a day, with n traces a minute apart from midnight on.
func Generate(kind archive.Kind, monitor string, day time.Time, n int) File {
	day = day.UTC().Truncate(24 * time.Hour)
	starts := make([]time.Time, n)
	for i := range starts {
		starts[i] = day.Add(time.Duration(i) * time.Minute)
	}
	date := day.Format("20060102")
	name := map[archive.Kind]string{
		archive.Team:   fmt.Sprintf("%s.team-probing.c%06d.%s", monitor, day.Unix()/86400, date),
		archive.Prefix: fmt.Sprintf("%s.%s.%d", monitor, date, day.Unix()),
		archive.IPv6:   fmt.Sprintf("topo-v6.l8.%s.%d.%s", date, day.Unix(), monitor),
	}[kind]
	return File{Kind: kind, Name: name + ".warts.gz", Content: Traces(kind, starts...), Date: day}
}

// Traces returns the content of a file with one made-up trace of three hops for each start time.
func Traces(kind archive.Kind, starts ...time.Time) []byte {
	address := func(network byte, n int) netip.Addr {
		if kind == archive.IPv6 {
			return netip.AddrFrom16([16]byte{0x2a, network, byte(n >> 8), byte(n), 15: 1})
		}
		return netip.AddrFrom4([4]byte{network, byte(n >> 8), byte(n), 1})
	}
	timeExceeded := map[bool]uint8{false: 11, true: 3}[kind == archive.IPv6]
	var content bytes.Buffer
	encoder := warts.NewEncoder(&content)
	for i, start := range starts {
		trace := warts.Trace{Source: address(11, 0), Destination: address(13, i), Method: warts.ICMPEchoParis, Start: start}
		for ttl := range uint8(3) {
			trace.Hops = append(trace.Hops, warts.Hop{Addr: address(12, int(ttl)), ProbeTTL: ttl + 1, ICMPType: timeExceeded, RTT: time.Millisecond})
		}
		if err := encoder.Encode(&trace); err != nil {
			panic(err) // happens only for a start time that warts cannot hold
		}
	}
	return compress(content.Bytes())
}

func compress(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content) // a buffer cannot fail
	_ = w.Close()
	return out.Bytes()
}

// Add puts files into the archive, or replaces them. It may be called at any time.
func (s *Server) Add(files ...File) {
	for _, f := range files {
		s.put(s.base+s.options.Layout.folderOf(f)+f.Name, f.Content, f.Kind != archive.IPv6 && !s.options.EmbargoFrom.IsZero() && !f.Date.Before(s.options.EmbargoFrom))
	}
}

// AddPrefixes adds a pfx2as file that covers the made-up traces of a kind, and returns its name.
func (s *Server) AddPrefixes(kind archive.Kind, snapshot time.Time) string {
	folder, collector, content := "routeviews-prefix2as", "rv2", "11.0.0.0\t8\t11\n12.0.0.0\t8\t12\n13.0.0.0\t8\t13\n"
	if kind == archive.IPv6 {
		folder, collector, content = "routeviews6-prefix2as", "rv6", "2a0b::\t16\t11\n2a0c::\t16\t12\n2a0d::\t16\t13\n"
	} else if snapshot.Before(time.Date(2008, 3, 28, 0, 0, 0, 0, time.UTC)) {
		collector = "oix"
	}
	snapshot = snapshot.UTC()
	name := fmt.Sprintf("routeviews-%s-%s.pfx2as.gz", collector, snapshot.Format("20060102-1504"))
	s.put("/datasets/routing/"+folder+snapshot.Format("/2006/01/")+name, compress([]byte(content)), false)
	return name
}

// A Layout is the arrangement of folders on one of CAIDA's hosts.
type Layout uint8

// The layouts.
const (
	Public     Layout = iota // publicdata.caida.org
	Restricted               // data.caida.org, where a team's years are in daily/
	Former                   // topo-data.caida.org
)

func (l Layout) folderOf(f File) string {
	date := f.Date.UTC()
	switch {
	case f.Kind == archive.IPv6:
		return "ipv6/probe-data/" + date.Format("2006/01/")
	case f.Kind == archive.Prefix && l == Former:
		return "prefix-probing/" + date.Format("2006/01/")
	case f.Kind == archive.Prefix:
		return "ipv4/prefix-probing/" + date.Format("2006/01/")
	}
	team := [...]string{"ipv4/probe-data/team-%d/", "ipv4/probe-data/team-%d/daily/", "team-probing/list-7.allpref24/team-%d/daily/"}[l]
	return fmt.Sprintf(team, max(f.Team, 1)) + date.Format("2006/cycle-20060102/")
}
