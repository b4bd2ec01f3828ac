// Package warts reads and writes traceroutes in warts, the binary format of
// scamper and of CAIDA Ark:
//
//	for traces, err := range warts.Files("ams-nl.20151211.1449794700.warts.gz").Batches(ctx) {
//		...
//	}
//
// [Files] is a pipeline source. A [Decoder] reads from any stream without
// allocating for each trace, and an [Encoder] writes what scamper's tools read.
//
// Both of scamper's address schemes are read, and so are files joined with cat.
// Records that hold other measurements, such as pings, are skipped and counted.
// So are multipath traces (tracelb), unless [Decoder.OnMultipath] asks for them.
// Fields that a later scamper may add are ignored. A cut or corrupt file is an
// [*Error], never a shorter result.
package warts
