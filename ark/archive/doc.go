// Package archive downloads traceroutes from CAIDA's Ark archive, and the pfx2as
// routing tables that go with them:
//
//	client, err := archive.NewClient(archive.OptionsFromEnv())
//	selection := archive.Selection{From: day, To: day, Monitors: []string{"ams-nl"}}
//	stats, err := client.Fetch(ctx, selection, "warts", archive.FetchOptions{})
//
// The folder is an input for ark.Convert and traces.Load. [Client.List] only names
// the files, and [Client.Traces] streams their traces without keeping the files.
//
// # The embargo
//
// IPv4 traces become public after a year. Newer ones are in a restricted archive, for
// which CAIDA grants accounts. If all the selected days are under embargo, the error
// is [ErrEmbargo]. If only some are, they are counted and announced.
//
// The archive has no API, so the client reads its web server's folder listings. It is
// tested against package archivetest, and has never been run against the live archive.
package archive
