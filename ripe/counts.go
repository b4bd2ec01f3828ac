package ripe

// The keys of [mpat.Stats.Counts] for [Load], which also reports the counts of package rib.
const (
	OriginsInASSets     = "origins that are members of an AS set"
	OriginsWithFewPeers = "origins left out as too few peers see them"
	UndatedFiles        = "files dated only by their modification time"
	UndatedURLs         = "URLs dated only by the time of the load"
)
