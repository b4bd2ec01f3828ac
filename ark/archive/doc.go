// Package archive downloads traceroutes from CAIDA's Ark archive, and the pfx2as
// routing tables that go with them:
//
//	client, err := archive.NewClient(archive.OptionsFromEnv())
//	selection := archive.Selection{From: day, To: day, Monitors: []string{"ams-nl"}}
//	stats, err := client.Fetch(ctx, selection, "warts", archive.FetchOptions{})
//
// The folder is an input for ark.Convert and traces.Load. [Client.List] only names
// the files, and [Client.Traces] begins a pipeline that keeps none.
//
// # The embargo
//
// IPv4 traces become public after a year. Newer ones are in a restricted archive, for
// which CAIDA grants accounts. A selection that the embargo leaves empty fails with
// [ErrEmbargo]; one that it shortens draws a note.
//
// The archive has no API, so the client reads its web server's folder listings. It is
// tested against package archivetest, and has never been run against the live archive.
package archive
