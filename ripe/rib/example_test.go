package rib_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/rib"
)

func ExampleFiles() {
	routes, err := mpat.Collect(context.Background(), rib.Files("testdata/example.pfx2as"))
	if err != nil {
		log.Fatal(err)
	}
	for _, route := range routes {
		fmt.Println(route.Prefix, route.Origins, route.Set)
	}
	// Output:
	// 192.0.2.0/24 [64496] []
	// 198.51.100.0/24 [64497 64498] []
	// 2001:db8::/32 [] [64499 64500]
}
