package retinatest_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/retina/retinatest"
)

func Example() {
	fies := retinatest.Generate(1, 2)
	server := retinatest.NewServer(retinatest.Script{retinatest.Send(fies[0]), retinatest.Skip(5), retinatest.Send(fies[1])})
	defer server.Close()

	client, _ := retina.NewClient(retina.Options{Endpoint: server.URL})
	received, err := mpat.Collect(context.Background(), client.FIEs())
	fmt.Println(received[0].SequenceNumber, received[1].SequenceNumber, err)
	// Output: 0 6 <nil>
}

func TestLiveDropsTheOldestForAClientThatIsBehind(t *testing.T) {
	fies := retinatest.Generate(1, 1000)
	server := retinatest.NewServer(retinatest.Script{retinatest.Live(1e9, 10, fies...)})
	defer server.Close()
	response, err := http.Get(server.URL)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Less(t, bytes.Count(body, []byte("\n")), 100)
	assert.True(t, bytes.HasSuffix(body, []byte(retinatest.Line(fies[999])+"\n")))
}
