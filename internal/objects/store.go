package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Store is the API straight on a Kubernetes API server, with the rights of one user.
type Store struct {
	kube client.Client
	// admit, if set, has the checks that need more than that user can see. It can
	// change the object.
	admit func(context.Context, Object) error
}

// NewStore makes no request.
func NewStore(config *rest.Config) (*Store, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return newStore(config, httpClient)
}

func newStore(config *rest.Config, httpClient *http.Client) (*Store, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	for _, kind := range kinds.All {
		resource := v1.GroupVersion.WithResource(kind.Resource)
		mapper.AddSpecific(kind.GroupVersionKind(), resource, resource, meta.RESTScopeNamespace)
	}
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	kube, err := client.New(config, client.Options{HTTPClient: httpClient, Scheme: scheme, Mapper: mapper})
	return &Store{kube: kube}, err
}

// refusal turns an error of the API server into a *wire.Error with the right status.
func refusal(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return err
	case apierrors.IsInvalid(err):
		return wire.Errorf(http.StatusBadRequest, "%v", err)
	case apierrors.IsUnauthorized(err):
		return wire.Errorf(http.StatusUnauthorized,
			"Kubernetes does not know you; use credentials that kubectl would work with")
	}
	return wire.Errorf(max(int(status.Status().Code), http.StatusBadRequest), "%v", err)
}

// Get implements API.
func (s *Store) Get(ctx context.Context, kind *kinds.Kind, namespace, name string) (Object, error) {
	object := kind.New(namespace, name)
	if name == "" || namespace == "" ||
		len(content.IsPathSegmentName(name))+len(content.IsPathSegmentName(namespace)) > 0 {
		return nil, wire.Errorf(http.StatusBadRequest,
			"%.80q in the namespace %.80q cannot name an object", name, namespace)
	}
	err := s.kube.Get(ctx, client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) {
		return nil, wire.Errorf(http.StatusNotFound, "there is no %s; %s",
			Describe(kind.New(namespace, name)), s.advise(ctx, kind, namespace, name))
	} else if err != nil {
		return nil, refusal(err)
	}
	return tidy(kind, object), nil
}

func tidy(kind *kinds.Kind, object Object) Object {
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
	object.SetManagedFields(nil)
	return object
}

// List implements API.
func (s *Store) List(ctx context.Context, kind *kinds.Kind, namespace string) ([]Object, error) {
	list := kind.NewList()
	if err := s.kube.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, refusal(err)
	}
	all := make([]Object, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		all = append(all, tidy(kind, item.(Object)))
		return nil
	})
	return all, err
}

// Create implements API.
func (s *Store) Create(ctx context.Context, object Object) error { return s.create(ctx, object, false) }

// ForceCreate implements API.
func (s *Store) ForceCreate(ctx context.Context, object Object) error {
	return s.create(ctx, object, true)
}

func (s *Store) create(ctx context.Context, object Object, force bool) error {
	kind := kinds.Of(object)
	// This comes first, or the error would be that the existing object of that name has the route.
	// It does not use s.Get, which lists the whole kind for its advice when an object is missing.
	if existing := kind.New("", ""); s.kube.Get(ctx, client.ObjectKeyFromObject(object), existing) == nil {
		if err := Managed(existing); err != nil {
			return err
		}
		return wire.Errorf(http.StatusConflict,
			"%s exists already; update it, or choose another name", Describe(object))
	}
	if err := s.check(ctx, object, force); err != nil {
		return err
	}
	stored := overlay(kind.New(object.GetNamespace(), object.GetName()), object)
	if err := s.kube.Create(ctx, stored); err != nil {
		return refusal(err)
	}
	*metadataOf(object) = *metadataOf(tidy(kind, stored))
	return nil
}

// overlay copies the spec, the labels and the annotations from wanted to stored.
func overlay(stored, wanted Object) Object {
	field(stored, "Spec").Set(field(wanted.DeepCopyObject().(Object), "Spec"))
	stored.SetLabels(wanted.GetLabels())
	stored.SetAnnotations(wanted.GetAnnotations())
	return stored
}

// Update implements API.
func (s *Store) Update(ctx context.Context, object Object) error {
	kind := kinds.Of(object)
	// A write of the status can come between the read and the write.
	return refusal(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := s.getLoose(ctx, object)
		if err != nil {
			return err
		}
		if version := object.GetResourceVersion(); version != "" && version != stored.GetResourceVersion() {
			return wire.Errorf(http.StatusConflict,
				"%s has changed since it was read; read it again, or leave resourceVersion out",
				Describe(object))
		}
		if err := s.check(ctx, object, false); err != nil {
			return err
		}
		if err := s.kube.Update(ctx, overlay(stored, object)); err != nil {
			return err
		}
		*metadataOf(object) = *metadataOf(tidy(kind, stored))
		return nil
	}))
}

// Delete implements API.
func (s *Store) Delete(ctx context.Context, object Object, force bool) error {
	return refusal(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := s.getLoose(ctx, object)
		if err == nil && !force {
			err = s.checkUnused(ctx, stored)
		}
		if err != nil {
			return err
		}
		// A Repository could adopt it meanwhile.
		return s.kube.Delete(ctx, stored, client.Preconditions{ResourceVersion: new(stored.GetResourceVersion())})
	}))
}

func (s *Store) getLoose(ctx context.Context, object Object) (Object, error) {
	stored, err := s.Get(ctx, kinds.Of(object), object.GetNamespace(), object.GetName())
	if err != nil {
		return nil, err
	}
	return stored, Managed(stored)
}

// Managed returns the refusal to change a stored object, or nil if git does not manage it.
func Managed(stored Object) error {
	if live.IsLoose(stored) {
		return nil
	}
	where := fmt.Sprintf("the Repository %s", stored.GetLabels()[v1.RepositoryLabel])
	if file := stored.GetAnnotations()[v1.FileAnnotation]; file != "" {
		where = file + " of " + where
	}
	return wire.Errorf(http.StatusConflict, "git manages %s; change it in %s, and push", Describe(stored), where)
}
