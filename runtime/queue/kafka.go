package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gitfn.dev/gitfn/internal/kube"
)

// sessionTimeout is how soon the partitions of a killed replica go to another.
const sessionTimeout = 15 * time.Second

// kafkaBroker reads as a member of a consumer group.
type kafkaBroker struct {
	subscription
	servers []string
	options []kgo.Opt
	// The writer's client also asks about topics. The member of the group lives only within consume.
	*kafkaWriter
}

func dialKafka(servers []string, l login, sub subscription) (broker, error) {
	options := []kgo.Opt{kgo.SeedBrokers(servers...), kgo.ClientID("gitfn"), kgo.DisableClientMetrics(), kgo.MetadataMinAge(time.Second)}
	options = append(options, kgo.Dialer(l.connect))
	switch auth := (scram.Auth{User: l.username, Pass: l.password}); l.mechanism {
	case saslPlain:
		options = append(options, kgo.SASL(plain.Auth{User: l.username, Pass: l.password}.AsMechanism()))
	case scram256:
		options = append(options, kgo.SASL(auth.AsSha256Mechanism()))
	case scram512:
		options = append(options, kgo.SASL(auth.AsSha512Mechanism()))
	}
	writer, err := newKafkaWriter(options)
	if err != nil {
		return nil, err
	}
	return &kafkaBroker{subscription: sub, servers: servers, options: options, kafkaWriter: writer}, nil
}

// check is needed because a member tries again in silence.
func (b *kafkaBroker) check(ctx context.Context) (int64, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &b.topic}}
	resp, err := req.RequestWith(ctx, b.client)
	if err != nil {
		return 0, fmt.Errorf("cannot connect to Kafka at %s: %w", strings.Join(b.servers, ","), err)
	}
	var partitions []int32
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return 0, fmt.Errorf("the broker has no topic %s; create it", b.topic)
		} else if err != nil {
			return 0, wrap("the topic "+b.topic, err)
		}
		for _, partition := range topic.Partitions {
			partitions = append(partitions, partition.Partition)
		}
	}
	return b.backlog(ctx, partitions), nil
}

// backlog counts the offsets from the group's position to each partition's end. Messages can flow without it.
func (b *kafkaBroker) backlog(ctx context.Context, partitions []int32) (sum int64) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = b.group, []kmsg.OffsetFetchRequestTopic{{Topic: b.topic, Partitions: partitions}}
	resp, err := req.RequestWith(ctx, b.client)
	starts, startsErr := b.listOffsets(ctx, partitions, atStart)
	ends, endsErr := b.listOffsets(ctx, partitions, atEnd)
	if errors.Join(err, startsErr, endsErr) != nil || resp.ErrorCode != 0 {
		return unknown
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return unknown
			} else if p.Offset >= 0 || !b.latest {
				sum += max(0, ends[p.Partition]-max(p.Offset, starts[p.Partition]))
			}
		}
	}
	return sum
}

// The times that stand for a partition's two ends.
const (
	atEnd   = -1
	atStart = -2
)

// listOffsets returns the offset that each partition has at a time.
func (b *kafkaBroker) listOffsets(ctx context.Context, partitions []int32, at int64) (map[int32]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: b.topic}
	for _, number := range partitions {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = number, at
		asked.Partitions = append(asked.Partitions, partition)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics, req.IsolationLevel = []kmsg.ListOffsetsRequestTopic{asked}, 1
	resp, err := req.RequestWith(ctx, b.client)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, topic := range resp.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return nil, err
			}
			offsets[partition.Partition] = partition.Offset
		}
	}
	return offsets, nil
}

// member is one stay in the group.
type member struct {
	*kafkaBroker
	delivery *delivery

	mu         sync.Mutex
	partitions map[int32]*partition
}

// partition knows how far a commit can go. Kafka keeps one offset for it, while
// messages end in any order.
type partition struct {
	// ctx ends when the partition is taken away.
	ctx  context.Context
	stop context.CancelFunc
	held sync.WaitGroup

	mu sync.Mutex
	// open holds, in order, the records that are not done with. Next follows the last one read.
	open []kgo.EpochOffset
	next kgo.EpochOffset
}

func (b *kafkaBroker) consume(ctx context.Context, d *delivery) {
	m := &member{kafkaBroker: b, delivery: d, partitions: map[int32]*partition{}}
	// The client outlives ctx for its last commit, but not for ever if the broker is away.
	alive, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	made := make(chan *kgo.Client, 1)
	self := sync.OnceValue(func() *kgo.Client { return <-made })
	client, err := kgo.NewClient(slices.Concat(b.options, []kgo.Opt{
		kgo.WithContext(alive), kgo.ConsumerGroup(b.group), kgo.ConsumeTopics(b.topic), kgo.SessionTimeout(sessionTimeout),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(8 << 20),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.AutoCommitCallback(m.committed), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { d.note(reading, nil) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
			m.release(revoked[b.topic])
			_ = client.CommitMarkedOffsets(alive) // Without it, the next owner repeats some.
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.release(lost[b.topic]) }),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			if !b.latest {
				return offsets, nil
			}
			return offsets, b.startAtEnd(ctx, self(), offsets[b.topic])
		}),
	})...)
	if err != nil {
		d.note(reading, err)
		return
	}
	made <- client
	var held sync.WaitGroup
	for backoff := (kube.Backoff{}); d.room.Acquire(ctx, 1) == nil; {
		// One at a time: a rebalance waits until what was polled is accounted for, and must not wait for room.
		fetches := client.PollRecords(ctx, 1)
		if records := fetches.Records(); len(records) > 0 {
			held.Go(m.take(ctx, client, records[0]))
		} else {
			d.room.Release(1)
		}
		client.AllowRebalance()
		if err := fetches.Err(); err == nil {
			backoff = kube.Backoff{}
			d.note(reading, nil)
		} else if ctx.Err() == nil {
			d.note(reading, fmt.Errorf("read from Kafka: %w", err))
			kube.Sleep(ctx, backoff.Next(time.Second))
		}
	}
	held.Wait()
	defer time.AfterFunc(maxPause, abandon).Stop()
	client.CloseAllowingRebalance()
}

// take accounts for a record, and returns what delivers it.
func (m *member) take(ctx context.Context, client *kgo.Client, record *kgo.Record) func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.partitions[record.Partition]
	if p == nil {
		p = &partition{}
		p.ctx, p.stop = context.WithCancel(ctx)
		m.partitions[record.Partition] = p
	}
	at := kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset}
	p.begin(at)
	p.held.Add(1)
	return func() {
		defer p.held.Done()
		msg := message{
			topic: record.Topic, position: fmt.Sprint(record.Topic, ":", record.Partition, ":", record.Offset), stored: record.Timestamp,
			header: map[string][]string{}, key: record.Key, body: record.Value,
		}
		for _, header := range record.Headers {
			msg.header[header.Key] = append(msg.header[header.Key], string(header.Value))
		}
		if m.delivery.deliver(p.ctx, msg) {
			client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{m.topic: {record.Partition: p.end(at)}})
		}
	}
}

func (p *partition) begin(at kgo.EpochOffset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open, p.next = append(p.open, at), kgo.EpochOffset{Epoch: at.Epoch, Offset: at.Offset + 1}
}

// end returns where a successor would have to start.
func (p *partition) end(at kgo.EpochOffset) kgo.EpochOffset {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.open, at)
	if p.open = slices.Delete(p.open, i, i+1); len(p.open) > 0 {
		return p.open[0]
	}
	return p.next
}

// release returns once no message of these partitions is held.
func (m *member) release(numbers []int32) {
	var stopping []*partition
	m.mu.Lock()
	for _, number := range numbers {
		if p := m.partitions[number]; p != nil {
			p.stop()
			stopping = append(stopping, p)
			delete(m.partitions, number)
		}
	}
	m.mu.Unlock()
	for _, p := range stopping {
		p.held.Wait()
	}
}

func (m *member) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
	if err = commitError(resp, err); !errors.Is(err, context.Canceled) && !errors.Is(err, kerr.RebalanceInProgress) {
		m.delivery.note(committing, wrap("commit to Kafka", err))
	}
}

func commitError(resp *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// startAtEnd gives the partitions that have no position their end, and commits it at
// once. The client's own way commits nothing before the first message, so
// that a restart until then would skip what came meanwhile.
func (b *kafkaBroker) startAtEnd(ctx context.Context, client *kgo.Client, offsets map[int32]kgo.Offset) error {
	var fresh []int32
	for number, offset := range offsets {
		if offset.EpochOffset().Offset < 0 {
			fresh = append(fresh, number)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	found, err := b.listOffsets(ctx, fresh, atEnd)
	if err != nil {
		return err
	}
	ends := map[int32]kgo.EpochOffset{}
	for number, end := range found {
		ends[number], offsets[number] = kgo.EpochOffset{Epoch: -1, Offset: end}, kgo.NewOffset().At(end)
	}
	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{b.topic: ends},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failure error) {
			err = commitError(resp, failure)
		})
	return err
}
