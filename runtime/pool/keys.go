package pool

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
)

// keysRetry is the pause after a failed read of a route's Secret.
const keysRetry = time.Second

// keysChanged has each stream of keys look again. The caller holds the lock.
func (m *manager) keysChanged() {
	for changed := range m.keyStreams {
		changed.Raise()
	}
}

// streamKeys tells a router the Secrets that routes name.
func (m *manager) streamKeys(w http.ResponseWriter, r *http.Request) {
	changed := kube.NewSignal()
	m.mu.Lock()
	m.keyStreams[changed] = struct{}{}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.keyStreams, changed)
	}()

	w.Header().Set("Content-Type", "application/jsonl")
	var sent protocol.RouteSecrets
	for {
		secrets, complete := m.readKeys(r.Context(), m.currentState(), sent)
		if !reflect.DeepEqual(secrets, sent) && (json.NewEncoder(w).Encode(secrets) != nil || http.NewResponseController(w).Flush() != nil) {
			return
		}
		sent = secrets
		var again <-chan time.Time
		if !complete {
			again = time.After(keysRetry)
		}
		select {
		case <-changed:
		case <-again:
		case <-r.Context().Done():
			return
		}
	}
}

// readKeys reads the Secrets of all routes. One that cannot be read for now stays as it was.
func (m *manager) readKeys(ctx context.Context, state *live.State, before protocol.RouteSecrets) (secrets protocol.RouteSecrets, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secrets, complete = protocol.RouteSecrets{}, true
	for input := range routeSecrets(state) {
		name := input.namespace + "/" + input.name
		data, err := m.inputs.getAsWatched(ctx, input)
		switch {
		case err == nil:
			secrets[name] = protocol.RouteSecret{Data: data}
		case apierrors.IsNotFound(err):
			secrets[name] = protocol.RouteSecret{Problem: explain(input, err, "add a key with `gitfn secret set "+input.name+" NAME`").Error()}
		default:
			if last, ok := before[name]; ok {
				secrets[name] = last
			}
			complete = false
			m.log.Warn("cannot read a route's keys; the last ones stay", "secret", name, "error", err)
		}
	}
	return secrets, complete
}

// allGroups includes candidates, so that their Secrets are there before the flip.
func allGroups(state *live.State) []*live.Group {
	groups := []*live.Group{state.Loose}
	for _, channel := range slices.AppendSeq(slices.Collect(maps.Values(state.Channels)), maps.Values(state.Previews)) {
		groups = append(groups, channel.Groups()...)
	}
	return groups
}

func routeSecrets(state *live.State) map[inputName]bool {
	names := map[inputName]bool{}
	for _, group := range allGroups(state) {
		for _, trigger := range group.HTTPTriggers {
			if ref, _ := trigger.Spec.Auth.Secret(); ref != nil {
				names[inputName{secretKind, trigger.Namespace, ref.Name}] = true
			}
		}
	}
	return names
}
