// Package kinds is the table of the kinds that a commit can hold. The loader, the live
// view, the REST API, the CLI's nouns and the editor schema all follow it.
package kinds

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// Object is a pointer to a value of one of the kinds, such as a *v1.Function.
type Object interface {
	metav1.Object
	runtime.Object
}

// List is a pointer to a list of one of the kinds, such as a *v1.FunctionList.
type List interface {
	metav1.ListInterface
	runtime.Object
}

// Kind is one row of the table.
type Kind struct {
	// Name and Resource are what Kubernetes calls it.
	Name, Resource string
	// Path is its collection in the REST API.
	Path string
	// Nouns holds the name of its command, and then the aliases.
	Nouns []string
	// Columns are the fields under spec that the command lists.
	Columns []string

	object Object
	list   List
}

// All has each kind before those that refer to it.
var All = []*Kind{
	Environment, Package, Function, HTTPTrigger, TimeTrigger, WatchTrigger, QueueTrigger,
}

// The kinds.
var (
	Environment = &Kind{
		Name: "Environment", Resource: "environments", Path: "/v2/environments",
		Nouns:   []string{"env", "environment"},
		Columns: []string{"runtime.language", "runtime.image", "poolSize"},
		object:  &v1.Environment{}, list: &v1.EnvironmentList{},
	}
	Package = &Kind{
		Name: "Package", Resource: "packages", Path: "/v2/packages",
		Nouns:   []string{"package", "pkg"},
		Columns: []string{"environment"},
		object:  &v1.Package{}, list: &v1.PackageList{},
	}
	Function = &Kind{
		Name: "Function", Resource: "functions", Path: "/v2/functions",
		Nouns:   []string{"function", "fn"},
		Columns: []string{"package", "entrypoint"},
		object:  &v1.Function{}, list: &v1.FunctionList{},
	}
	HTTPTrigger = &Kind{
		Name: "HTTPTrigger", Resource: "httptriggers", Path: "/v2/triggers/http",
		Nouns:   []string{"route", "httptrigger", "ht"},
		Columns: []string{"methods", "host", "path", "prefix", "functionRef"},
		object:  &v1.HTTPTrigger{}, list: &v1.HTTPTriggerList{},
	}
	TimeTrigger = &Kind{
		Name: "TimeTrigger", Resource: "timetriggers", Path: "/v2/triggers/time",
		Nouns:   []string{"timer", "timetrigger", "tt"},
		Columns: []string{"cron", "functionRef"},
		object:  &v1.TimeTrigger{}, list: &v1.TimeTriggerList{},
	}
	WatchTrigger = &Kind{
		Name: "KubernetesWatchTrigger", Resource: "kuberneteswatchtriggers", Path: "/v2/watches",
		Nouns:   []string{"watch", "w"},
		Columns: []string{"kind", "labelSelector", "functionRef"},
		object:  &v1.KubernetesWatchTrigger{}, list: &v1.KubernetesWatchTriggerList{},
	}
	QueueTrigger = &Kind{
		Name: "MessageQueueTrigger", Resource: "messagequeuetriggers", Path: "/v2/triggers/messagequeue",
		Nouns:   []string{"mqtrigger", "mqt", "messagequeue"},
		Columns: []string{"topic", "broker.type", "functionRef"},
		object:  &v1.MessageQueueTrigger{}, list: &v1.MessageQueueTriggerList{},
	}
)

// Names returns the name of each kind, in the order of All.
func Names() (names []string) {
	for _, kind := range All {
		names = append(names, kind.Name)
	}
	return names
}

// Named returns nil if there is no such kind.
func Named(name string) *Kind {
	for _, kind := range All {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// NameOf returns the kind of any Kubernetes object. It goes by the Go type, since
// clients leave TypeMeta empty.
func NameOf(object metav1.Object) string { return reflect.TypeOf(object).Elem().Name() }

// Of returns an object's kind, or nil if that is not in the table.
func Of(object metav1.Object) *Kind { return Named(NameOf(object)) }

// GroupVersionKind is what an object's TypeMeta should say.
func (k *Kind) GroupVersionKind() schema.GroupVersionKind { return v1.GroupVersion.WithKind(k.Name) }

// New returns an object that has only its TypeMeta and its name.
func (k *Kind) New(namespace, name string) Object {
	object := k.object.DeepCopyObject().(Object)
	object.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// NewList returns an empty list.
func (k *Kind) NewList() List { return k.list.DeepCopyObject().(List) }
