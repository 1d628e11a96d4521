package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is one membership of the consumer group, from joining it to leaving it.
type member struct {
	*kafkaBroker
	delivery *delivery

	mu         sync.Mutex
	partitions map[int32]*partition
}

// partition tracks which offset is safe to commit. Kafka keeps only one offset for a partition,
// but its messages finish in any order.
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
			topic:    record.Topic,
			position: fmt.Sprint(record.Topic, ":", record.Partition, ":", record.Offset),
			stored:   record.Timestamp,
			header:   map[string][]string{}, key: record.Key, body: record.Value,
		}
		for _, header := range record.Headers {
			msg.header[header.Key] = append(msg.header[header.Key], string(header.Value))
		}
		if m.delivery.deliver(p.ctx, msg) {
			next := map[int32]kgo.EpochOffset{record.Partition: p.end(at)}
			client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{m.topic: next})
		}
	}
}

func (p *partition) begin(at kgo.EpochOffset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open, p.next = append(p.open, at), kgo.EpochOffset{Epoch: at.Epoch, Offset: at.Offset + 1}
}

// end marks a record as done, and returns the offset that is now safe to commit.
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

func (m *member) committed(
	_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error,
) {
	err = commitError(resp, err)
	if !errors.Is(err, context.Canceled) && !errors.Is(err, kerr.RebalanceInProgress) {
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
