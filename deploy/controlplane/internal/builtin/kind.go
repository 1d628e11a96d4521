package builtin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/table"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
)

type object interface {
	runtime.Object
	metav1.Object
}

// kind describes one built-in kind. It also serves as the kind's strategy in the registry.
type kind[T object] struct {
	version schema.GroupVersion
	// object and list are empty examples.
	object T
	list   runtime.Object
	// columns and cells are what kubectl prints between the name and the age.
	columns []string
	cells   func(T) []any

	// The rest is optional.

	shortNames    []string
	clusterScoped bool
	// versionRequired refuses an update that names no resourceVersion.
	versionRequired bool
	// lifetime is how long after its last write an object is deleted.
	lifetime time.Duration
	// validName stands in for the rule that a name is a DNS subdomain.
	validName apivalidation.ValidateNameFunc
	prepare   func(T)
	// validate gets a nil old for a new object.
	validate func(object, old T) field.ErrorList
	// fields gives what can be selected on, besides the name and namespace.
	fields func(T) fields.Set
}

// servedKind is a kind of any type.
type servedKind interface {
	resource() schema.GroupVersionResource
	listType() reflect.Type
	register()
	storage(generic.RESTOptionsGetter) (rest.Storage, error)
}

func (k *kind[T]) name() string           { return reflect.TypeFor[T]().Elem().Name() }
func (k *kind[T]) listType() reflect.Type { return reflect.TypeOf(k.list).Elem() }

func (k *kind[T]) resource() schema.GroupVersionResource {
	return k.version.WithResource(strings.ToLower(k.name()) + "s")
}

func (k *kind[T]) register() {
	scheme.AddKnownTypes(k.version, k.object, k.list)
	// The server converts every object to an internal version. The same Go types can serve as
	// that.
	internal := schema.GroupVersion{Group: k.version.Group, Version: runtime.APIVersionInternal}
	scheme.AddKnownTypes(internal, k.object, k.list)
	_, selectable, _ := k.attributes(k.object)
	convertLabel := func(label, value string) (string, string, error) {
		if !selectable.Has(label) {
			return "", "", fmt.Errorf("field label not supported: %s", label)
		}
		return label, value, nil
	}
	utilruntime.Must(scheme.AddFieldLabelConversionFunc(k.version.WithKind(k.name()), convertLabel))
}

func (k *kind[T]) storage(options generic.RESTOptionsGetter) (rest.Storage, error) {
	store := &registry.Store{
		NewFunc:                   k.object.DeepCopyObject,
		NewListFunc:               k.list.DeepCopyObject,
		DefaultQualifiedResource:  k.resource().GroupResource(),
		SingularQualifiedResource: k.version.WithResource(strings.ToLower(k.name())).GroupResource(),
		CreateStrategy:            k,
		UpdateStrategy:            k,
		DeleteStrategy:            k,
		TableConvertor:            k,
		TTLFunc: func(runtime.Object, uint64, bool) (uint64, error) {
			return uint64(k.lifetime.Seconds()), nil
		},
	}
	err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options, AttrFunc: k.attributes})
	return &withShortNames{store, k.shortNames}, err
}

type withShortNames struct {
	*registry.Store
	names []string
}

func (s *withShortNames) ShortNames() []string { return s.names }

func (k *kind[T]) attributes(o runtime.Object) (labels.Set, fields.Set, error) {
	typed := o.(T)
	set := fields.Set{}
	if k.fields != nil {
		set = k.fields(typed)
	}
	set["metadata.name"], set["metadata.namespace"] = typed.GetName(), typed.GetNamespace()
	return typed.GetLabels(), set, nil
}

func (k *kind[T]) ConvertToTable(_ context.Context, o, options runtime.Object) (*metav1.Table, error) {
	result := &metav1.Table{}
	if options, _ := options.(*metav1.TableOptions); options == nil || !options.NoHeaders {
		result.ColumnDefinitions = []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}
		for _, name := range slices.Concat(k.columns, []string{"Age"}) {
			column := metav1.TableColumnDefinition{Name: name, Type: "string"}
			result.ColumnDefinitions = append(result.ColumnDefinitions, column)
		}
	}
	if list, err := meta.ListAccessor(o); err == nil {
		result.ResourceVersion = list.GetResourceVersion()
		result.Continue = list.GetContinue()
		result.RemainingItemCount = list.GetRemainingItemCount()
	} else {
		result.ResourceVersion = o.(T).GetResourceVersion()
	}
	var err error
	cells := func(row runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
		return append(append([]any{name}, k.cells(row.(T))...), age), nil
	}
	result.Rows, err = table.MetaToTableRow(o, cells)
	return result, err
}

func (k *kind[T]) PrepareForCreate(_ context.Context, o runtime.Object) {
	if k.prepare != nil {
		k.prepare(o.(T))
	}
}

func (k *kind[T]) PrepareForUpdate(ctx context.Context, o, _ runtime.Object) {
	k.PrepareForCreate(ctx, o)
}

func (k *kind[T]) Validate(ctx context.Context, o runtime.Object) field.ErrorList {
	var none T
	return k.ValidateUpdate(ctx, o, none)
}

func (k *kind[T]) ValidateUpdate(_ context.Context, o, old runtime.Object) field.ErrorList {
	validName := k.validName
	if validName == nil {
		validName = apivalidation.NameIsDNSSubdomain
	}
	errs := apivalidation.ValidateObjectMetaAccessor(o.(T), k.NamespaceScoped(), validName, field.NewPath("metadata"))
	if k.validate != nil {
		errs = append(errs, k.validate(o.(T), old.(T))...)
	}
	return errs
}

func (k *kind[T]) NamespaceScoped() bool                         { return !k.clusterScoped }
func (k *kind[T]) AllowUnconditionalUpdate(context.Context) bool { return !k.versionRequired }
func (*kind[T]) AllowCreateOnUpdate(context.Context) bool        { return false }
func (*kind[T]) Canonicalize(runtime.Object)                     {}
func (*kind[T]) GenerateName(base string) string                 { return names.SimpleNameGenerator.GenerateName(base) }
func (*kind[T]) Recognizes(kind schema.GroupVersionKind) bool    { return scheme.Recognizes(kind) }

func (*kind[T]) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

func (*kind[T]) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (*kind[T]) ObjectKinds(o runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	return scheme.ObjectKinds(o)
}
