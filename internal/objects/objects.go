// Package objects reads and writes the kinds that users write, outside git: the /v2
// API, its client, and the checks that both the server and the CLI make.
//
// It keeps no state. All its types are safe for concurrent use.
package objects

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/specs/kinds"
)

// Object is a pointer to a value of one of kinds.All, such as a *v1.Function.
type Object = client.Object

// Describe returns the like of "Function default/hello".
func Describe(object Object) string {
	return kinds.Of(object).Name + " " + client.ObjectKeyFromObject(object).String()
}

func field(object Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}
