package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gitfn.dev/gitfn/internal/loop"
)

// sessionTimeout is how soon the partitions of a killed replica go to another.
const sessionTimeout = 15 * time.Second

// kafkaBroker reads as a member of a consumer group.
type kafkaBroker struct {
	subscription
	servers []string
	options []kgo.Opt
	// The writer's client also asks about topics. The member of the group lives only within
	// consume.
	*kafkaWriter
}

func dialKafka(servers []string, l login, sub subscription) (broker, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(servers...), kgo.ClientID("gitfn"), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(time.Second),
	}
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

// check asks about the topic itself, because a member of a group retries without reporting errors.
func (b *kafkaBroker) check(ctx context.Context) (int64, error) {
	// kadm could answer this from its cache, even while the broker is away.
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &b.topic}}
	resp, err := req.RequestWith(ctx, b.client)
	if err != nil {
		return 0, fmt.Errorf("cannot connect to Kafka at %s: %w", strings.Join(b.servers, ","), err)
	}
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return 0, fmt.Errorf("the broker has no topic %s; create it", b.topic)
		} else if err != nil {
			return 0, wrap("the topic "+b.topic, err)
		}
	}
	return b.backlog(ctx), nil
}

// backlog counts the offsets from the group's position to each partition's end. A failure here
// is no error of the trigger's, since messages can flow all the same.
func (b *kafkaBroker) backlog(ctx context.Context) (sum int64) {
	admin := kadm.NewClient(b.client)
	positions, err := admin.FetchOffsets(ctx, b.group)
	starts, startsErr := admin.ListStartOffsets(ctx, b.topic)
	ends, endsErr := admin.ListCommittedOffsets(ctx, b.topic)
	if errors.Join(err, startsErr, endsErr, positions.Error(), starts.Error(), ends.Error()) != nil {
		return unknown
	}
	for number, end := range ends[b.topic] {
		if position, ok := positions.Lookup(b.topic, number); ok && position.At >= 0 || !b.latest {
			sum += max(0, end.Offset-max(position.At, starts[b.topic][number].Offset))
		}
	}
	return sum
}

// topicOffsets holds offsets by topic and partition.
type topicOffsets = map[string]map[int32]kgo.Offset

func (b *kafkaBroker) consume(ctx context.Context, d *delivery) {
	m := &member{kafkaBroker: b, delivery: d, partitions: map[int32]*partition{}}
	// The client outlives ctx for its last commit, but not for ever if the broker is away.
	alive, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	made := make(chan *kgo.Client, 1)
	self := sync.OnceValue(func() *kgo.Client { return <-made })
	client, err := kgo.NewClient(slices.Concat(b.options, []kgo.Opt{
		kgo.WithContext(alive),
		kgo.ConsumerGroup(b.group), kgo.ConsumeTopics(b.topic), kgo.SessionTimeout(sessionTimeout),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(8 << 20),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.AutoCommitCallback(m.committed),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			d.note(reading, nil)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
			m.release(revoked[b.topic])
			_ = client.CommitMarkedOffsets(alive) // If it fails, the next owner repeats some.
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.release(lost[b.topic])
		}),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, offsets topicOffsets) (topicOffsets, error) {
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
	loop.Repeat(ctx, time.Second, func() error {
		// Poll one record, and only with a slot for it. A rebalance waits until all that was polled
		// has been taken, and must not have to wait for a slot.
		if err := d.slots.Acquire(ctx, 1); err != nil {
			return err
		}
		fetches := client.PollRecords(ctx, 1)
		if records := fetches.Records(); len(records) > 0 {
			held.Go(m.take(ctx, client, records[0]))
		} else {
			d.slots.Release(1)
		}
		client.AllowRebalance()
		err := wrap("read from Kafka", fetches.Err())
		if err == nil || ctx.Err() == nil {
			d.note(reading, err)
		}
		return err
	})
	held.Wait()
	defer time.AfterFunc(maxPause, abandon).Stop()
	client.CloseAllowingRebalance()
}

// startAtEnd starts each partition that has no position at its end, and commits that at once.
// The client's own option commits nothing before the first message, so a restart until then
// would skip what came meanwhile.
func (b *kafkaBroker) startAtEnd(
	ctx context.Context, client *kgo.Client, offsets map[int32]kgo.Offset,
) error {
	var fresh []int32
	for number, offset := range offsets {
		if offset.EpochOffset().Offset < 0 {
			fresh = append(fresh, number)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	found, err := kadm.NewClient(b.client).ListCommittedOffsets(ctx, b.topic)
	ends := map[int32]kgo.EpochOffset{}
	for _, number := range fresh {
		// Only these partitions matter: another may be offline.
		end, ok := found.Lookup(b.topic, number)
		if !ok || end.Err != nil {
			return cmp.Or[error](end.Err, err, kerr.UnknownTopicOrPartition)
		}
		ends[number] = kgo.EpochOffset{Epoch: -1, Offset: end.Offset}
		offsets[number] = kgo.NewOffset().At(end.Offset)
	}
	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{b.topic: ends},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failure error) {
			err = commitError(resp, failure)
		})
	return err
}
