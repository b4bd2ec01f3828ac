package mmdb

// The keys of [mpat.Stats.Counts] for the networks that are left out.
const (
	BlankNetworks  = "networks left out as they have neither a place nor an AS"
	MappedNetworks = "networks left out as they are IPv4-mapped"
)
