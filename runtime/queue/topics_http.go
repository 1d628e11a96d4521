package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
)

// askedTopics returns the stream that a request names.
func (o *ownBroker) askedTopics(r *http.Request) (topics, error) {
	query := r.URL.Query()
	if !o.embedded() && query.Get("namespace") == "" {
		return topics{}, wire.Errorf(http.StatusBadRequest,
			"each namespace has its own topics; pick one with --namespace or --repo")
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
			"a header could never reach a function; send at most %d valid ones, in %d KiB, "+
				"and none of HTTP's own, X-Gitfn-* or X-Fission-*",
			maxHeaders, maxHeaderBytes>>10)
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
	publish := func(ctx context.Context) error { return b.publish(ctx, m.Topic, stored) }
	return none, wrap("store the message", link.work.AcrossFailover(ctx, publish))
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
				Topic:    strings.TrimPrefix(msg.Subject, t.prefix),
				Position: natsPosition(t.stream, msg.Sequence),
				Time:     msg.Time, Header: msg.Header, Body: msg.Data,
			})
		}
		if err != nil {
			panic(http.ErrAbortHandler) // The list must not look complete.
		}
	}
}
