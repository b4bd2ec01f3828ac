package archivetest

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Options says how the archive behaves. The zero value is a public one with no embargo.
type Options struct {
	Layout             Layout
	Username, Password string // if set, everything but the pfx2as files needs this login

	// EmbargoFrom hides the IPv4 files in folders of that date and later.
	EmbargoFrom time.Time
	// ForbidEmbargoed lists the folders that have only such files, and answers 403 for them.
	ForbidEmbargoed bool

	Checksums    Checksums
	NoRanges     bool // ignore Range, and send no Content-Length
	GzipEncoding bool // label .gz files with Content-Encoding: gzip
	MaxRequests  int  // at once, beyond which the answer is 429; default no limit
}

// Checksums says what a folder's md5.md5 looks like.
type Checksums uint8

// The forms of md5.md5.
const (
	NoChecksums Checksums = iota
	NameFirst
	HashFirst // as md5sum writes it
)

// A Server listens on loopback. It is safe for concurrent use.
type Server struct {
	URL string // for archive.Options.Endpoint

	server  *httptest.Server
	options Options
	base    string

	mu       sync.Mutex
	files    map[string]stored // by path
	faults   map[string][]Fault
	requests []Request
	running  int
}

type stored struct {
	content   []byte
	embargoed bool
}

// A Request is one that the server got.
type Request struct {
	Path     string
	Range    string // the header
	HasLogin bool
}

// NewServer starts an empty archive.
func NewServer(options Options) *Server {
	s := &Server{options: options, base: "/datasets/topology/ark/", files: map[string]stored{}, faults: map[string][]Fault{}}
	if options.Layout == Former {
		s.base = "/"
	}
	s.server = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.server.URL + s.base
	return s
}

// Close cuts all connections and stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Requests returns the requests so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) put(path string, content []byte, embargoed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = stored{content, embargoed}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	content, fault := s.begin(r)
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running--
	}()
	if strings.HasSuffix(r.URL.Path, ".gz") && content != nil {
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(content)))
		if s.options.GzipEncoding && fault.answer == nil {
			w.Header().Set("Content-Encoding", "gzip")
		}
	}
	switch {
	case fault.answer != nil:
		fault.answer(w, r, content)
	case s.options.NoRanges:
		sendStart(w, content, len(content))
	default:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

// begin records a request, and finds its content and any fault or refusal.
func (s *Server) begin(r *http.Request) (content []byte, _ Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	username, password, hasLogin := r.BasicAuth()
	s.requests = append(s.requests, Request{r.URL.Path, r.Header.Get("Range"), hasLogin})
	s.running++
	switch o := s.options; {
	case o.MaxRequests > 0 && s.running > o.MaxRequests:
		return nil, Throttle(0)
	case o.Username != "" && (username != o.Username || password != o.Password) && !strings.HasPrefix(r.URL.Path, "/datasets/routing/"):
		return nil, Status(http.StatusUnauthorized)
	}
	content, status := s.find(r.URL.Path)
	if status != http.StatusOK {
		return nil, Status(status)
	}
	name := path.Base(r.URL.Path)
	if strings.HasSuffix(r.URL.Path, "/") {
		name += "/"
	}
	if faults := s.faults[name]; len(faults) > 0 {
		s.faults[name] = faults[1:]
		return content, faults[0]
	}
	return content, Fault{}
}

func (s *Server) find(address string) (content []byte, status int) {
	if f, ok := s.files[address]; ok && !f.embargoed {
		return f.content, http.StatusOK
	}
	folder, name := path.Split(address)
	sizes, public := map[string]int{}, false // of the folder's entries
	var checksums []byte
	for _, file := range slices.Sorted(maps.Keys(s.files)) {
		f := s.files[file]
		rest, inside := strings.CutPrefix(file, folder)
		first := strings.SplitAfter(rest, "/")[0]
		if !inside || f.embargoed && !s.options.ForbidEmbargoed {
			continue
		}
		sizes[first], public = len(f.content), public || !f.embargoed || strings.Count(rest, "/") > 1
		if first == rest && s.options.Checksums != NoChecksums {
			format := map[Checksums]string{NameFirst: "%[1]s %[2]x\n", HashFirst: "%[2]x  %[1]s\n"}[s.options.Checksums]
			checksums = fmt.Appendf(checksums, format, rest, md5.Sum(f.content))
			sizes["md5.md5"] = len(checksums)
		}
	}
	switch {
	case len(sizes) > 0 && !public:
		return nil, http.StatusForbidden
	case len(sizes) > 0 && name == "":
		return listing(folder, sizes), http.StatusOK
	case checksums != nil && name == "md5.md5":
		return checksums, http.StatusOK
	}
	return nil, http.StatusNotFound
}

// listing is Apache's index: sorting links, a parent link, shortened names, rounded sizes and a README.
func listing(folder string, sizes map[string]int) []byte {
	page := fmt.Appendf(nil, `<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 3.2 Final//EN">
<html><head><title>Index of %[1]s</title></head><body><h1>Index of %[1]s</h1>
<pre><a href="?C=N;O=D">Name</a> <a href="?C=M&amp;O=A">Last modified</a> <a href="?C=S;O=A">Size</a><hr><a href="%[2]s">Parent Directory</a>
`, folder, strings.TrimSuffix(path.Dir(path.Clean(folder)), "/")+"/")
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		page = fmt.Appendf(page, "<a href=\"%s\">%.20s..&gt;</a> 2020-01-01 00:00  %dK\n", name, name, sizes[name]/1024)
	}
	return append(page, `<hr></pre><p>See the <a href="https://example.invalid/aua/">acceptable use agreement</a>.</p></body></html>`+"\n"...)
}
