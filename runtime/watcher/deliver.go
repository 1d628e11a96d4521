package watcher

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/ptr"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
)

const (
	// maxCalls is how many calls one trigger has in flight, each for another object.
	maxCalls       = 10
	defaultRetries = 5
)

// deliver calls the function until it takes the event, or that is listed as failed.
// It reports false if ctx ended first. A pause holds no slot, so it delays no other object.
func (w *worker) deliver(ctx context.Context, slots *semaphore.Weighted, e *event) bool {
	key := w.handle.Key
	return w.loop.Deliver(ctx, trigger.Delivery{
		Slots: slots,
		Plan: func() trigger.Plan {
			t, _ := w.handle.Trigger()
			return trigger.Plan{Target: w.handle.Target(), Work: protocol.Work{
				ID: e.id, Kind: protocol.WatchKind, Trigger: t.Name,
				Retries: int(ptr.Deref(t.Spec.Retries, defaultRetries)), Request: e.request(),
			}}
		},
		Blocked: func(err error) {
			if err != nil {
				err = fmt.Errorf("events wait, since %w", err)
			}
			w.report(reaching, err)
		},
		Changed: func(p trigger.Progress) {
			switch p.Phase {
			case trigger.Waiting:
				w.retries.With(w.labels()).Inc()
			case trigger.Succeeded:
				w.events.WithLabelValues(key.Namespace, key.Name, "Succeeded").Inc()
				w.report(calling, nil)
			case trigger.Failed:
				w.events.WithLabelValues(key.Namespace, key.Name, "Failed").Inc()
				w.report(calling,
					fmt.Errorf("gave up on %s of %s %s at attempt %d: %s",
						e.change, e.kind, e.name, p.Attempts, p.Error))
			}
		},
	}).Ended()
}

func (e *event) request() protocol.Request {
	return protocol.Request{Method: http.MethodPost, Path: "/", Body: e.body, Header: http.Header{
		"Content-Type":             {"application/json"},
		"X-Kubernetes-Event-Type":  {string(e.change)},
		"X-Kubernetes-Object-Type": {e.kind},
	}}
}
