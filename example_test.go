package mpat_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
)

func Example() {
	addresses := mpat.Map(mpat.From(mpat.Items("8.8.8.8", "10.0.0.1", "9.9.9.9", "2620:fe::fe")), netip.MustParseAddr)
	public := addresses.Filter(func(a netip.Addr) bool { return !a.IsPrivate() })

	stats, err := public.Rebatch(2, time.Second).Run(context.Background(),
		mpat.SinkFunc[netip.Addr](func(_ context.Context, batch []netip.Addr) error {
			fmt.Println(batch)
			return nil
		}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stats.Read, "read,", stats.Written, "written")
	// Output:
	// [8.8.8.8 9.9.9.9]
	// [2620:fe::fe]
	// 4 read, 3 written
}

func ExampleCount() {
	parsed := mpat.Transform(mpat.From(mpat.Items("8.8.8.8", "eight")), func(ctx context.Context, lines []string) (addrs []netip.Addr, _ error) {
		for _, line := range lines {
			if addr, err := netip.ParseAddr(line); err == nil {
				addrs = append(addrs, addr)
			} else {
				mpat.Count(ctx, "malformed lines", 1)
			}
		}
		return addrs, nil
	})
	stats, err := parsed.Run(context.Background(), mpat.SinkFunc[netip.Addr](func(context.Context, []netip.Addr) error { return nil }))
	fmt.Println(stats.Counts, err)
	// Output: map[malformed lines:1] <nil>
}

func ExampleHTTPError() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	_, err := mpat.Collect(context.Background(), warts.Files(server.URL+"/missing.warts.gz"))
	if status, ok := errors.AsType[*mpat.HTTPError](err); ok {
		fmt.Println(status.StatusCode)
	}
	// Output: 404
}
