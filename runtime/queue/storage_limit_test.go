package queue

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/natsserver"
	"gitfn.dev/gitfn/test/support/need"
)

// serveNATS runs the chart's server, and returns once it is ready.
func serveNATS(t *testing.T, config natsserver.Config) (stop func()) {
	ready := make(chan struct{})
	config.Token, config.Ready, config.Log = "queue", func() { close(ready) }, slog.New(slog.DiscardHandler)
	stop = loop.Background(context.Background(), func(ctx context.Context) {
		if err := natsserver.Run(ctx, config); err != nil {
			panic(err)
		}
	})
	t.Cleanup(stop)
	<-ready
	return stop
}

// useOneServer makes a server the rig's own broker, and returns its Config.
func (w *rig) useOneServer() natsserver.Config {
	address := net.JoinHostPort(need.Host(), need.Port(w))
	w.nats = NATS{Servers: []string{address}, Own: true, Token: "queue"}
	return natsserver.Config{Dir: w.TempDir(), Listen: address}
}

func TestANearlyFullServerTakesNoNewWorkAndCanBeEmptied(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	config := w.useOneServer()
	config.MaxBytes = 4 << 20
	serveNATS(t, config)
	w.push(spec{})
	w.start()
	owner := protocol.Owner{Namespace: "shop", Function: "work"}
	fail := func(id string, size int) error {
		work := protocol.Work{ID: id, Request: protocol.Request{Body: []byte(strings.Repeat("x", size))}}
		return w.queue.Fail(t.Context(), protocol.Failure{Owner: owner, Work: work})
	}
	publish := func() error {
		return w.queue.Publish(t.Context(), protocol.Topics{Namespace: "shop"}, protocol.Message{Topic: "other"})
	}
	w.must(publish())
	w.must(fail("large", 3800<<10))
	w.until("messages are refused", func() bool { return wire.StatusOf(publish()) == http.StatusInsufficientStorage })
	if _, err := w.queue.Accept(t.Context(), protocol.AsyncCall{Owner: owner}); wire.StatusOf(err) != http.StatusInsufficientStorage {
		t.Errorf("a call got %v", err)
	}
	w.must(fail("small", 100)) // Work that was accepted before can still end.
	got(w.queue.DropFailed(t.Context(), protocol.FailedFilter{}))
	w.until("there is room again", func() bool { return publish() == nil })
}

func TestAMessageWaitsForAServerThatRestarts(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	config := w.useOneServer()
	stop := serveNATS(t, config)
	w.push(spec{})
	w.start()
	publish := func(body string) error {
		return w.queue.Publish(t.Context(), protocol.Topics{Namespace: "shop"}, protocol.Message{Topic: "in", Body: []byte(body)})
	}
	w.must(publish("before"))
	w.await("before", 1)
	stop()
	w.awaitProblem("the connection to NATS is down")
	published := make(chan error)
	go func() { published <- publish("during") }()
	serveNATS(t, config)
	w.must(<-published)
	w.await("during", 1)
}
