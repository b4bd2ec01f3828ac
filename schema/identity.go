package schema

// The columns that say where a reply or an FIE came from.
const (
	Platform      = "platform"
	MeasurementID = "measurement_id"
	AgentName     = "agent_name"
	AgentAddress  = "agent_address" // the agent's public address; only replies have it
)

func identityColumn(name string) Column {
	return Column{Name: name, Type: "LowCardinality(String)", Optional: true, Addable: true}
}

// The values of the column platform. It is empty in rows whose origin is unknown.
const (
	Iris    = "iris"
	Retina  = "retina"
	Atlas   = "atlas"
	Ark     = "ark"
	MLab    = "mlab"
	Scamper = "scamper" // scamper's own files, from outside Ark and M-Lab
	Caracal = "caracal"
)
