package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
)

const (
	// maxKafkaRequest bounds a request with many records. Azure Event Hubs hangs up on a larger
	// one.
	maxKafkaRequest = 1_046_528
	// maxKafkaRecord bounds a record that is sent alone. Below it, the topic's own limit decides.
	maxKafkaRecord = 64 << 20
)

// kafkaWriter writes to response and error topics.
//
// Kafka accepts or refuses a whole batch, and the client then fails all else that waits for
// the same partition. So a refusal says nothing about a record until it has been sent alone.
type kafkaWriter struct {
	// client sends records in batches. It does not compress them, which Azure Event Hubs refuses.
	client *kgo.Client
	// alone and compressed send one record at a time, for whoever holds exclusive.
	alone, compressed *kgo.Client
	exclusive         *semaphore.Weighted
}

func newKafkaWriter(options []kgo.Opt) (w *kafkaWriter, err error) {
	// A client connects when it is first used.
	newClient := func(codec kgo.CompressionCodec, limit kgo.Opt) *kgo.Client {
		client, failure := kgo.NewClient(slices.Concat(options, []kgo.Opt{
			// An idempotent write cannot be cancelled, and repeats are allowed anyway.
			kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.AllowAutoTopicCreation(),
			kgo.ProducerBatchCompression(codec), limit,
		})...)
		err = errors.Join(err, failure)
		return client
	}
	w = &kafkaWriter{
		client:     newClient(kgo.NoCompression(), kgo.BrokerMaxWriteBytes(maxKafkaRequest)),
		alone:      newClient(kgo.NoCompression(), kgo.ProducerBatchMaxBytes(maxKafkaRecord)),
		compressed: newClient(kgo.GzipCompression(), kgo.ProducerBatchMaxBytes(maxKafkaRecord)),
		exclusive:  semaphore.NewWeighted(1),
	}
	return w, err
}

func (w *kafkaWriter) publish(ctx context.Context, topic string, m message) error {
	send := func(client *kgo.Client) error {
		return client.ProduceSync(ctx, kafkaRecord(topic, m)).FirstErr()
	}
	if err := send(w.client); !isOverKafkaLimit(err) && !errors.Is(err, kerr.InvalidRecord) {
		return err
	}
	if err := w.exclusive.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.exclusive.Release(1)
	tooLarge := send(w.alone)
	if !isOverKafkaLimit(tooLarge) {
		return tooLarge
	}
	// Try it compressed. A topic's limit counts compressed bytes, so a message that came in
	// under the same limit may fit that way.
	err := send(w.compressed)
	if isOverKafkaLimit(err) || errors.Is(err, kerr.UnsupportedForMessageFormat) ||
		errors.Is(err, kerr.UnsupportedCompressionType) {
		return fmt.Errorf("%w: %w", errTooLarge, tooLarge)
	}
	return err
}

// isOverKafkaLimit says whether a batch was larger than the topic's max.message.bytes or
// segment.bytes.
func isOverKafkaLimit(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

func kafkaRecord(topic string, m message) *kgo.Record {
	record := &kgo.Record{Topic: topic, Key: m.key, Value: m.body}
	for name, values := range m.header {
		for _, value := range values {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	return record
}

func (w *kafkaWriter) close() {
	w.client.Close()
	w.alone.Close()
	w.compressed.Close()
}
