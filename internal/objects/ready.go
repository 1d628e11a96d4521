package objects

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// routerLag covers a router that has heard of a change but may not act on it yet:
	// see live.View's rate.
	routerLag = 120 * time.Millisecond
	// invalidGrace is how long an object may seem invalid, since gitfn can see it
	// before the objects that it refers to.
	invalidGrace = 2 * time.Second
)

// Readiness returns an object's Ready condition, or nil until gitfn has checked its current spec.
func Readiness(object Object) *metav1.Condition {
	conditions := field(object, "Status").FieldByName("Conditions").Interface().([]metav1.Condition)
	return kube.ReadyAt(conditions, object.GetGeneration())
}

// Await returns once each of the objects is Ready, or with the reason why one is not.
// If ctx ends first, the error wraps its cause.
func Await(ctx context.Context, api API, all ...Object) error {
	return await(ctx, api, all, nil)
}

// Versions is what the loose Functions of a namespace should run, by name. A change to a
// Package or an Environment leaves a Function's generation alone, so only this shows it.
type Versions map[string]wanted

type wanted struct {
	version  string
	function *v1.Function
	// stale, if set, is the resourceVersion whose status is about the version before.
	stale string
}

// ReadVersions leaves out the Functions whose definition the user may not read.
func ReadVersions(ctx context.Context, api API, namespace string) (Versions, error) {
	index, versions := release.Index{}, Versions{}
	for _, kind := range []*kinds.Kind{kinds.Environment, kinds.Package, kinds.Function} {
		all, err := api.List(ctx, kind, namespace)
		if err != nil && wire.StatusOf(err) != http.StatusForbidden {
			return nil, err
		}
		for _, object := range all {
			index[release.ID(object)] = object
			for _, ref := range references(object) {
				if ref.to.GetNamespace() != namespace && index[release.ID(ref.to)] == nil {
					lent, err := api.Get(ctx, kinds.Environment, ref.to.GetNamespace(), ref.to.GetName())
					if err == nil {
						index[release.ID(lent)] = lent
					}
				}
			}
			if function, ok := object.(*v1.Function); ok && live.IsLoose(function) {
				if d := release.Define(function, index); d.Environment != nil && d.Archive() != nil {
					versions[function.Name] = wanted{version: d.Version(nil).Name, function: function}
				}
			}
		}
	}
	return versions, nil
}

// Await is the package's Await for objects of one namespace that were written after v was
// read. It also waits for each Function that they give another version.
func (v Versions) Await(ctx context.Context, api API, written ...Object) error {
	after, err := ReadVersions(ctx, api, written[0].GetNamespace())
	if err != nil {
		return err
	}
	written = slices.Clone(written)
	for name, now := range after {
		if earlier, existed := v[name]; existed && earlier.version != now.version {
			now.stale = earlier.function.ResourceVersion
			after[name], written = now, append(written, now.function)
		}
	}
	return await(ctx, api, written, after)
}

func await(ctx context.Context, api API, all []Object, versions Versions) error {
	for _, object := range all {
		why, began := "gitfn has not looked at it; see whether its reconciler runs", time.Now()
		for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
			stored, err := api.Get(ctx, kinds.Of(object), object.GetNamespace(), object.GetName())
			if err != nil && ctx.Err() == nil {
				return err
			}
			var ready *metav1.Condition
			if err == nil {
				ready = versions.readiness(stored)
			}
			if ready != nil && ready.Status == metav1.ConditionTrue {
				break
			} else if ready != nil {
				if ready.Status == metav1.ConditionUnknown {
					ready = cmp.Or(brokenTarget(ctx, api, stored), ready)
				}
				why = ready.Message
				if ready.Status == metav1.ConditionFalse &&
					(ready.Reason == "Rejected" || time.Since(began) > invalidGrace) {
					return fmt.Errorf("%s is stored, but not ready: %s", Describe(object), why)
				}
			}
			if !loop.Sleep(ctx, pause) {
				return fmt.Errorf("%s is stored, but not ready yet: %s (%w)", Describe(object), why,
					context.Cause(ctx))
			}
		}
	}
	AwaitRouters(ctx)
	return nil
}

// AwaitRouters gives the routers time to act on a change. It has to sleep, since
// routers confirm commits but not loose objects.
func AwaitRouters(ctx context.Context) { loop.Sleep(ctx, routerLag) }

// brokenTarget returns the condition of a trigger's function that has never served
// and will not by itself, or nil.
func brokenTarget(ctx context.Context, api API, object Object) *metav1.Condition {
	if trigger, ok := object.(v1.Trigger); ok {
		for _, name := range trigger.Target().Names() {
			function, err := api.Get(ctx, kinds.Function, object.GetNamespace(), name)
			if err == nil && function.(*v1.Function).Status.Version == "" {
				if ready := Readiness(function); ready != nil && ready.Status == metav1.ConditionFalse {
					ready.Message = Describe(function) + " does not serve: " + ready.Message
					return ready
				}
			}
		}
	}
	return nil
}

// readiness is Readiness, but nil while a Function's is about another version than the wanted one.
func (v Versions) readiness(object Object) *metav1.Condition {
	ready := Readiness(object)
	function, isFunction := object.(*v1.Function)
	want, known := v[object.GetName()]
	if ready == nil || !isFunction || !known {
		return ready
	}
	if ready.Status == metav1.ConditionTrue && function.Status.Version != want.version ||
		ready.Reason == "Rejected" && function.ResourceVersion == want.stale {
		return nil
	}
	return ready
}
