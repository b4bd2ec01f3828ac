package ixp_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mpat-go/mpat/store/lookup/ixp"
)

func Example() {
	list := `{"ix_id": 7, "name": "Example-IX", "prefixes": {"ipv4": ["185.1.0.0/24", "10.0.0.0/24"], "ipv6": []}}`
	networks, err := ixp.Read(context.Background(), strings.NewReader(list))
	if err != nil {
		log.Fatal(err)
	}
	for _, network := range networks {
		fmt.Println(network.Prefix, network.Name)
	}
	// Output: 185.1.0.0/24 Example-IX
}
