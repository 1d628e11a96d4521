package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// kind is a kind as the API server names it.
type kind struct {
	schema.GroupVersionResource
	name string
}

// plural is how the chart's values name the kind.
func (k kind) plural() string { return k.GroupResource().String() }

var errSecrets = errors.New("no trigger can watch Secrets; name one in the Function's secrets instead")

// findKind asks the API server each time, since CRDs come and go.
func (w *watcher) findKind(ctx context.Context, spec *v1.KubernetesWatchTriggerSpec) (kind, error) {
	if v1.NamesSecrets(spec.Kind) {
		return kind{}, errSecrets
	}
	version, err := schema.ParseGroupVersion(spec.Version())
	if err != nil {
		return kind{}, err
	}
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	var served metav1.APIResourceList
	err = w.discovery.Get().AbsPath(root, version.String()).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return kind{}, fmt.Errorf("ask for the kinds of %s: %w", version, err)
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
		return !strings.Contains(r.Name, "/") &&
			(strings.EqualFold(r.Kind, spec.Kind) || strings.EqualFold(r.Name, spec.Kind))
	})
	if i < 0 {
		return kind{}, fmt.Errorf(
			"the API server has no kind %s in %s; check kind and apiVersion, or install its CRD",
			spec.Kind, version)
	}
	resource := served.APIResources[i]
	found := kind{version.WithResource(resource.Name), resource.Kind}
	switch {
	case v1.NamesSecrets(resource.Name) || v1.NamesSecrets(resource.Kind):
		return kind{}, errSecrets
	case !resource.Namespaced:
		return kind{}, fmt.Errorf(
			"%s is cluster-scoped, and a trigger sees only its own namespace; watch a namespaced kind",
			found.name)
	case !slices.Contains(resource.Verbs, "watch"):
		return kind{}, fmt.Errorf("the API server offers no watch of %s; watch another kind", found.name)
	case w.kinds != nil && !slices.Contains(w.kinds, found.plural()):
		return kind{}, fmt.Errorf(
			"this installation does not allow watching %s; add %s to the chart's watcher.kinds",
			found.name, found.plural())
	}
	return found, nil
}
