package queue

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/natsserver"
	"gitfn.dev/gitfn/test/support/need"
)

func TestThreeServersRestartInTurnAndRefuseNoCall(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	address := func() string { return net.JoinHostPort(need.Host(), need.Port(t)) }
	peers := []string{address(), address(), address()}
	var configs []natsserver.Config
	var servers []string
	for i, peer := range peers {
		configs = append(configs, natsserver.Config{Name: fmt.Sprint(i), Dir: t.TempDir(), Listen: address(), Peers: peers, PeerListen: peer, PeerPassword: "peers"})
		servers = append(servers, configs[i].Listen)
	}
	stops := make([]func(), len(configs))
	var starting sync.WaitGroup
	for i, config := range configs {
		starting.Go(func() { stops[i] = serveNATS(t, config) })
	}
	starting.Wait()
	w.nats = NATS{Servers: servers, Replicas: 3, Own: true, Token: "queue"}
	w.serveHook()
	w.start()

	// One client sends calls, one calls with keys, and one messages.
	var sent [3]int
	var stopSending []func()
	for client, send := range []func(body string) error{
		func(body string) error {
			call := asyncCall(body, 0)
			call.IdempotencyKey = ""
			_, err := w.queue.Accept(t.Context(), call)
			return err
		},
		func(body string) error {
			_, err := w.queue.Accept(t.Context(), asyncCall(body, 0))
			return err
		},
		func(body string) error {
			return w.queue.Publish(t.Context(), protocol.Topics{Namespace: "shop"}, protocol.Message{Topic: "out", Body: []byte(body)})
		},
	} {
		stopSending = append(stopSending, loop.Background(t.Context(), func(ctx context.Context) {
			for ; loop.Sleep(ctx, 20*time.Millisecond); sent[client]++ {
				if err := send(fmt.Sprint(client, "-", sent[client])); err != nil {
					t.Errorf("client %d was refused: %v", client, err)
				}
			}
		}))
	}
	w.await("0-", 10)
	for i, config := range configs {
		stops[i]()
		serveNATS(t, config)
	}
	for _, stop := range stopSending {
		stop()
	}
	for client := range 2 {
		ids := map[string]bool{}
		for _, c := range w.await(fmt.Sprint(client, "-"), sent[client]) {
			ids[c.header.Get(protocol.RequestIDHeader)] = true
		}
		if len(ids) != sent[client] {
			t.Errorf("%d calls were stored as %d", sent[client], len(ids))
		}
	}
	if kept := len(w.positions("shop", "out")); kept != sent[2] {
		t.Errorf("%d messages were stored as %d", sent[2], kept)
	}
}
