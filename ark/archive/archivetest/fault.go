package archivetest

import (
	"bytes"
	"fmt"
	"net/http"
	"time"
)

// A Fault replaces one answer.
type Fault struct {
	answer func(w http.ResponseWriter, r *http.Request, content []byte)
}

// Fail gives the next requests for a file one fault each. For a folder's listing, the
// name is the folder's with its slash, such as "cycle-20200101/".
func (s *Server) Fail(name string, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[name] = append(s.faults[name], faults...)
}

// Status answers with an error.
func Status(code int) Fault {
	return Fault{func(w http.ResponseWriter, _ *http.Request, _ []byte) { http.Error(w, http.StatusText(code), code) }}
}

// Throttle answers 429, and asks for a wait of whole seconds.
func Throttle(wait time.Duration) Fault {
	return Fault{func(w http.ResponseWriter, r *http.Request, _ []byte) {
		w.Header().Set("Retry-After", fmt.Sprint(int(wait.Seconds())))
		Status(http.StatusTooManyRequests).answer(w, r, nil)
	}}
}

// Redirect sends the client elsewhere.
func Redirect(url string) Fault {
	return Fault{func(w http.ResponseWriter, r *http.Request, _ []byte) { http.Redirect(w, r, url, http.StatusFound) }}
}

// Cut closes the connection after the first n bytes of the content.
func Cut(n int) Fault {
	return Fault{func(w http.ResponseWriter, _ *http.Request, content []byte) {
		sendCut(w, content, n)
		panic(http.ErrAbortHandler)
	}}
}

// Stall sends the first n bytes of the content, and then nothing until the client gives up.
func Stall(n int) Fault {
	return Fault{func(w http.ResponseWriter, r *http.Request, content []byte) {
		sendCut(w, content, n)
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}}
}

// sendCut promises the whole content, as a web server does, and sends its first n bytes.
func sendCut(w http.ResponseWriter, content []byte, n int) {
	if n < len(content) { // else the cut would not show
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	}
	sendStart(w, content, n)
}

func sendStart(w http.ResponseWriter, content []byte, n int) {
	_, _ = w.Write(content[:min(n, len(content))]) // the client may be gone
	_ = http.NewResponseController(w).Flush()
}

// Truncate sends the first n bytes as if they were all, as a proxy may after a cut.
func Truncate(n int) Fault {
	return Fault{func(w http.ResponseWriter, _ *http.Request, content []byte) { sendStart(w, content, n) }}
}

// Corrupt changes a byte in the middle of the content.
func Corrupt() Fault {
	return Fault{func(w http.ResponseWriter, _ *http.Request, content []byte) {
		content = bytes.Clone(content)
		content[len(content)/2] ^= 0x55
		sendStart(w, content, len(content))
	}}
}

// Replace answers 200 with other content, such as a proxy's error page.
func Replace(content []byte) Fault {
	return Fault{func(w http.ResponseWriter, _ *http.Request, _ []byte) { sendStart(w, content, len(content)) }}
}
