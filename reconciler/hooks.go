package reconciler

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/forge"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// hook is what is kept for one Repository's webhooks.
type hook struct {
	*forge.Receiver
	// lacked says that the last hook found no token.
	lacked atomic.Bool

	mu sync.Mutex
	// token is from that version of its Secret, so that strangers cannot make work for the API server.
	token, version string
}

// hooks serves POST /hooks/NAMESPACE/NAME.
func (r *reconciler) hooks() http.Handler {
	var hooks sync.Map
	mux := http.NewServeMux()
	serve := func(w http.ResponseWriter, req *http.Request) {
		key := types.NamespacedName{Namespace: req.PathValue("namespace"), Name: req.PathValue("name")}
		var repository v1.Repository
		if r.Cluster.Cache.Get(req.Context(), key, &repository) != nil || repository.Spec.WebhookSecretRef == nil {
			hooks.Delete(key)
			wire.Fail(w, wire.Errorf(http.StatusNotFound, "no Repository takes webhooks here; check the path /hooks/NAMESPACE/NAME, and set webhookSecretRef, or GITFN_WEBHOOK_SECRET for `gitfn up`"))
			return
		}
		found, ok := hooks.Load(key)
		if !ok {
			receiver := forge.NewReceiver(func() { r.nudge(key) }, func(text string) { r.remark(key, "forged", text) })
			receiver.OnPush = func(push forge.Push) { r.notePush(key, push) }
			found, _ = hooks.LoadOrStore(key, &hook{Receiver: receiver})
		}
		h, name := found.(*hook), repository.Spec.WebhookSecretRef.Name
		token := r.hookToken(req.Context(), h, types.NamespacedName{Namespace: key.Namespace, Name: name})
		if token == "" {
			if req.Context().Err() == nil {
				h.lacked.Store(true)
				r.remark(key, "webhook", "webhooks are refused, as no token can be read from the Secret "+name+"; set one with `gitfn secret set "+name+" token`")
			}
			wire.Fail(w, wire.Errorf(http.StatusServiceUnavailable, "the Repository's webhook secret cannot be read; see `gitfn status`"))
			return
		}
		if h.lacked.Swap(false) {
			r.remark(key, "webhook", "")
		}
		h.Receive(w, req, token)
	}
	mux.HandleFunc("POST /hooks/{namespace}/{name}", serve)
	mux.HandleFunc("POST /hooks/{namespace}/{name}/{$}", serve)
	mux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) {
		status := http.StatusNotFound
		if req.Method != http.MethodPost {
			status = http.StatusMethodNotAllowed
			w.Header().Set("Allow", http.MethodPost)
		}
		wire.Fail(w, wire.Errorf(status, "a webhook is POST /hooks/NAMESPACE/NAME"))
	})
	return mux
}

// hookToken returns "" if there is none.
func (r *reconciler) hookToken(ctx context.Context, h *hook, secret types.NamespacedName) string {
	seen := kube.SecretMetadata()
	if r.Cluster.Cache.Get(ctx, secret, seen) != nil {
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if version := string(seen.UID) + seen.ResourceVersion; h.version != version {
		// A sender that hangs up must not undo the read.
		data, err := r.readSecret(context.WithoutCancel(ctx), secret.Namespace, &v1.SecretReference{Name: secret.Name})
		if err != nil {
			return ""
		}
		h.token, h.version = source.Value(data, "token"), version
	}
	return h.token
}
