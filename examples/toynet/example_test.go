package toynet_test

import (
	"fmt"
	"time"

	"github.com/mpat-go/mpat/examples/toynet"
)

func ExampleMeasurements() {
	for _, m := range toynet.Measurements() { // each is ready for iristest.Server.Add
		fmt.Println(m.Created.Format(time.DateOnly), m.Agents[0].Hostname, m.Agents[0].PublicIPv4)
	}
	// Output:
	// 2026-06-01 paris 11.1.200.2
	// 2026-06-02 paris 11.1.200.2
	// 2026-06-03 paris 11.1.200.2
}
