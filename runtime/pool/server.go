package pool

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func (m *manager) routes(pods *wire.PodTokens) http.Handler {
	mux := http.NewServeMux()
	if pods != nil {
		mux.HandleFunc("GET "+wire.PodTokensPath, pods.ServeStream)
	}
	mux.HandleFunc("GET /instances", m.streamInstances)
	mux.HandleFunc("GET /keys", m.secretFeed.ServeKeys)
	mux.Handle("GET /logins/{namespace}/{name}", wire.Handle(m.secretFeed.BrokerLogin))
	mux.Handle("POST /tap", wire.Handle(m.tap))
	mux.Handle("POST /prepare", wire.Handle(m.prepare))
	mux.Handle("POST /tasks", wire.Handle(m.serveTask))
	mux.Handle("POST /background", wire.Handle(m.awaitBackground))
	mux.Handle("GET /activity", wire.Handle(m.activity))
	mux.Handle("GET /failures", wire.Handle(m.failures))
	mux.Handle("GET /logs", wire.Handle(m.loggedFunctions))
	mux.Handle("POST /logs", m.logs)
	mux.Handle("POST /notes", wire.Handle(m.noteRequests))
	return mux
}

// stream holds what one router has not been told yet. Only the latest of each
// version is kept, so a slow router holds up nobody.
type stream struct {
	unsent  map[string]protocol.Instances
	changed loop.Signal
}

func (v *version) listing() protocol.Instances {
	listing := protocol.Instances{Version: v.name}
	for _, i := range v.in(ready) {
		endpoint := i.process.Endpoint()
		endpoint.Concurrency = i.answer.Concurrency
		endpoint.TakesAhead = i.answer.TakesAhead && endpoint.Network == "unix"
		listing.Ready = append(listing.Ready, endpoint)
	}
	return listing
}

func (m *manager) publish(listing protocol.Instances) {
	for s := range m.streams {
		// Do not overwrite a failure that is still unsent, unless there is an instance now.
		if len(listing.Ready) > 0 || s.unsent[listing.Version].Failure == "" {
			s.unsent[listing.Version] = listing
			s.changed.Raise()
		}
	}
}

func (m *manager) streamInstances(w http.ResponseWriter, r *http.Request) {
	s := &stream{unsent: map[string]protocol.Instances{}, changed: loop.NewSignal()}
	update := protocol.PoolUpdate{Full: true}
	m.mu.Lock()
	m.streams[s] = struct{}{}
	for _, v := range m.versions {
		if listing := v.listing(); len(listing.Ready) > 0 {
			update.Versions = append(update.Versions, listing)
		}
	}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.streams, s)
	}()

	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(w)
	for encoder.Encode(update) == nil && http.NewResponseController(w).Flush() == nil {
		select {
		case <-s.changed:
		case <-r.Context().Done():
			return
		}
		m.mu.Lock()
		update = protocol.PoolUpdate{Versions: slices.Collect(maps.Values(s.unsent))}
		s.unsent = map[string]protocol.Instances{}
		m.mu.Unlock()
	}
}

// awaitBackground waits for the work that functions have handed to waitUntil so far.
func (m *manager) awaitBackground(r *http.Request, none wire.None) (wire.None, error) {
	var waits sync.WaitGroup
	m.mu.Lock()
	for _, i := range m.instances {
		if i.phase != ready && i.phase != draining {
			continue
		}
		key, timeout := i.version.function.key, i.version.limits.Timeout
		waits.Go(func() {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			if i.process.AwaitBackground(ctx); errors.Is(ctx.Err(), context.DeadlineExceeded) {
				m.logs.Note(key, "work in waitUntil ran past the timeout, so gitfn stops without it")
			}
		})
	}
	m.mu.Unlock()
	waits.Wait()
	return none, nil
}
