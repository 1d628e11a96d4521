package pool

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// awaitBackground waits for the work that functions have handed to waitUntil so far.
// Unlike a drain, it ends even though their instances go on taking requests.
func (m *manager) awaitBackground(r *http.Request, none wire.None) (wire.None, error) {
	var waits sync.WaitGroup
	m.mu.Lock()
	for _, i := range m.instances {
		// Only Node has waitUntil.
		if i.phase != ready && i.phase != draining || m.remote != nil || i.load.Version.Spec.Runtime.Language != v1.Node {
			continue
		}
		endpoint, key, timeout := i.process.Endpoint(), i.version.function.key, i.version.limits.Timeout
		waits.Go(func() {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			// Any other failure means that the instance has ended, and its work with it.
			err := controlClient(endpoint).Call(ctx, http.MethodPost, "/background", nil, nil)
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				m.logs.Note(key, "work in waitUntil ran past the timeout, so gitfn stops without it")
			}
		})
	}
	m.mu.Unlock()
	waits.Wait()
	return none, nil
}

func controlClient(instance protocol.Instance) *wire.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, instance.Network, instance.Address)
	}
	return &wire.Client{URL: "http://instance", Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}
