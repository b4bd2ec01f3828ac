package iris

// The keys of [mpat.Stats.Counts] for Iris. A [Client] also counts [mpat.RetriedRequests].
const (
	RowsLeftOutBySource = "rows left out by the source filter" // see [Day.AllSources]
	AgentsWithoutTable  = "agents without a table"             // they are skipped
	UnfinishedAgents    = "unfinished agents"                  // their results may be incomplete
)
