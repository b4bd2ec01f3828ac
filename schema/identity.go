package schema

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
