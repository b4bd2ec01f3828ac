package kafka_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/ark/warts"
)

// From warts to Kafka, in time order and with no files between.
func Example() {
	ctx := context.Background()
	folder, brokers, cleanUp := standIns()
	defer cleanUp()

	results := ark.Results([]string{folder}, ark.ConvertOptions{})
	lines := ark.InTimeOrder(ark.Lines(results))
	stats, err := mpat.From(lines).Run(ctx, kafka.NewSink(kafka.Options{Brokers: brokers, Topic: "ark"}))
	check(err)

	consumer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics("ark"))
	check(err)
	defer consumer.Close()
	for range stats.Written {
		message := consumer.PollRecords(ctx, 1).Records()[0]
		fmt.Println(string(message.Key), message.Partition, message.Timestamp.UTC())
	}
	// Output:
	// ams-nl 3 2019-01-03 00:00:10 +0000 UTC
	// ams-nl 3 2019-01-03 00:00:20 +0000 UTC
}

// standIns makes a folder with an Ark file of two traces, and a Kafka cluster.
func standIns() (folder string, brokers []string, cleanUp func()) {
	var content bytes.Buffer
	encoder, target := warts.NewEncoder(&content), netip.MustParseAddr("8.8.8.8")
	for _, second := range []int{20, 10} {
		check(encoder.Encode(&warts.Trace{
			Source: netip.MustParseAddr("192.42.115.98"), Destination: target, Method: warts.ICMPEchoParis,
			Start: time.Date(2019, 1, 3, 0, 0, second, 0, time.UTC), Hops: []warts.Hop{{ProbeTTL: 1, Addr: target}},
		}))
	}
	folder, err := os.MkdirTemp("", "ark")
	check(err)
	check(os.WriteFile(filepath.Join(folder, "ams-nl.team-probing.c007146.20190103.warts"), content.Bytes(), 0o600))
	cluster, err := kfake.NewCluster()
	check(err)
	return folder, cluster.ListenAddrs(), func() {
		cluster.Close()
		check(os.RemoveAll(folder))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
