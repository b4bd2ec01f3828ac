// Package ripetest is a fake of RIPEstat's ris-prefixes call, with scripted faults:
//
//	server := ripetest.NewServer(ripetest.Options{Prefixes: map[uint32][]string{3333: {"193.0.0.0/21"}}})
//	defer server.Close()
//	server.Fail(3333, ripetest.Maintenance(), ripetest.Cut())
//	client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL})
//
// Like the service, it lists noise and transited prefixes unless it is asked not
// to. It answers a ninth request at once with 429.
package ripetest
