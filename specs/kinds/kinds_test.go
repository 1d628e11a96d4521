package kinds_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Go's types and the generated CRDs cannot be made from the table, so they are compared with it.
func TestTheTableMatchesTheTypesAndTheCRDs(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds.All {
		for name, value := range map[string]runtime.Object{
			kind.Name: kind.New("", ""), kind.Name + "List": kind.NewList(),
		} {
			if found, _, err := scheme.ObjectKinds(value); err != nil || found[0].Kind != name {
				t.Errorf("the scheme has %T as %v, want %s: %v", value, found, name, err)
			}
		}
		crd, err := os.ReadFile("../../deploy/crds/gitfn.dev_" + kind.Resource + ".yaml")
		if !strings.Contains(string(crd), "kind: "+kind.Name+"\n") {
			t.Errorf("no CRD has %s as %s: %v", kind.Name, kind.Resource, err)
		}
	}

	var commit specs.Objects
	for _, list := range reflect.ValueOf(&commit).Elem().Fields() {
		list.Set(reflect.Append(list, reflect.New(list.Type().Elem().Elem())))
	}
	var held []string
	for _, object := range commit.All() {
		held = append(held, object.GetObjectKind().GroupVersionKind().Kind)
	}
	if want := append(kinds.Names(), "ConfigMap"); !slices.Equal(held, want) {
		t.Errorf("a commit holds %v, want %v", held, want)
	}
}
