// Package kafka sends traceroute results to a Kafka topic, as the Internet Health
// Report's consumers expect them:
//
//	options, err := kafka.ReadConfig("kafka.ini")
//	...
//	stats, err := mpat.From(ark.ReadBins("bins", start, stop)).Run(ctx, kafka.NewSink(options))
//
// Any source of [ark.Line] will do, and [ark.Lines] makes such a source from Atlas results.
//
// # Messages
//
// A message's value is the line as MessagePack, and its timestamp is the result's. Its key
// is the field ark_metadata.hostname, or else the field from, or else null. The partition is
// chosen as librdkafka does: the key's CRC-32 modulo the number of partitions, or at random
// if there is no key.
// Batches are compressed with snappy.
//
// # Running again
//
// The sink reads the topic from the time of its oldest line on, and skips each line
// that it finds there, once for each copy. So a run that is repeated, after a success,
// a failure or a kill, sends only what the topic lacks. Values are compared byte by
// byte, whoever sent them. What was read is kept in temporary files, not in memory.
//
// The package is tested on franz-go's kfake, and has not been run against Apache
// Kafka itself.
package kafka
