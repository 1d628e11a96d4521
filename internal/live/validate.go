package live

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// faultsOf says what is wrong with a loose object by itself.
func faultsOf(object client.Object) string {
	const noFiles = "a path needs a repository, and this object comes from none; use a Package with a literal or a url"
	faults := specs.Check(object)
	switch object := object.(type) {
	case *v1.Function:
		if object.Spec.Path != "" {
			faults = append(faults, specs.Fault{Field: "spec.path", Message: noFiles})
		}
	case *v1.Package:
		// With a checksum, it is a copy of a mirrored Package, whose archive is in storage.
		archive := release.Definition{Package: object}.Archive()
		if archive != nil && archive.Path != "" && archive.Checksum == nil {
			faults = append(faults, specs.Fault{Message: noFiles})
		}
	}
	return Describe(faults)
}

// Describe gives each fault of a loose object a line.
func Describe(faults []specs.Fault) string {
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = strings.TrimPrefix(fault.Field+": "+fault.Message, ": ")
	}
	return strings.Join(lines, "\n")
}

// danglingOf describes a loose object's reference to something that is missing, or returns "".
func danglingOf(object client.Object, indexes []release.Index) string {
	near := func(name string) types.NamespacedName {
		return types.NamespacedName{Namespace: object.GetNamespace(), Name: name}
	}
	switch object := object.(type) {
	case *v1.Package:
		return missing[v1.Environment]("Environment",
			v1.EnvironmentKey(object.Namespace, object.Spec.Environment), indexes)
	case *v1.Function:
		if definition := release.Define(object, indexes...); definition.Package != nil {
			return danglingOf(definition.Package, indexes)
		}
		return missing[v1.Package]("Package", near(object.Spec.Package), indexes)
	case v1.Trigger:
		// One existing function is enough. Otherwise, adding a weight for a function that is not
		// there yet would take down a route that works.
		var problem string
		for _, name := range object.Target().Names() {
			if problem = missing[v1.Function]("Function", near(name), indexes); problem == "" {
				break
			}
		}
		return problem
	}
	return ""
}

func missing[T any](kind string, key types.NamespacedName, indexes []release.Index) string {
	if release.Find[T](key, indexes...) != nil {
		return ""
	}
	return fmt.Sprintf("%s %s does not exist or is not valid; create it, or see its status", kind, key)
}
