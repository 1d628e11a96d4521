package watcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"gitfn.dev/gitfn/internal/loop"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	pageSize = 100
	// watchTime is how long one watch lasts, and so how long a silent one can go unnoticed.
	watchTime = 5 * time.Minute
)

// reader turns what the API server says into the events that the function has not had yet.
type reader struct {
	*worker
	spec     *v1.KubernetesWatchTriggerSpec
	kind     kind
	selector labels.Selector
	source   dynamic.ResourceInterface
	queue    *queue
	// read is the position once all that is queued has been delivered.
	read position
}

func (w *worker) newReader(
	spec *v1.KubernetesWatchTriggerSpec, kind kind, selector labels.Selector, from position,
	q *queue,
) *reader {
	source := w.objects.Resource(kind.GroupVersionResource).Namespace(w.handle.Key.Namespace)
	if from.Selector != selector.String() {
		from.Version = ""
	}
	return &reader{
		worker: w, spec: spec, kind: kind, selector: selector, source: source, queue: q, read: from,
	}
}

// run feeds the queue until ctx ends or the kind is no more.
func (r *reader) run(ctx context.Context) error {
	for backoff := (loop.Backoff{}); ; {
		step, began := r.watch, time.Now()
		if r.read.Version == "" {
			step = r.list
		}
		err := step(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case apierrors.IsNotFound(err):
			return fmt.Errorf("the API server no longer has %s; install its CRD", r.kind.name)
		case apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
			apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			r.read.Version = ""
		case apierrors.IsForbidden(err):
			r.watched(r.spec,
				fmt.Errorf("RBAC does not let the watcher list and watch %s here; "+
					"add that to the chart's watcher.kinds", r.kind.plural()))
		case err != nil:
			r.watched(r.spec, fmt.Errorf("cannot watch %s: %w", r.kind.plural(), err))
		}
		if time.Since(began) > maxPause {
			backoff.Reset()
		}
		loop.Sleep(ctx, backoff.Next(maxPause))
	}
}

// watch follows the changes since the position, until the API server hangs up.
func (r *reader) watch(ctx context.Context) error {
	open, cancel := context.WithTimeout(ctx, watchTime+requestTime)
	defer cancel()
	stream, err := r.source.Watch(open, metav1.ListOptions{
		LabelSelector: r.selector.String(), ResourceVersion: r.read.Version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchTime.Seconds())),
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	r.watched(r.spec, nil)
	for change := range stream.ResultChan() {
		object, ok := change.Object.(*unstructured.Unstructured)
		if change.Type == watch.Error || !ok {
			if open.Err() != nil {
				return nil
			}
			return apierrors.FromObject(change.Object)
		}
		// Skip an event that the function has had. Objects are delivered in parallel, so some
		// are ahead of the position that a watch resumes from.
		known, version := r.read.Objects[object.GetName()].Version, object.GetResourceVersion()
		if change.Type != watch.Bookmark && known != version && !newer(known, version) {
			if err := r.emit(ctx, change.Type, object); err != nil {
				return err
			}
		}
		r.advance(version)
	}
	return nil
}

// list makes up for a watch that cannot be resumed: it compares the objects with their marks.
func (r *reader) list(ctx context.Context) error {
	r.queue.rewind()
	options := metav1.ListOptions{Limit: pageSize}
	// After an edit of the selector, only the whole list tells what was deleted from what no
	// longer matches.
	if r.read.Selector == r.selector.String() {
		options.LabelSelector = r.selector.String()
	}
	missing := maps.Clone(r.read.Objects)
	for {
		asking, cancel := context.WithTimeout(ctx, requestTime)
		page, err := r.source.List(asking, options)
		cancel()
		if err != nil {
			return err
		}
		r.watched(r.spec, nil)
		for i := range page.Items {
			delete(missing, page.Items[i].GetName())
			if err := r.compare(ctx, &page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue != "" {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(missing)) {
			if err := r.emitLost(ctx, name); err != nil {
				return err
			}
		}
		r.lists.With(r.labels()).Inc()
		r.advance(page.GetResourceVersion())
		return nil
	}
}

func (r *reader) compare(ctx context.Context, object *unstructured.Unstructured) error {
	name := object.GetName()
	if r.read.Objects[name].UID != object.GetUID() {
		if err := r.emitLost(ctx, name); err != nil {
			return err
		}
	}
	switch known := r.read.Objects[name]; {
	case !r.selector.Matches(labels.Set(object.GetLabels())):
		delete(r.read.Objects, name)
		r.queue.forget(name)
	case !known.exists():
		return r.emit(ctx, watch.Added, object)
	case known.Version != object.GetResourceVersion():
		return r.emit(ctx, watch.Modified, object)
	}
	return nil
}

// emitLost reports a deletion that no watch saw, if the function knew the object. The event has
// only the object's name, UID and last known version.
func (r *reader) emitLost(ctx context.Context, name string) error {
	known := r.read.Objects[name]
	if !known.exists() {
		delete(r.read.Objects, name)
		return nil
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind.GroupVersion().WithKind(r.kind.name))
	object.SetNamespace(r.handle.Key.Namespace)
	object.SetName(name)
	object.SetUID(known.UID)
	object.SetResourceVersion(known.Version)
	return r.emit(ctx, watch.Deleted, object)
}

func (r *reader) emit(ctx context.Context, change watch.EventType, object *unstructured.Unstructured) error {
	body, err := json.MarshalIndent(object.Object, "", "    ")
	if err != nil {
		return err
	}
	e := &event{
		change: change, kind: r.kind.name, name: object.GetName(), body: body,
		mark: mark{object.GetUID(), object.GetResourceVersion()},
	}
	id := sha256.Sum256(fmt.Append(nil, r.handle.Key, " ", change, " ", e.mark))
	e.id = hex.EncodeToString(id[:16])
	if change == watch.Deleted {
		e.mark.UID = ""
		delete(r.read.Objects, e.name)
	} else {
		r.read.Objects[e.name] = e.mark
	}
	return r.queue.push(ctx, e)
}

func (r *reader) advance(version string) {
	r.read.Version, r.read.Selector = version, r.selector.String()
	r.queue.advance(r.read.Version, r.read.Selector)
}
