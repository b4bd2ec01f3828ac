// Package ripetest is a fake of RIPEstat's ris-prefixes call, with scripted faults:
//
//	server := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{3333: {"193.0.0.0/21"}}})
//	defer server.Close()
//	server.Fail(3333, ripetest.Maintenance(), ripetest.Cut())
//	client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL})
//
// Like the service, it also lists noise (default routes, single addresses and private space)
// and transited prefixes, unless the request excludes them. It allows eight concurrent
// requests, and answers any more with 429.
package ripetest
