package iristest

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// The generator's IPv4 destinations and routers lie between 11.0.0.0 and 224.0.0.0.
const maxPrefixes = (224 - 11) << 16

// Generated is [Data] of synthetic traceroutes, which ClickHouse generates. The same field
// values give the same rows. Each prefix has six flows of 10 to 25 hops, whose paths fan out
// with distance and cross load balancers and MPLS tunnels. Some hops are silent, and one probe
// in fifty is answered twice. The rows arrive in two rounds.
type Generated struct {
	Seed     int  // decides the destinations and the routers
	Prefixes int  // /24s or /64s, at about 90 rows each; up to 13.9 million
	IPv6     bool // default IPv4
	Agent    int  // from 0 to 255; decides the first hops, and the source address 10.0.N.2 or 2001:db8:N::2
	Day      int  // when the replies were captured, in days after 1 June 2026
	Detours  int  // the paths to the first Detours prefixes have a different router at TTL 12
}

// Agents returns n agents that probe the same destinations, each from its own source address.
func Agents(n int, data Generated) []Agent {
	agents := make([]Agent, n)
	for i := range agents {
		agents[i].Data = data
		data.Agent++
	}
	return agents
}

const generatorSQL = `INSERT INTO {table}
WITH intDiv(number, 72) AS prefix, intDiv(number, 24) % 3 + 3 * ({round} - 1) AS flow, toUInt8(number % 24 + 2) AS ttl,
	prefix * {stride} + cityHash64({seed}, prefix) % {stride} AS net,
	10 + cityHash64({seed}, net, 1) % 16 AS length,
	if(ttl < 5, {agent}, bitShiftRight(net, multiIf(ttl < 8, 19, ttl < 12, 13, ttl < length - 1, 7, 2))) AS region,
	cityHash64({seed}, region, ttl) AS hop,
	cityHash64({seed}, {agent}, net, flow, ttl) AS luck,
	if(ttl = 12 AND prefix < {detours}, 1, 0) + cityHash64(hop, if(hop % 3 = 0, cityHash64(net, flow) % 4, 0) + if(copy > 0 AND luck % 7 < 3, 4, 0)) AS router
SELECT toDateTime(1780279200 + 86400 * {day} + 2200 * ({round} - 1) + cityHash64(luck, copy) % 2200), {protocol}, toIPv6('{source}'), {destination}, 24000, 0, ttl, 1,
	{reply}, {protocol}, {time exceeded}, 0, 255 - ttl, 56,
	arrayMap(i -> (toUInt32(bitShiftRight(router, 8 * i) % 1048576), toUInt8(0), toUInt8(i = 0), toUInt8(1)), arrayReverse(range(multiIf(router % 40 = 0, 2, router % 10 = 0, 1, 0)))),
	toUInt16(ttl * 60 + hop % 900 + cityHash64(copy, luck) % 40), {round}
FROM numbers({prefixes} * 72) ARRAY JOIN range(if(cityHash64({seed}, {agent}, {round}, number) % 50 = 0, 2, 1)) AS copy
WHERE ttl <= length AND hop % 11 > 0 AND luck % 25 > 0`

func (g Generated) create(ctx context.Context, db *store.Store, table string) error {
	if g.Prefixes < 0 || g.Prefixes > maxPrefixes || g.Agent < 0 || g.Agent > 255 {
		return fmt.Errorf("iristest: Prefixes must be from 0 to %d and Agent from 0 to 255", maxPrefixes)
	}
	family := []string{
		"{protocol}", "1", "{time exceeded}", "11", "{source}", fmt.Sprintf("::ffff:10.0.%d.2", g.Agent),
		"{destination}", "toIPv6(toIPv4(toUInt32(0x0B000000 + net * 256 + flow + 1)))",
		"{reply}", fmt.Sprintf("toIPv6(toIPv4(toUInt32(0x0B000000 + router %% %d)))", maxPrefixes<<8),
	}
	if g.IPv6 {
		const address = "CAST(toFixedString(concat(reverse(reinterpretAsFixedString(toUInt64(%s))), reverse(reinterpretAsFixedString(toUInt64(%s)))), 16), 'IPv6')"
		family = []string{
			"{protocol}", "58", "{time exceeded}", "3", "{source}", fmt.Sprintf("2001:db8:%x::2", g.Agent),
			"{destination}", fmt.Sprintf(address, "0x2A00000000000000 + net * 0x1000001", "flow + 1"),
			"{reply}", fmt.Sprintf(address, "0x2600000000000000 + bitShiftRight(router, 12)", "router % 256"),
		}
	}
	err := db.Conn().Exec(ctx, resultsLayout().DDL(table))
	for round := 1; round <= 2 && err == nil; round++ {
		err = db.Conn().Exec(ctx, strings.NewReplacer(append(family,
			"{table}", schema.Quote(table), "{round}", fmt.Sprint(round), "{seed}", fmt.Sprint(g.Seed), "{agent}", fmt.Sprint(g.Agent),
			"{day}", fmt.Sprint(g.Day), "{detours}", fmt.Sprint(g.Detours), "{prefixes}", fmt.Sprint(g.Prefixes), "{stride}", fmt.Sprint(maxPrefixes/max(1, g.Prefixes)),
		)...).Replace(generatorSQL))
	}
	return err
}
