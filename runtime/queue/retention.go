package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sort"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/queue/internal/backlog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Messages go once they are older than retentionTime, or their stream is larger than
// retentionBytes, but never while a live trigger is not done with them.
var (
	retentionTime        = 7 * 24 * time.Hour
	retentionBytes int64 = 1 << 30
)

// JetStream's files add recordBytes to each message, and lengthBytes more to one that has headers.
const recordBytes, lengthBytes = 30, 4

// topicsBroker is a connection to one stream of gitfn's own topics, which keeps that within its
// size. A limit on the stream would not do: that drops unread messages, or stays full of those
// that are done with.
type topicsBroker struct {
	*natsBroker
	own    *ownBroker
	topics topics
	// group is that of the trigger whose connection it is, if any.
	group string
}

// awaited is the oldest message that any trigger is not done with.
type awaited struct {
	sequence              uint64
	trigger, group, topic string
}

// writing is the state of one stream of topics. It is locked from checking the stream's size
// until the write is done.
type writing struct {
	sync.Mutex
	// borrowed has the bytes that each topic has added since the stream was last within its limit.
	borrowed map[string]int64
}

func (b topicsBroker) publish(ctx context.Context, topic string, m message) error {
	stored, _ := b.own.storing.LoadOrStore(b.topics.stream, &writing{borrowed: map[string]int64{}})
	w := stored.(*writing)
	w.Lock()
	defer w.Unlock()
	size := int64(b.encode(topic, m).Size() + recordBytes + lengthBytes)
	if err := b.freeSpace(ctx, topic, size, w.borrowed); err != nil {
		return err
	}
	return b.natsBroker.publish(ctx, topic, m)
}

func (b topicsBroker) freeSpace(
	ctx context.Context, topic string, size int64, borrowed map[string]int64,
) error {
	stream, err := b.own.openTopics(ctx, b.js, b.topics)
	if err != nil {
		return err
	}
	limit := b.own.maxBytes
	if b.topics.preview != "" {
		limit = min(limit, backlog.PreviewQuota)
	}
	excess := int64(stream.CachedInfo().State.Bytes) + size - limit
	if excess <= 0 {
		clear(borrowed)
		return nil
	}
	first, err := b.own.firstAwaited(ctx, stream, b.topics, ">")
	if err != nil {
		return err
	}
	freed, err := dropOldest(ctx, stream, ">", excess, first.sequence)
	switch excess -= freed; {
	case err != nil:
		return err
	case excess <= 0 || first.trigger == "":
		clear(borrowed)
		return nil
	case first.group == b.group && excess > limit/2:
		return fmt.Errorf("gitfn's own topics are far past their limit of %d MiB; "+
			"let this trigger catch up without responseTopic and errorTopic", limit>>20)
	case first.group == b.group:
		return nil // The trigger that is furthest behind may exceed the limit, or it could never catch up.
	}

	// A flood of one topic must not stop the others. They reuse the space of
	// their own messages that are done with, and each can borrow a little more.
	if !server.SubjectsCollide(first.topic, topic) {
		if freed, err = b.dropHandled(ctx, stream, topic, excess); err != nil {
			return err
		}
		if freed >= size || borrowed[topic] < limit/16 && excess-freed <= limit/4 {
			borrowed[topic] = max(0, borrowed[topic]+size-freed)
			return nil
		}
	}
	return wire.Errorf(http.StatusInsufficientStorage,
		"gitfn's own topics are at their limit of %d MiB, "+
			"and the trigger %s is not done with the oldest messages; "+
			"let it catch up, or remove it", limit>>20, first.trigger)
}

// dropHandled frees some bytes, as far as a topic has messages that its triggers are done with.
// A topic with no trigger keeps its messages, since nobody has seen them yet.
func (b topicsBroker) dropHandled(
	ctx context.Context, stream jetstream.Stream, topic string, bytes int64,
) (int64, error) {
	for _, spec := range b.topics.readers(b.own.state.Load()) {
		if server.SubjectsCollide(spec.Topic, topic) {
			first, err := b.own.firstAwaited(ctx, stream, b.topics, topic)
			if err != nil {
				return 0, err
			}
			return dropOldest(ctx, stream, b.prefix+topic, bytes, first.sequence)
		}
	}
	return 0, nil
}

// dropOldest frees some bytes, as far as a subject's messages before a sequence number have them.
func dropOldest(
	ctx context.Context, stream jetstream.Stream, subject string, bytes int64, before uint64,
) (freed int64, _ error) {
	next := stream.CachedInfo().State.FirstSeq
	for freed < bytes {
		oldest, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && oldest.Sequence >= before {
			break
		} else if err != nil {
			return 0, err
		}
		next = oldest.Sequence + 1
		msg := nats.Msg{Subject: oldest.Subject, Header: oldest.Header, Data: oldest.Data}
		freed += int64(msg.Size() + recordBytes)
	}
	if freed == 0 {
		return 0, nil
	}
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSequence(next)}
	if subject != ">" {
		options = append(options, jetstream.WithPurgeSubject(subject))
	}
	return freed, stream.Purge(ctx, options...)
}

// dropExpired deletes the messages that are too old, up to the first that is awaited.
func (o *ownBroker) dropExpired(ctx context.Context, stream jetstream.Stream, t topics) error {
	state := stream.CachedInfo().State
	if state.Msgs == 0 || time.Since(state.FirstTime) < o.maxAge {
		return nil
	}
	first, err := o.firstAwaited(ctx, stream, t, ">")
	if err != nil {
		return err
	}
	candidates := int(min(first.sequence, state.LastSeq+1)) - int(state.FirstSeq)
	expired := sort.Search(candidates, func(i int) bool {
		msg, failed := stream.GetMsg(ctx, state.FirstSeq+uint64(i), jetstream.WithGetMsgSubject(">"))
		err = cmp.Or(err, failed)
		return failed != nil || time.Since(msg.Time) < o.maxAge
	})
	if err != nil || expired <= 0 {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(state.FirstSeq+uint64(expired)))
}

// firstAwaited finds the oldest message that a live trigger of a topic still needs; ">" stands for
// any topic. It goes by the live view and not by the broker's consumers: a worker may not have
// started yet, and neither a removed trigger nor a preview may hold up production's publishers.
func (o *ownBroker) firstAwaited(
	ctx context.Context, stream jetstream.Stream, t topics, topic string,
) (awaited, error) {
	first, state := awaited{sequence: math.MaxUint64}, o.state.Load()
	if state == nil || state.Incomplete() {
		return first, wire.Errorf(http.StatusServiceUnavailable,
			"no old message can make room until it is known which triggers are live; try again")
	}
	for key, spec := range t.readers(state) {
		if !server.SubjectsCollide(spec.Topic, topic) {
			continue
		}
		group := defaultGroup(key, spec.Topic)
		next, err := nextFor(ctx, stream, group, t.prefix+spec.Topic, spec.StartAt)
		if err != nil {
			return first, err
		} else if next < first.sequence {
			first = awaited{next, key.String(), group, spec.Topic}
		}
	}
	return first, nil
}

// nextFor returns the oldest message that a trigger is not done with, or math.MaxUint64.
func nextFor(
	ctx context.Context, stream jetstream.Stream, group, subject string, startAt v1.StartAt,
) (uint64, error) {
	var done uint64
	switch consumer, err := stream.Consumer(ctx, group); {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		if startAt == v1.Latest {
			return math.MaxUint64, nil
		}
	case err != nil:
		return 0, err
	case consumer.CachedInfo().NumAckPending > 0:
		done = consumer.CachedInfo().AckFloor.Stream
	case consumer.CachedInfo().NumPending > 0:
		done = consumer.CachedInfo().Delivered.Stream
	default:
		return math.MaxUint64, nil
	}
	next, err := stream.GetMsg(ctx, done+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return math.MaxUint64, nil
	} else if err != nil {
		return 0, err
	}
	return next.Sequence, nil
}
