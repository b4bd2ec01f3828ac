package irisapi_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"

	"github.com/mpat-go/mpat/iris/irisapi"
)

func Example() {
	// This stands in for Iris. Package iristest has a whole fake, which needs a ClickHouse.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			fmt.Fprint(w, `{"access_token": "token"}`)
			return
		}
		fmt.Fprint(w, `{"results": [
			{"uuid": "11111111-1111-4111-8111-111111111111", "tags": ["zeph"], "state": "finished", "creation_time": "2026-06-01T08:00:00"},
			{"uuid": "22222222-2222-4222-8222-222222222222", "tags": ["ipv6"], "state": "finished", "creation_time": "2026-06-01T06:00:00"}]}`)
	}))
	defer server.Close()

	client, err := irisapi.NewClient(irisapi.Options{Endpoint: server.URL, Username: "me@example.org", Password: "password"})
	if err != nil {
		panic(err)
	}
	measurements, err := client.Measurements(context.Background(), irisapi.Query{}.Tagged(regexp.MustCompile("zeph")))
	if err != nil {
		panic(err)
	}
	for _, m := range measurements {
		fmt.Println(m.UUID, m.Created)
	}
	// Output: 11111111-1111-4111-8111-111111111111 2026-06-01 08:00:00 +0000 UTC
}
