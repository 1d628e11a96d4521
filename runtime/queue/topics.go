package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// topics is one stream of gitfn's own topics. It has all of them, so that a message is kept
// before any trigger asks for it. On a cluster each namespace has one, and everywhere each
// preview has one.
type topics struct {
	// stream and prefix are on disk. The prefix turns a topic into a subject.
	stream, prefix string
	// namespace is empty if all share the stream. preview is a Channel, or empty.
	namespace, preview string
}

// sharedTopics is production's stream under `gitfn up`.
var sharedTopics = topics{stream: "gitfn", prefix: "topics."}

const (
	topicsStreamPrefix = "gitfn-topics-"
	namespaceMetadata  = "gitfn.dev/namespace"
	previewMetadata    = "gitfn.dev/preview"

	// consumerLife is how long the position of a removed trigger stays.
	consumerLife = 7 * 24 * time.Hour
)

// topicsOf returns the stream of a namespace, in production or in a preview.
func (o *ownBroker) topicsOf(namespace, preview string) topics {
	if o.embedded() {
		if namespace = ""; preview == "" {
			return sharedTopics
		}
	}
	sum := sha256.Sum256([]byte(namespace + " " + preview))
	id := fmt.Sprintf("%x", sum[:10])
	return topics{
		stream: topicsStreamPrefix + id, prefix: "gitfn.topics." + id + ".", namespace: namespace,
		preview: preview,
	}
}

// readers yields the live triggers that the stream keeps messages for, each under its worker's key.
func (t topics) readers(state *live.State) iter.Seq2[types.NamespacedName, *v1.MessageQueueTriggerSpec] {
	var groups []*live.Group
	if channel := state.Previews[t.preview]; t.preview == "" {
		groups = state.Serving()
	} else if channel != nil && channel.Preview.Triggers && channel.Live != nil {
		groups = append(groups, channel.Live)
	}
	return func(yield func(types.NamespacedName, *v1.MessageQueueTriggerSpec) bool) {
		for _, group := range groups {
			for _, trigger := range group.QueueTriggers {
				key := client.ObjectKeyFromObject(trigger)
				if t.preview != "" {
					key = v1.PreviewKey(key, t.preview)
				}
				if trigger.Spec.Broker == nil &&
					(t.namespace == "" || t.namespace == key.Namespace) &&
					!yield(key, &trigger.Spec) {
					return
				}
			}
		}
	}
}

// openTopics returns a stream with its present state, and makes it if need be.
func (o *ownBroker) openTopics(
	ctx context.Context, js jetstream.JetStream, t topics,
) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, t.stream)
	outdated := err == nil && stream.CachedInfo().Config.Replicas != o.replicas()
	if outdated || errors.Is(err, jetstream.ErrStreamNotFound) {
		return js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: t.stream, Subjects: []string{t.prefix + ">"}, Replicas: o.replicas(),
			Metadata: map[string]string{namespaceMetadata: t.namespace, previewMetadata: t.preview},
		})
	}
	return stream, err
}

// subscribe connects a trigger. One in a preview reads what is new in production, and all of the
// preview's own.
func (o *ownBroker) subscribe(
	ctx context.Context, owner protocol.Owner, sub subscription, startAt v1.StartAt,
) (broker, error) {
	production, err := o.subscribeTo(ctx, o.topicsOf(owner.Namespace, ""), sub)
	if err != nil || owner.Channel == "" {
		return production, err
	}
	sub.latest, sub.preview = startAt == v1.Latest, false
	preview, err := o.subscribeTo(ctx, o.topicsOf(owner.Namespace, owner.Channel), sub)
	if err != nil {
		production.close()
		return nil, err
	}
	return previewBroker{preview, production}, nil
}

func (o *ownBroker) subscribeTo(ctx context.Context, t topics, sub subscription) (broker, error) {
	link, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	opening, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	if _, err := o.openTopics(opening, link.js, t); err != nil {
		return nil, fmt.Errorf("open gitfn's own topics: %w", err)
	}
	js, err := link.dial()
	if err != nil {
		return nil, fmt.Errorf("connect to gitfn's own broker: %w", err)
	}
	b := &natsBroker{js: js, prefix: t.prefix}
	if _, err := subscribeNATS(ctx, b, t.stream, sub, consumerLife); err != nil {
		return nil, err
	}
	return topicsBroker{b, o, t, sub.group}, nil
}

// previewBroker reads a preview's own topics and production's as one.
type previewBroker struct {
	broker
	production broker
}

func (b previewBroker) consume(ctx context.Context, d *delivery) {
	// A reader holds its slots while it waits for messages, so each of the two needs its own.
	// They share the limit on calls in flight.
	second := *d
	second.slots = semaphore.NewWeighted(int64(d.concurrency))
	var both sync.WaitGroup
	both.Go(func() { b.production.consume(ctx, &second) })
	b.broker.consume(ctx, d)
	both.Wait()
}

func (b previewBroker) check(ctx context.Context) (int64, error) {
	own, err := b.broker.check(ctx)
	if err != nil {
		return 0, err
	}
	production, err := b.production.check(ctx)
	return own + production, err
}

func (b previewBroker) close() {
	b.broker.close()
	b.production.close()
}
