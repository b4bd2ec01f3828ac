// Package toynet is the small made-up Internet of the tutorial and the quickstart. It gives
// three days of Iris measurements, and the routing table and exchange that go with them.
//
//	paris   AS64501 ──┐              ┌── AS64507  a university
//	                  ├── AS64504 ───┘
//	berlin  AS64502 ──┘      │
//	                         │       ┌── AS64506  a hosting company
//	madrid  AS64503 ───── AS64505 ───┤
//	                                 └── AS64508  a broadband provider
//
// AS64502 peers with AS64506 at the exchange Example-IX. On the third day AS64501 starts
// to do so too, which is the network's only route change.
//
// The AS numbers are reserved for documentation. The addresses are borrowed from 11.0.0.0/8,
// because look-ups give no origin to documentation addresses. AS6450N owns 11.N.0.0/16.
package toynet

import (
	"net/netip"
	"time"
)

// days is the number of daily measurements.
const days = 3

// Day returns the start of a day in UTC. Day 0 is 1 June 2026.
func Day(n int) time.Time { return time.Date(2026, time.June, 1+n, 0, 0, 0, 0, time.UTC) }

// A network is an AS, identified by the last digit of its number.
type network byte

const (
	paris network = 1 + iota
	berlin
	madrid
	northTransit
	southTransit
	hosting
	university
	broadband
)

func (n network) asn() int { return 64500 + int(n) }

func (n network) address(subnet, host byte) netip.Addr {
	return netip.AddrFrom4([4]byte{11, byte(n), subnet, host})
}

// exchangeLAN is in no routing table, as is usual for an exchange.
var exchangeLAN = netip.MustParsePrefix("11.100.0.0/24")

func (n network) exchangeAddress() netip.Addr { return netip.AddrFrom4([4]byte{11, 100, 0, byte(n)}) }

// providers maps each edge network to its transit provider.
var providers = map[network]network{
	paris: northTransit, berlin: northTransit, university: northTransit,
	madrid: southTransit, hosting: southTransit, broadband: southTransit,
}

func peersAtExchange(from, to network, day int) bool {
	return to == hosting && (from == berlin || from == paris && day >= 2)
}

// route lists the routers that one flow meets on its way to a subnet of another network.
// The zero address stands for a router that never replies.
func route(from, to network, subnet byte, day, flow int) []netip.Addr {
	routers := []netip.Addr{netip.MustParseAddr("10.0.0.1"), from.address(0, 1), from.address(0, 2)}
	if peersAtExchange(from, to, day) {
		routers = append(routers, to.exchangeAddress())
	} else {
		first, last := providers[from], providers[to]
		routers = append(routers, crossTransit(first, from, flow)...)
		if last != first {
			routers = append(routers, crossTransit(last, first, flow)...)
		}
		routers = append(routers, to.address(byte(last), 1))
	}
	return append(routers, to.address(0, 1), to.address(subnet, 254))
}

// crossTransit lists the three routers that a flow meets in a transit network. For the middle
// hop, the northern network balances flows over two routers, and the southern network has a
// router that never replies.
func crossTransit(transit, enteredFrom network, flow int) []netip.Addr {
	var middle netip.Addr
	if transit == northTransit {
		middle = transit.address(0, byte(11+flow%2))
	}
	return []netip.Addr{transit.address(byte(enteredFrom), 1), middle, transit.address(0, 2)}
}
