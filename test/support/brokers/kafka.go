package brokers

import (
	"errors"
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// Kafka is a kfake cluster of one broker. Each topic has three partitions.
type Kafka struct {
	// Cluster is the current run.
	Cluster *kfake.Cluster

	t       testing.TB
	address string
	options []kfake.Opt
	login   []kgo.Opt
}

// StartKafka starts a broker, which login gets the test into.
func StartKafka(t testing.TB, options []kfake.Opt, login ...kgo.Opt) *Kafka {
	t.Helper()
	need.Slow(t, "a broker")
	k := &Kafka{t: t, address: freeAddress(t), login: login}
	listen := func(network, _ string) (listener net.Listener, err error) {
		// A child that another test is just starting can have a copy of the last run's listener.
		poll.Until(t, "the broker's port is free", func() bool {
			listener, err = net.Listen(network, k.address)
			return !errors.Is(err, syscall.EADDRINUSE)
		})
		return listener, err
	}
	k.options = append(options, kfake.NumBrokers(1), kfake.ListenFn(listen), kfake.DataDir(t.TempDir()))
	t.Cleanup(k.Stop)
	k.Start()
	return k
}

// Start implements Broker.
func (k *Kafka) Start() {
	k.t.Helper()
	var err error
	k.Cluster, err = kfake.NewCluster(k.options...)
	must(k.t, err)
}

// Stop implements Broker.
func (k *Kafka) Stop() {
	if k.Cluster != nil {
		k.Cluster.Close()
	}
	k.Cluster = nil
}

// Spec implements Broker.
func (k *Kafka) Spec() *v1.Broker { return &v1.Broker{Type: v1.Kafka, Servers: []string{k.address}} }

// Create implements Broker.
func (k *Kafka) Create(topics ...string) {
	k.t.Helper()
	for _, topic := range topics {
		must(k.t, k.Cluster.CreateTopic(topic, 3, nil))
	}
}

func (k *Kafka) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(k.login, options, []kgo.Opt{kgo.SeedBrokers(k.address)})...)
	must(k.t, err)
	return client
}

// Send implements Broker. The partitions take turns, from the first.
func (k *Kafka) Send(topic string, messages ...Message) {
	k.t.Helper()
	client := k.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	var records []*kgo.Record
	for i, m := range messages {
		record := &kgo.Record{Topic: topic, Partition: int32(i % 3), Value: []byte(m.Body)}
		for name, values := range m.Header {
			for _, value := range values {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
		}
		records = append(records, record)
	}
	must(k.t, client.ProduceSync(k.t.Context(), records...).FirstErr())
}

// Read implements Broker.
func (k *Kafka) Read(topic string) (messages []Message) {
	k.t.Helper()
	stored := 0
	for _, partition := range k.Cluster.PartitionInfos(topic) {
		stored += int(partition.HighWatermark)
	}
	client := k.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	for len(messages) < stored {
		fetches := client.PollFetches(k.t.Context())
		must(k.t, fetches.Err())
		for _, record := range fetches.Records() {
			m := Message{string(record.Value), map[string][]string{}}
			for _, header := range record.Headers {
				m.Header[header.Key] = append(m.Header[header.Key], string(header.Value))
			}
			messages = append(messages, m)
		}
	}
	return messages
}
