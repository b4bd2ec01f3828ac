package kafka

// The keys of [mpat.Stats.Counts] for a run that ends in [NewSink].
const (
	SkippedResults         = "results already in the topic"
	ExpiredMessages        = "messages older than the topic's retention"
	UnacknowledgedMessages = "messages sent but not acknowledged"
)
