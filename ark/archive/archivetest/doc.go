// Package archivetest is a fake of CAIDA's Ark archive, with scripted faults:
//
//	server := archivetest.NewServer(archivetest.Options{})
//	defer server.Close()
//	file := archivetest.Generate(archive.Team, "ams-nl", day, 100)
//	server.Add(file)
//	server.Fail(file.Name, archivetest.Cut(50), archivetest.Status(503))
//	client, err := archive.NewClient(archive.Options{Endpoint: server.URL})
//
// It lists folders as Apache does, in the layouts that CAIDA's READMEs and public download
// scripts describe. Where those do not say what the archive does, [Options] and the
// fields of [File] let it answer either way.
package archivetest
