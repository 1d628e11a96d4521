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

// keysRetry is the longest pause after a failed read of a route's Secret.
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
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	loop.Reconcile(ctx, changed, keysRetry, func() error {
		secrets, err := f.readKeys(ctx, f.groups(), sent)
		if !reflect.DeepEqual(secrets, sent) {
			if json.NewEncoder(w).Encode(secrets) != nil || http.NewResponseController(w).Flush() != nil {
				hangUp()
			}
			sent = secrets
		}
		return err
	})
}

// readKeys reads the Secrets of all routes. One that cannot be read for now stays as it was.
func (f *Feed) readKeys(
	ctx context.Context, groups []*live.Group, before protocol.RouteSecrets,
) (secrets protocol.RouteSecrets, failure error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secrets = protocol.RouteSecrets{}
	for input := range routeSecrets(groups) {
		name := input.Namespace + "/" + input.Name
		data, err := f.secrets.GetAsWatched(ctx, input)
		switch {
		case err == nil:
			secrets[name] = protocol.RouteSecret{Data: data}
		case apierrors.IsNotFound(err):
			problem := input.Explain(err, "add a key with `gitfn secret set "+input.Name+" NAME`")
			secrets[name] = protocol.RouteSecret{Problem: problem.Error()}
		default:
			if last, ok := before[name]; ok {
				secrets[name] = last
			}
			failure = err
			f.log.Warn("cannot read a route's keys; the last ones stay", "secret", name, "error", err)
		}
	}
	return secrets, failure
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
