// Package kafka sends traceroute results to a Kafka topic, as the Internet Health
// Report's consumers expect them:
//
//	options, err := kafka.ReadConfig("kafka.ini")
//	...
//	stats, err := mpat.From(ark.ReadBins("bins", start, stop)).Run(ctx, kafka.NewSink(options))
//
// Any source of [ark.Line] will do, and [ark.Lines] makes one of Atlas results.
//
// # Messages
//
// The value is the line as MessagePack, and the timestamp is the result's. The key
// is ark_metadata.hostname, else from, else null. The partition is librdkafka's:
// the key's CRC-32 modulo the number of partitions, or a random one without a key.
// Batches are compressed with snappy.
//
// The package is tested on franz-go's kfake, and has not been run against Apache
// Kafka itself.
package kafka
