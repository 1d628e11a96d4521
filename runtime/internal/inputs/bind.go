package inputs

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// Binding maps the name that a spec gives a Secret to the name of the Secret to read. They
// differ for an encrypted Secret and in a preview. A Secret that a preview does not get has no
// entry.
type Binding map[string]string

// Bind finds the Secrets of a version's own inputs, or of its build's.
func Bind(ctx context.Context, l Lookup, version *v1.FunctionVersionSpec, in v1.Inputs) (Binding, error) {
	binding := Binding{}
	names, _ := in.Names()
	for _, name := range names {
		for _, source := range version.SecretSources(name) {
			if version.Preview != nil {
				_, err := l.Secret(ctx, version.Namespace, source)
				// A decrypted Secret that is missing is about to be made again.
				if apierrors.IsNotFound(err) && source != version.Decrypted[name] {
					continue
				} else if err != nil {
					return nil, fmt.Errorf("read Secret %s/%s: %w", version.Namespace, source, err)
				}
			}
			binding[name] = source
			break
		}
	}
	return binding, nil
}

// Apply returns the variables of in, each naming the Secret to read. It drops those whose Secret
// has no entry.
func (b Binding) Apply(in v1.Inputs) (env []v1.EnvVar, from []v1.EnvFromSource) {
	bound := in.DeepCopy()
	leftOut := func(ref *v1.DataReference) bool {
		ref.Name = b[ref.Name]
		return ref.Name == ""
	}
	env = slices.DeleteFunc(bound.Env, func(v v1.EnvVar) bool {
		return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil &&
			leftOut(&v.ValueFrom.SecretKeyRef.DataReference)
	})
	return env, slices.DeleteFunc(bound.EnvFrom, func(all v1.EnvFromSource) bool {
		return all.SecretRef != nil && leftOut(all.SecretRef)
	})
}

// HasStandIn reports whether a preview's version reads any Secret that production does not.
func (b Binding) HasStandIn(version *v1.FunctionVersionSpec) bool {
	for name, source := range b {
		if source != name && source != version.Decrypted[name] {
			return true
		}
	}
	return false
}
