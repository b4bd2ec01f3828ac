package toynet

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
)

const (
	flowsPerPrefix = 6
	firstSubnet    = 100 // the third byte of the first /24 that is probed in each network
)

var (
	agents = []struct {
		name string
		home network
	}{{"paris", paris}, {"berlin", berlin}, {"madrid", madrid}}

	targets = []struct {
		network
		subnets byte
	}{{hosting, 2}, {university, 8}, {broadband, 30}}
)

// Measurements returns one measurement for each day, for [iristest.Server.Add]. In each, three
// agents trace six flows to each of 40 prefixes. Every call gives the same replies.
func Measurements() []iristest.Measurement {
	measurements := make([]iristest.Measurement, days)
	for day := range measurements {
		m := &measurements[day]
		m.UUID = uuid.NewSHA1(uuid.Nil, fmt.Append(nil, "toynet", day))
		m.Created, m.Tags = Day(day).Add(2*time.Hour), []string{"daily"}
		for _, agent := range agents {
			m.Agents = append(m.Agents, iristest.Agent{
				UUID: uuid.NewSHA1(uuid.Nil, []byte(agent.name)), Hostname: agent.name, PublicIPv4: agent.home.address(200, 2),
				Data: iristest.Rows(mpat.Items(probe(agent.home, day, m.Created.Add(time.Minute))...)),
			})
		}
	}
	return measurements
}

// probe returns the replies that an agent gets on one day. One in fifty is lost.
func probe(from network, day int, now time.Time) (replies []iris.Result) {
	random := rand.New(rand.NewPCG(uint64(from), uint64(day)))
	for _, to := range targets {
		for subnet := byte(firstSubnet); subnet < firstSubnet+to.subnets; subnet++ {
			for flow := range flowsPerPrefix {
				for i, router := range route(from, to.network, subnet, day, flow) {
					if !router.IsValid() || random.IntN(50) == 0 {
						continue
					}
					ttl := uint8(i + 1)
					replies = append(replies, iris.Result{
						Protocol: 1, Source: netip.MustParseAddr("10.0.0.2"), Destination: to.address(subnet, byte(1+flow)), SourcePort: 24000, TTL: ttl,
						ReplyAddr: router, Captured: now, RTT: time.Duration(2500*i+300+random.IntN(900)) * time.Microsecond,
						QuotedTTL: 1, ReplyProtocol: 1, ICMPType: 11, ReplyTTL: 255 - uint8(i), ReplySize: 56, Round: 1,
					})
				}
			}
			now = now.Add(time.Second)
		}
	}
	return replies
}
