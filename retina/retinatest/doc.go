// Package retinatest is a fake Retina server, whose every connection follows a script:
//
//	fies := retinatest.Generate(1, 300)
//	server := retinatest.NewServer(
//		retinatest.Script{retinatest.Send(fies[:100]...), retinatest.Skip(5), retinatest.Send(fies[100:200]...), retinatest.Cut()},
//		retinatest.Script{retinatest.Status(502)},
//		retinatest.Script{retinatest.Send(fies[200:]...)},
//	)
//	defer server.Close()
//	client, err := retina.NewClient(retina.Options{Endpoint: server.URL})
//
// Like the real server, it numbers each connection's lines from 0, and sends the HTTP headers
// only with the first line.
package retinatest
