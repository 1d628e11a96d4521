package secretfeed

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/inputs"
)

// keysRetry is the pause after a failed read of a route's Secret.
const keysRetry = time.Second

const readTimeout = 30 * time.Second

// ServeKeys tells a router the Secrets that routes name.
func (f *Feed) ServeKeys(w http.ResponseWriter, r *http.Request) {
	changed := loop.NewSignal()
	f.mu.Lock()
	f.streams[changed] = struct{}{}
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.streams, changed)
	}()

	w.Header().Set("Content-Type", "application/jsonl")
	var sent protocol.RouteSecrets
	for {
		secrets, complete := f.readKeys(r.Context(), f.groups(), sent)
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
func (f *Feed) readKeys(ctx context.Context, groups []*live.Group, before protocol.RouteSecrets) (secrets protocol.RouteSecrets, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secrets, complete = protocol.RouteSecrets{}, true
	for input := range routeSecrets(groups) {
		name := input.Namespace + "/" + input.Name
		data, err := f.secrets.GetAsWatched(ctx, input)
		switch {
		case err == nil:
			secrets[name] = protocol.RouteSecret{Data: data}
		case apierrors.IsNotFound(err):
			secrets[name] = protocol.RouteSecret{Problem: input.Explain(err, "add a key with `gitfn secret set "+input.Name+" NAME`").Error()}
		default:
			if last, ok := before[name]; ok {
				secrets[name] = last
			}
			complete = false
			f.log.Warn("cannot read a route's keys; the last ones stay", "secret", name, "error", err)
		}
	}
	return secrets, complete
}

func routeSecrets(groups []*live.Group) map[inputs.Name]bool {
	names := map[inputs.Name]bool{}
	for _, group := range groups {
		for _, trigger := range group.HTTPTriggers {
			if ref, _ := trigger.Spec.Auth.Secret(); ref != nil {
				names[inputs.Name{Kind: inputs.Secret, Namespace: trigger.Namespace, Name: ref.Name}] = true
			}
		}
	}
	return names
}
