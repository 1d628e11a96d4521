package live

import (
	"context"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
)

// Read returns a View that has its first State, and keeps that until follow is called.
// follow returns once its context ends.
//
// It is much faster than Watch, whose watches must first load every mirrored object. It needs an
// API server whose watches start from the present, so that no later State is older than the first.
func Read(ctx context.Context, cluster *kube.Cluster, granted grants.Grants, log *slog.Logger) (v *View, follow func(context.Context) error, err error) {
	v = &View{cluster: cluster, log: log, dirty: kube.NewSignal(), changed: make(chan struct{})}
	b := &builder{cluster: cluster, grants: granted, previous: &State{}, uncached: true}
	if err := v.watchChannels(ctx); err != nil {
		return nil, nil, err
	}
	if _, err := v.refresh(ctx, b); err != nil {
		return nil, nil, err
	}
	return v, func(ctx context.Context) error {
		if err := v.watchLoose(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		b.uncached = false
		v.dirty.Raise() // No watch tells of an object that was deleted before it began.
		v.run(ctx, b, nil)
		return nil
	}, nil
}

// readSelected is kube.Cluster.Cached, but asks the API server itself.
func (b *builder) readSelected(ctx context.Context, kind kube.Kind, selector string) (objects []client.Object, err error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	if err := b.cluster.List(ctx, kind.List, client.MatchingLabelsSelector{Selector: parsed}); err != nil {
		return nil, fmt.Errorf("list %T: %w", kind.Object, err)
	}
	err = meta.EachListItem(kind.List, func(item runtime.Object) error {
		object := item.(client.Object)
		object.SetManagedFields(nil) // As the cache does, so that the next State finds no change.
		objects = append(objects, object)
		return nil
	})
	return objects, err
}
