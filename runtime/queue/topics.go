package queue

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// topics is one stream of gitfn's own topics. It has all of them, so that a message is kept before
// any trigger asks for it. On a cluster each namespace has one, and everywhere each preview has one.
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
	return topics{stream: topicsStreamPrefix + id, prefix: "gitfn.topics." + id + ".", namespace: namespace, preview: preview}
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
				if trigger.Spec.Broker == nil && (t.namespace == "" || t.namespace == key.Namespace) && !yield(key, &trigger.Spec) {
					return
				}
			}
		}
	}
}

// openTopics returns a stream with its present state, and makes it if need be.
func (o *ownBroker) openTopics(ctx context.Context, js jetstream.JetStream, t topics) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, t.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && stream.CachedInfo().Config.Replicas != o.replicas() {
		return js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: t.stream, Subjects: []string{t.prefix + ">"}, Replicas: o.replicas(),
			Metadata: map[string]string{namespaceMetadata: t.namespace, previewMetadata: t.preview},
		})
	}
	return stream, err
}

// subscribe connects a trigger. One in a preview reads what is new in production, and all of the preview's own.
func (o *ownBroker) subscribe(ctx context.Context, owner protocol.Owner, sub subscription, startAt v1.StartAt) (broker, error) {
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
	// A reader keeps its places while it waits for messages, so each needs its own. They share the calls.
	second := *d
	second.room = semaphore.NewWeighted(int64(d.concurrency))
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

// askedTopics returns the stream that a request names.
func (o *ownBroker) askedTopics(r *http.Request) (topics, error) {
	query := r.URL.Query()
	if !o.embedded() && query.Get("namespace") == "" {
		return topics{}, wire.Errorf(http.StatusBadRequest, "each namespace has its own topics; pick one with --namespace or --repo")
	}
	return o.topicsOf(query.Get("namespace"), query.Get("channel")), nil
}

func (o *ownBroker) servePublish(r *http.Request, m protocol.Message) (none wire.None, err error) {
	if err := specs.CheckSubject(m.Topic, false); err != nil {
		return none, wire.Errorf(http.StatusBadRequest, "%v", err)
	} else if len(m.Body) > protocol.MaxMessage {
		return none, protocol.ErrMessageTooLarge
	} else if _, dropped := passable(m.Header); dropped > 0 {
		return none, wire.Errorf(http.StatusBadRequest,
			"a header could never reach a function; send at most %d valid ones, in %d KiB, and none of HTTP's own, X-Gitfn-* or X-Fission-*", maxHeaders, maxHeaderBytes>>10)
	}
	t, err := o.askedTopics(r)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), brokerTimeout)
	defer cancel()
	link, err := o.connectForNewWork(ctx)
	if err != nil {
		return none, err
	}
	b := topicsBroker{natsBroker: &natsBroker{js: link.js, prefix: t.prefix}, own: o, topics: t}
	stored := message{header: m.Header, body: m.Body}
	if o.replicas() > 1 {
		stored.once = rand.Text() // It may have to be sent again.
	}
	return none, wrap("store the message", link.work.AcrossFailover(ctx, func(ctx context.Context) error { return b.publish(ctx, m.Topic, stored) }))
}

// serveRead answers with a topic's messages as JSON, one after the other. It moves no position.
func (o *ownBroker) serveRead(w http.ResponseWriter, r *http.Request) {
	ctx, topic := r.Context(), r.URL.Query().Get("topic")
	if err := specs.CheckSubject(topic, true); err != nil {
		wire.Fail(w, wire.Errorf(http.StatusBadRequest, "%v", err))
		return
	}
	var link *link
	var stream jetstream.Stream
	t, err := o.askedTopics(r)
	if err == nil {
		link, err = o.connect(ctx)
	}
	if err == nil {
		stream, err = link.js.Stream(ctx, t.stream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return
	} else if err != nil {
		wire.Fail(w, err)
		return
	}
	for next, last := uint64(1), stream.CachedInfo().State.LastSeq; next <= last; {
		msg, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(t.prefix+topic))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return
		} else if err == nil {
			next = msg.Sequence + 1
			msg.Header.Del(jetstream.MsgIDHeader)
			err = json.NewEncoder(w).Encode(protocol.Message{
				Topic: strings.TrimPrefix(msg.Subject, t.prefix), Position: natsPosition(t.stream, msg.Sequence),
				Time: msg.Time, Header: msg.Header, Body: msg.Data,
			})
		}
		if err != nil {
			panic(http.ErrAbortHandler) // The list must not look complete.
		}
	}
}
