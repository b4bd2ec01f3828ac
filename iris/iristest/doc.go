// Package iristest is a fake Iris: its API and its database proxy, in front of a real
// ClickHouse. It needs no testing.T, so ordinary programs can use it too:
//
//	server, err := iristest.Start(ctx, engine.DSN(), iristest.Options{})
//	defer server.Close()
//	id, err := server.Add(ctx, iristest.Measurement{Agents: iristest.Agents(3, iristest.Generated{Prefixes: 1000})})
//	client, err := iris.NewClient(server.Account(iristest.Ordinary))
//
// It follows the source code of Iris 1.2.3 and chproxy 1.26.4, not the live service.
// [Server.Intercept] scripts faults, and [Link] simulates a slow network.
//
// Queries run in the engine under readonly=1. The embedded engine cannot create users, so the
// proxy enforces the grants itself, on the tables that the engine's parser finds in a query.
// That is faithful enough for a client's tests, but it is not a security boundary. For safety,
// the server listens on loopback only and its passwords are random.
package iristest
