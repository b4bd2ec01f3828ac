package iristest

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A Request is a request that the API or the proxy received.
type Request struct {
	Method string
	URI    string // path and query
	SQL    string // empty for the API
}

// IsChunk reports whether the request downloads rows, as opposed to planning a fetch.
func (r Request) IsChunk() bool { return strings.HasSuffix(r.SQL, "FORMAT Native") }

// Requests lists every request that the server has received, in order.
func (s *Server) Requests() (requests []Request) {
	s.locked(func() { requests = slices.Clone(s.requests) })
	return requests
}

// Intercept sets a function that chooses the fault for each later request, or removes it if
// choose is nil. The function is called before the request is authenticated or handled, from
// many goroutines at once. It may block, and may call the server's methods.
func (s *Server) Intercept(choose func(Request) Fault) { s.locked(func() { s.intercept = choose }) }

// A Fault makes one answer fail. The zero Fault leaves the answer unchanged.
type Fault struct {
	Status int    // if set, the answer is this status and a line of text
	Ending Ending // if set, the answer is a success that breaks off in this way
	After  int    // the offset in the uncompressed content at which it breaks off; if negative, counted from the end
}

// An Ending is a way in which an answer breaks off after status 200.
type Ending uint8

// The endings. The three exceptions contain the words "injected fault", and ProxyTimeout has
// chproxy's own message.
const (
	Cut             Ending = iota + 1 // the connection drops, as at the proxy's write timeout
	CleanCut                          // the data stops and the proxy ends its response as usual, as when ClickHouse dies
	Stall                             // nothing more is sent until the client disconnects
	BareException                     // an exception as ClickHouse 22.8 writes it
	MarkedException                   // an exception as ClickHouse 25.1 to 25.10 write it
	TaggedException                   // an exception as ClickHouse 25.11 and later write it
	ProxyTimeout                      // the proxy's one-hour limit, whose text is never compressed
)

const (
	exceptionText = "Code: 241. DB::Exception: injected fault. (MEMORY_LIMIT_EXCEEDED)\n"
	exceptionTag  = "abcdefghijklmnop"
)

// Text returns the error text that the ending sends after the data, or "" if it sends none.
func (e Ending) Text() string {
	switch e {
	case BareException:
		return exceptionText
	case MarkedException:
		return "__exception__\r\n" + exceptionText
	case TaggedException:
		return fmt.Sprintf("\r\n__exception__\r\n%s\r\n%s%d %[1]s\r\n__exception__\r\n", exceptionTag, exceptionText, len(exceptionText))
	case ProxyTimeout:
		return `[ Id: 17A3F0C2B5D4E6F8; User "guesthouse"(1) ]: timeout for user "guesthouse" exceeded: 1h0m0s; query: "SELECT"` + "\n"
	}
	return ""
}

func (s *Server) withFault(w http.ResponseWriter, r *http.Request, sql string, serve http.HandlerFunc) {
	request := Request{Method: r.Method, URI: r.URL.RequestURI(), SQL: sql}
	var choose func(Request) Fault
	s.locked(func() { s.requests, choose = append(s.requests, request), s.intercept })
	var fault Fault
	if choose != nil {
		fault = choose(request)
	}
	switch {
	case fault.Status != 0:
		http.Error(w, "injected fault", fault.Status)
	case fault.Ending != 0:
		plain, whole := r.Clone(r.Context()), httptest.NewRecorder()
		plain.Header.Del("Accept-Encoding")
		parameters := plain.URL.Query()
		parameters.Del("compress")
		plain.URL.RawQuery = parameters.Encode()
		serve(whole, plain)
		maps.Copy(w.Header(), whole.Header())
		if whole.Code != http.StatusOK {
			w.WriteHeader(whole.Code)
			_, _ = whole.Body.WriteTo(w) // fails only if the client has disconnected
			return
		}
		fault.breakOff(w, r, whole.Body.Bytes())
	default:
		serve(w, r)
	}
}

// breakOff sends the content up to f.After, and then the ending. It ignores write errors,
// which only mean that the client has disconnected.
func (f Fault) breakOff(w http.ResponseWriter, r *http.Request, content []byte) {
	if f.After < 0 {
		f.After += len(content)
	}
	var wire bytes.Buffer
	encoding, encoder := newEncoder(r, &wire)
	_, _ = encoder.Write(content[:max(0, min(f.After, len(content)))])
	if f.Ending == ProxyTimeout || f.Ending.Text() == "" {
		_ = encoder.Flush()
		wire.WriteString(f.Ending.Text())
	} else {
		_, _ = io.WriteString(encoder, f.Ending.Text())
		_ = encoder.Close()
	}
	if encoding != "" {
		w.Header().Set("Content-Encoding", encoding)
	}
	if f.Ending == TaggedException {
		w.Header().Set("X-ClickHouse-Exception-Tag", exceptionTag)
	}
	_, _ = wire.WriteTo(w)
	_ = http.NewResponseController(w).Flush()
	if f.Ending == Stall {
		<-r.Context().Done()
	}
	if f.Ending == Stall || f.Ending == Cut {
		panic(http.ErrAbortHandler)
	}
}

type encoder interface {
	io.WriteCloser
	Flush() error
}

// newEncoder returns the Content-Encoding and the compressor that ClickHouse would use for the
// request.
func newEncoder(r *http.Request, out io.Writer) (string, encoder) {
	accepted := r.Header.Get("Accept-Encoding")
	switch {
	case r.URL.Query().Get("compress") == "1":
		return "", &framer{out: out}
	case r.URL.Query().Get("enable_http_compression") != "1":
	case strings.Contains(accepted, "zstd"):
		e, _ := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
		return "zstd", e // the options are valid
	case strings.Contains(accepted, "gzip"):
		return "gzip", gzip.NewWriter(out)
	}
	return "", identity{out}
}

// A framer writes ClickHouse's own compressed frames.
type framer struct {
	bytes.Buffer
	out io.Writer
}

func (f *framer) Close() error { return f.Flush() }

func (f *framer) Flush() error {
	for frame := compress.NewWriter(0, compress.LZ4); f.Len() > 0; {
		if err := frame.Compress(f.Next(1 << 20)); err != nil {
			return err
		}
		if _, err := f.out.Write(frame.Data); err != nil {
			return err
		}
	}
	return nil
}

type identity struct{ io.Writer }

func (identity) Flush() error { return nil }
func (identity) Close() error { return nil }
