package pool

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func (m *manager) routes(pods *wire.PodTokens) http.Handler {
	mux := http.NewServeMux()
	if pods != nil {
		mux.HandleFunc("GET "+wire.PodTokensPath, pods.ServeStream)
	}
	mux.HandleFunc("GET /instances", m.streamInstances)
	mux.HandleFunc("GET /keys", m.streamKeys)
	mux.Handle("GET /logins/{namespace}/{name}", wire.Handle(m.brokerLogin))
	mux.Handle("POST /tap", wire.Handle(m.tap))
	mux.Handle("POST /prepare", wire.Handle(m.prepare))
	mux.Handle("POST /background", wire.Handle(m.awaitBackground))
	mux.Handle("GET /activity", wire.Handle(m.activity))
	mux.Handle("GET /failures", wire.Handle(m.failures))
	mux.HandleFunc("GET /logs/{namespace}/{name}", m.streamLog)
	return mux
}

// stream holds what one router has not been told yet. Only the latest of each
// version is kept, so a slow router holds up nobody.
type stream struct {
	unsent  map[string]protocol.Instances
	changed kube.Signal
}

func (v *version) listing() protocol.Instances {
	listing := protocol.Instances{Version: v.name}
	for _, i := range v.in(ready) {
		listing.Ready = append(listing.Ready, i.process.Endpoint())
	}
	return listing
}

func (m *manager) publish(listing protocol.Instances) {
	for s := range m.streams {
		// Only an instance makes an unsent failure needless.
		if len(listing.Ready) > 0 || s.unsent[listing.Version].Failure == "" {
			s.unsent[listing.Version] = listing
			s.changed.Raise()
		}
	}
}

func (m *manager) streamInstances(w http.ResponseWriter, r *http.Request) {
	s := &stream{unsent: map[string]protocol.Instances{}, changed: kube.NewSignal()}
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
	for encoder := json.NewEncoder(w); encoder.Encode(update) == nil && http.NewResponseController(w).Flush() == nil; {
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

func (m *manager) streamLog(w http.ResponseWriter, r *http.Request) {
	key := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	// The name becomes a key in storage.
	invalid := func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }
	if len(validation.IsDNS1123Label(key.Namespace)) > 0 || slices.ContainsFunc(strings.SplitN(key.Name, "@", 2), invalid) {
		wire.Fail(w, wire.Errorf(http.StatusBadRequest, "%q cannot name a function; use lower-case letters, digits and dashes", key))
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	begun := false
	err := m.logs.Read(r.Context(), key, r.URL.Query().Get("follow") == "true", func(lines []byte) error {
		begun = true
		if _, err := w.Write(lines); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
	if err != nil && !begun {
		wire.Fail(w, err)
	}
}
