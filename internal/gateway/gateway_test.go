package gateway_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/gateway"
)

func TestAnInsertArrivesWholeThoughItsClientLeaves(t *testing.T) {
	const size = 32 << 20 // more than the sockets can buffer
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	received := make(chan int64, 1)
	slowEngine := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.ContentLength == size {
			leave()
			time.Sleep(50 * time.Millisecond)
			n, _ := io.Copy(io.Discard, r.Body)
			received <- n
		}
	}))
	defer slowEngine.Close()
	g := gateway.Gateway{Locate: func(context.Context) (engine.Address, error) {
		return engine.Address{HTTPPort: slowEngine.Listener.Addr().(*net.TCPAddr).Port}, nil
	}}
	g.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(make([]byte, size))))
	assert.EqualValues(t, size, <-received)
}
