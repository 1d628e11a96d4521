// Package dump takes the state of a running Fission, and reads it back: from
// gitfn's own file, or from the two that Fission's tools wrote.
//
// Whatever the source, reading gives objects in today's fission.io form, with
// valid names, so that one converter serves them all.
package dump

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs/fission"
)

// Source names an API of Fission's.
type Source string

// The APIs, from the oldest.
const (
	V01 Source = "v0.1"
	TPR Source = "tpr"
	CRD Source = "crd"
)

// kinds are those that a dump holds, each before those that refer to it.
var kinds = slices.DeleteFunc(slices.Clone(fission.Kinds), func(k fission.Kind) bool { return k.DumpKey == "" })

func (source Source) has(k fission.Kind) bool {
	return source == CRD || k.Route != "" && (source == TPR || k.Name != "Package")
}

// Object is one of Fission's objects.
type Object struct {
	Kind     string   `json:"kind"`
	Metadata Metadata `json:"metadata"`
	Spec     Fields   `json:"spec"`

	// OldName is what it was called, if that is not its name.
	OldName string `json:"-"`
	// Needs holds the objects that it refers to.
	Needs []*Object `json:"-"`
	// Notes says how it differs from what was dumped.
	Notes []string `json:"-"`
	// Blocked says why it cannot be restored.
	Blocked []string `json:"-"`
}

// Metadata is the part of an object's metadata that a restore uses.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	UID         string            `json:"uid,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Note adds to Notes.
func (o *Object) Note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// Block adds to Blocked.
func (o *Object) Block(format string, args ...any) {
	o.Blocked = append(o.Blocked, fmt.Sprintf(format, args...))
}

// Fields is a JSON object whose keys match in any case, as they do in Fission.
type Fields map[string]any

// Get returns a value, or nil.
func (f Fields) Get(key string) any {
	if value, ok := f[key]; ok {
		return value
	}
	for _, written := range slices.Sorted(maps.Keys(f)) {
		if strings.EqualFold(written, key) {
			return f[written]
		}
	}
	return nil
}

// In returns the object under a key, or nil.
func (f Fields) In(key string) Fields {
	inner, _ := f.Get(key).(map[string]any)
	return inner
}

// Text returns the string under a key, or "".
func (f Fields) Text(key string) string {
	text, _ := f.Get(key).(string)
	return text
}

// Set replaces a value. Nil removes it.
func (f Fields) Set(key string, value any) {
	maps.DeleteFunc(f, func(written string, _ any) bool { return strings.EqualFold(written, key) })
	if value != nil {
		f[key] = value
	}
}

type id struct{ kind, namespace, name string }

func (o *Object) id() id { return id{o.Kind, o.Metadata.Namespace, o.Metadata.Name} }

func (i id) String() string {
	if i.namespace != "default" {
		i.name = i.namespace + "/" + i.name
	}
	return fmt.Sprintf("%s %.200q", i.kind, i.name)
}

// reference is where an object names another.
type reference struct {
	id
	rename func(name string)
}

func (o *Object) references() (all []reference) {
	named := func(kind string, ref Fields) []reference {
		if ref.Text("name") == "" {
			return nil // The converter reports that.
		}
		to := id{kind, cmp.Or(ref.Text("namespace"), o.Metadata.Namespace), ref.Text("name")}
		return []reference{{to, func(name string) { ref.Set("name", name) }}}
	}
	switch ref := o.Spec.In("functionref"); {
	case o.Kind == "Package":
		return named("Environment", o.Spec.In("environment"))
	case o.Kind == "Function":
		return slices.Concat(named("Package", o.Spec.In("package").In("packageref")),
			named("Environment", o.Spec.In("environment")))
	case ref.Text("type") != "function-weights":
		return named("Function", ref)
	default:
		weights := ref.In("functionweights")
		for _, old := range slices.Sorted(maps.Keys(weights)) {
			if weight := weights[old]; fmt.Sprint(weight) != "0" {
				all = append(all, reference{id{"Function", o.Metadata.Namespace, old}, func(name string) {
					delete(weights, old)
					weights[name] = weight
				}})
			}
		}
		return all
	}
}
