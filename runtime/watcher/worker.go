package watcher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// worker looks after one trigger.
type worker struct {
	*watcher
	handle *trigger.Handle[*v1.KubernetesWatchTrigger]

	mu       sync.Mutex
	problems [4]string
}

// activity is what can have a problem. The status shows that of the first.
type activity int

const (
	watching activity = iota
	reaching
	calling
	saving
)

// Run implements trigger.Worker.
func (w *worker) Run(ctx context.Context) {
	defer w.dropMetrics()
	for ctx.Err() == nil {
		if t, live := w.handle.Trigger(); live {
			w.serve(ctx, &t.Spec)
			continue
		}
		if w.gone(ctx) && deletePosition(ctx, w.cluster, w.handle.Key) == nil {
			return
		}
		select {
		case <-w.handle.Changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// gone reports whether the trigger is neither live nor has an object. A loose trigger is not
// live while it is invalid, as when its function is being recreated, and must keep its position
// through that.
func (w *worker) gone(ctx context.Context) bool {
	if gone := w.handle.Gone(); !gone || w.handle.InPreview {
		return gone
	}
	return apierrors.IsNotFound(w.cluster.Cache.Get(ctx, w.handle.Key, &v1.KubernetesWatchTrigger{}))
}

// serve delivers events until ctx ends, the trigger goes, or it asks for other objects.
func (w *worker) serve(ctx context.Context, spec *v1.KubernetesWatchTriggerSpec) {
	defer loop.Background(ctx, func(ctx context.Context) {
		loop.Repeat(ctx, maxPause, func() error {
			err := w.deliverAll(ctx, spec)
			if ctx.Err() == nil {
				w.watched(spec, err)
			}
			return err
		})
	})()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.handle.Changed:
		}
		if t, live := w.handle.Trigger(); !live || !sameObjects(&t.Spec, spec) {
			return
		}
	}
}

func sameObjects(a, b *v1.KubernetesWatchTriggerSpec) bool {
	return a.Version() == b.Version() && a.Kind == b.Kind &&
		string(a.LabelSelector) == string(b.LabelSelector)
}

// watched reports how asking for a spec's objects went.
func (w *worker) watched(spec *v1.KubernetesWatchTriggerSpec, err error) {
	w.report(watching, err)
	w.handle.Started(func(t *v1.KubernetesWatchTrigger) bool { return sameObjects(&t.Spec, spec) })
}

// deliverAll goes on from the saved position, until ctx ends or the kind is no more.
func (w *worker) deliverAll(ctx context.Context, spec *v1.KubernetesWatchTriggerSpec) error {
	selector, err := spec.LabelSelector.Parse()
	if err != nil {
		return err
	}
	kind, err := w.findKind(ctx, spec)
	if err != nil {
		return err
	}
	from, err := readPosition(ctx, w.cluster, w.handle.Key)
	if err != nil {
		return err
	}
	if from.Kind != kind.plural() {
		from = position{Kind: kind.plural(), Selector: selector.String(), Objects: map[string]mark{}}
	}
	w.report(reaching, nil)
	w.report(calling, nil)

	slots := semaphore.NewWeighted(maxCalls)
	q := newQueue(from, w.queued.With(w.labels()), func(e *event) bool { return w.deliver(ctx, slots, e) })
	// The last save comes after the last call.
	defer loop.Background(context.WithoutCancel(ctx), func(ctx context.Context) { w.keep(ctx, q) })()
	defer q.wait()
	err = w.newReader(spec, kind, selector, from, q).run(ctx)
	if ctx.Err() == nil {
		w.watched(spec, err) // The queue can take long to empty.
	}
	return err
}

// keep saves the queue's position as it moves, and once more when ctx ends.
func (w *worker) keep(ctx context.Context, q *queue) {
	var saved string
	save := func() (size int, err error) {
		encoded := q.position().encode()
		if encoded != saved {
			err = writePosition(context.WithoutCancel(ctx), w.cluster, w.handle.Key, encoded)
			if err == nil {
				saved = encoded
			}
		}
		w.report(saving, err)
		return len(encoded), err
	}
	for last := false; !last; {
		select {
		case <-q.moved:
		case <-ctx.Done():
		}
		last = ctx.Err() != nil
		size, err := save()
		if err != nil {
			q.moved.Raise()
		}
		loop.Sleep(ctx, time.Second*time.Duration(1+size/savedBytesPerSecond))
	}
}

// report says how an activity fares.
func (w *worker) report(what activity, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != w.problems[what] {
		w.log.Warn("a watch has a problem", "trigger", w.handle.Key, "error", problem)
	}
	w.problems[what] = problem
	w.handle.Report(cmp.Or(w.problems[:]...))
}

func (w *worker) labels() prometheus.Labels {
	return prometheus.Labels{"namespace": w.handle.Key.Namespace, "trigger": w.handle.Key.Name}
}

func (w *worker) dropMetrics() {
	w.events.DeletePartialMatch(w.labels())
	w.retries.DeletePartialMatch(w.labels())
	w.lists.DeletePartialMatch(w.labels())
	w.queued.DeletePartialMatch(w.labels())
}
