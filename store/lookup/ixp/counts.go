package ixp

// The keys of [mpat.Stats.Counts] for a list of exchanges.
const (
	InactiveRows            = "rows left out as their status is not ok"
	MembersWithoutAddress   = "members left out as they have no address"
	DisputedAddresses       = "addresses left out as several members claim them"
	NetworksWithoutExchange = "networks left out as their exchange is missing"
	PrivateNetworks         = "networks left out as private"
	RepeatedNetworks        = "networks left out as listed twice"
	SharedPrefixes          = "prefixes that several exchanges list"
)
