// Package ark turns CAIDA Ark's traceroutes into RIPE Atlas results:
//
//	fakes, err := ark.ReadFakeIPs("fake_ips.csv")
//	...
//	stats, err := ark.Convert(ctx, []string{"cycle-20260601"}, "atlas", ark.ConvertOptions{FakeIPs: fakes})
//
// [Convert] goes from files to files. [Results] is the same conversion as a
// pipeline source, for a sink such as Kafka or the bins, and a [Converter] is the
// transform alone, for traces that you read or filter yourself with package warts.
//
// # Terms
//
// A monitor is one of Ark's vantage points, with a name such as "ams-nl". A warts
// file does not reliably hold that name, so it comes from the [FileName].
//
// A fake IP is a public address in a monitor's AS. It stands in as the "from" of
// a monitor that is behind NAT, so that tools made for Atlas find the right AS.
//
// A bin is a file of the results that started in one interval of time.
package ark
