package ripe

import (
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A Prefix says that an AS originated a network in a snapshot. Networks can overlap, and a
// network with several origins has one Prefix for each origin.
type Prefix struct {
	ASN      uint32
	Network  netip.Prefix
	Snapshot time.Time // of the routing table; the column query_time
	Fetched  time.Time // when it was fetched or loaded
	Peers    uint32    // how many of the collector's peers see this origin; 0 if the source does not say
}

// Codec writes and reads tables of the layout [schema.RIPEPrefixes].
var Codec = store.NewCodec(schema.RIPEPrefixes(),
	store.Column("asn", func(p *Prefix) *uint32 { return &p.ASN }),
	store.Prefix("network", "prefix_len", func(p *Prefix) *netip.Prefix { return &p.Network }),
	store.Column("query_time", func(p *Prefix) *time.Time { return &p.Snapshot }),
	store.Column("fetched_at", func(p *Prefix) *time.Time { return &p.Fetched }),
	store.Column("peers", func(p *Prefix) *uint32 { return &p.Peers }),
)
