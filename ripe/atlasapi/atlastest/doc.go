// Package atlastest is a fake of RIPE Atlas's REST API, with scripted faults:
//
//	m := atlastest.Measurement{ID: 5001, Start: monday, Stop: friday, Probes: 20}
//	server := atlastest.NewServer(atlastest.Options{Measurements: []atlastest.Measurement{m}})
//	defer server.Close()
//	server.Add(m.Generate(1)...)
//	server.Fail(atlastest.Throttle(time.Second), atlastest.Cut(10))
//	client, err := atlasapi.NewClient(atlasapi.Options{Endpoint: server.URL})
//
// It describes measurements and streams their results, sorted by minute and then
// by probe. It follows RIPE's manual and recorded answers. Where those do not say
// what the service does, [Options] and the faults let it answer either way.
package atlastest
