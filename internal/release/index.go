package release

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Index holds objects by their ID.
type Index map[specs.ObjectID]client.Object

// ID names an object.
func ID(object metav1.Object) specs.ObjectID {
	return specs.ObjectID{Kind: kinds.NameOf(object), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Index returns the objects that the Release owns.
func (c *Content) Index() Index {
	all := c.All()
	index := make(Index, len(all))
	for _, object := range all {
		index[ID(object)] = object
	}
	return index
}

// FileIndex returns the spec file of each object, as far as that is known.
func (c *Content) FileIndex() map[specs.ObjectID]string {
	files := make(map[specs.ObjectID]string, len(c.Files))
	if all := c.All(); len(all) == len(c.Files) {
		for i, object := range all {
			files[ID(object)] = c.Files[i]
		}
	}
	return files
}

// Find returns the first object of a type and name in the indexes, or nil.
func Find[T any](key types.NamespacedName, indexes ...Index) *T {
	id := specs.ObjectID{Kind: reflect.TypeFor[T]().Name(), Namespace: key.Namespace, Name: key.Name}
	for _, index := range indexes {
		if object, ok := any(index[id]).(*T); ok {
			return object
		}
	}
	return nil
}

// Define looks up what a Function refers to. What is missing stays nil.
func Define(function *v1.Function, indexes ...Index) Definition {
	d := Definition{Function: function}
	d.Package = Find[v1.Package](
		types.NamespacedName{Namespace: function.Namespace, Name: function.Spec.Package}, indexes...)
	if d.Package != nil {
		d.Environment = Find[v1.Environment](
			v1.EnvironmentKey(d.Package.Namespace, d.Package.Spec.Environment), indexes...)
	}
	return d
}

// Definitions returns the definition of each Function, in order. own is c.Index().
func (c *Content) Definitions(own Index) []Definition {
	outside := Index{}
	for _, environment := range c.Outside {
		outside[ID(environment)] = environment
	}
	definitions := make([]Definition, len(c.Functions))
	for i, function := range c.Functions {
		definitions[i] = Define(function, own, outside)
	}
	return definitions
}
