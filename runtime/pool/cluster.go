package pool

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// readTimeout bounds the reads that come before a load.
const readTimeout = 30 * time.Second

// cluster is all that poolmgr asks of Kubernetes. It writes nothing but Events.
type cluster interface {
	inputs.Lookup
	// Version returns a version that has an artifact.
	Version(ctx context.Context, name string) (*v1.FunctionVersion, error)
	// Watch has changed called whenever a Secret or a ConfigMap comes, goes or
	// gets another resourceVersion, until ctx ends.
	Watch(ctx context.Context, changed func(inputs.Name)) error
	// Warn records an Event on a Function. It never blocks.
	Warn(function types.NamespacedName, reason, message string)
}

type apiServer struct {
	inputs.Lookup
	cluster *kube.Cluster
	// versionsCached is set once the cache can answer for a version without a wait.
	versionsCached *atomic.Bool
}

func (a apiServer) Warn(key types.NamespacedName, reason, message string) {
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		// `kubectl describe` finds Events by the object's UID. A preview's function has no object.
		if function := new(v1.Function); a.cluster.Cache.Get(ctx, key, function) == nil {
			a.cluster.Record("poolmgr", function, corev1.EventTypeWarning, reason, message)
		}
	}()
}

func (a apiServer) Version(ctx context.Context, name string) (*v1.FunctionVersion, error) {
	key := types.NamespacedName{Namespace: a.cluster.Namespace, Name: name}
	cached := new(v1.FunctionVersion)
	isCached := a.versionsCached.Load() && a.cluster.Cache.Get(ctx, key, cached) == nil
	if isCached && cached.Status.Artifact != nil {
		return cached, nil
	}
	// The watch can lag behind the flip.
	object := new(v1.FunctionVersion)
	if err := a.cluster.Get(ctx, key, object); err != nil {
		return nil, fmt.Errorf("read version %s: %w", name, err)
	}
	if object.Status.Artifact == nil {
		return nil, fmt.Errorf("version %s is not built yet", name)
	}
	return object, nil
}

func (a apiServer) Watch(ctx context.Context, changed func(inputs.Name)) error {
	// Fill the cache of versions a little later. Right after a restart, reading thousands of
	// them would slow the cold starts of the callers that have been waiting.
	time.AfterFunc(time.Second, func() {
		_, err := a.cluster.Cache.GetInformer(ctx, &v1.FunctionVersion{})
		a.versionsCached.Store(err == nil)
	})
	for _, kind := range []inputs.Kind{inputs.Secret, inputs.ConfigMap} {
		// Metadata only: most of a cluster's Secrets are none of gitfn's business.
		metadata := &metav1.PartialObjectMetadata{}
		metadata.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(string(kind)))
		err := a.cluster.OnChange(ctx, metadata, func(before, after client.Object) {
			if after == nil {
				changed(inputs.Name{Kind: kind, Namespace: before.GetNamespace(), Name: before.GetName()})
			} else if before == nil || before.GetResourceVersion() != after.GetResourceVersion() {
				changed(inputs.Name{Kind: kind, Namespace: after.GetNamespace(), Name: after.GetName()})
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
