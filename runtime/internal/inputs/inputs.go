// Package inputs looks up the variables of a function or a build.
//
// Its errors name Secrets and keys, never values. None is a rejection: what is
// missing can be created without a new commit.
package inputs

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Variables resolves env and from as for a container: a later entry wins, and
// env wins over from. It also says which values came from a Secret.
func Variables(
	ctx context.Context, l Lookup, namespace string, env []v1.EnvVar, from []v1.EnvFromSource,
) (values map[string]string, secret map[string]bool, err error) {
	r := resolver{
		lookup: l, namespace: namespace,
		read: map[source]map[string][]byte{}, values: map[string]string{}, secret: map[string]bool{},
	}
	for _, all := range from {
		if err := r.addAll(ctx, all); err != nil {
			return nil, nil, err
		}
	}
	for _, variable := range env {
		if err := r.add(ctx, variable); err != nil {
			return nil, nil, err
		}
	}
	for name, value := range r.values {
		if strings.ContainsRune(value, 0) {
			return nil, nil, fmt.Errorf("the value of %s holds a NUL byte, which no variable can; "+
				"encode it, or read it as a file",
				name)
		}
	}
	return r.values, r.secret, nil
}

// source is a Secret or a ConfigMap.
type source struct {
	secret bool
	name   string
}

type resolver struct {
	lookup    Lookup
	namespace string
	// read holds each object after its first read, so that two keys of one Secret cannot come
	// from before and after a rotation.
	read   map[source]map[string][]byte
	values map[string]string
	secret map[string]bool
}

func (r *resolver) addAll(ctx context.Context, from v1.EnvFromSource) error {
	ref, secret := from.ConfigMapRef, from.SecretRef != nil
	if secret {
		ref = from.SecretRef
	}
	if ref == nil {
		return nil
	}
	data, err := r.data(ctx, source{secret, ref.Name}, ref.Optional, "KEY")
	for key, value := range data {
		r.set(from.Prefix+key, string(value), secret)
	}
	return err
}

func (r *resolver) add(ctx context.Context, variable v1.EnvVar) error {
	var ref *v1.KeyReference
	secret := false
	if from := variable.ValueFrom; from != nil {
		if ref, secret = from.ConfigMapKeyRef, from.SecretKeyRef != nil; secret {
			ref = from.SecretKeyRef
		}
	}
	if ref == nil {
		return r.addLiteral(variable)
	}
	from := source{secret, ref.Name}
	data, err := r.data(ctx, from, ref.Optional, ref.Key)
	if err != nil {
		return err
	}
	if value, ok := data[ref.Key]; ok {
		r.set(variable.Name, string(value), secret)
	} else if !ref.Optional {
		return r.fault(from, "has no key "+ref.Key, ref.Key)
	}
	return nil
}

// maxValue is the most that Linux lets one variable hold. It also stops references that double
// at each step.
const maxValue = 128 << 10

var reference = regexp.MustCompile(`\$?\$\(([^()]+)\)`)

// addLiteral expands $(NAME) as on a container, if NAME was set before. Unlike on a
// container, all other text stays as it is, $$ included.
func (r *resolver) addLiteral(variable v1.EnvVar) error {
	secret, size := false, len(variable.Value)
	value := reference.ReplaceAllStringFunc(variable.Value, func(text string) string {
		name := reference.FindStringSubmatch(text)[1]
		known, ok := r.values[name]
		if !ok || size > maxValue {
			return text
		} else if strings.HasPrefix(text, "$$") {
			return text[1:]
		}
		secret, size = secret || r.secret[name], size+len(known)-len(text)
		return known
	})
	if size > maxValue && value != variable.Value {
		return wire.Reject("the variable %s expands to over %d KiB; pass large values as files",
			variable.Name, maxValue>>10)
	}
	r.set(variable.Name, value, secret)
	return nil
}

func (r *resolver) set(name, value string, secret bool) {
	if r.values[name] = value; secret {
		r.secret[name] = true
	} else {
		delete(r.secret, name)
	}
}

func (r *resolver) data(
	ctx context.Context, from source, optional bool, key string,
) (map[string][]byte, error) {
	if data, ok := r.read[from]; ok {
		return data, nil
	}
	get := r.lookup.ConfigMap
	if from.secret {
		get = r.lookup.Secret
	}
	data, err := get(ctx, r.namespace, from.name)
	switch {
	case apierrors.IsNotFound(err) && optional:
		return nil, nil
	case apierrors.IsNotFound(err):
		return nil, r.fault(from, "does not exist", key)
	case err != nil:
		return nil, fmt.Errorf("read %s %s/%s: %w", from.kind(), r.namespace, from.name, err)
	}
	r.read[from] = data
	return data, nil
}

// fault says what is missing of a source, and how to supply the key.
func (r *resolver) fault(s source, lack, key string) error {
	err := fmt.Errorf("%s %s/%s %s; %s", s.kind(), r.namespace, s.name, lack, s.fix(key))
	return wire.About(s.kind(), s.name, err)
}

func (s source) kind() string {
	if s.secret {
		return "Secret"
	}
	return "ConfigMap"
}

func (s source) fix(key string) string {
	if s.secret {
		return fmt.Sprintf("run `gitfn secret set %s %s`", s.name, key)
	}
	return "add it to the commit or to the cluster"
}
