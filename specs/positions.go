package specs

import (
	"fmt"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// CodeOf returns where a Function names its code.
func (c *Commit) CodeOf(function ObjectID) Position {
	if o := c.objects[function]; o != nil {
		for _, field := range []string{"spec.path", "spec.package"} {
			if o.place.Has(field) {
				return o.place.Position(field)
			}
		}
	}
	return c.Positions[function]
}

// InputOf returns where a Function first names a Secret or ConfigMap that matches, by
// its kind and name. Those that it inherits from its Environment do not count.
func (c *Commit) InputOf(function ObjectID, matches func(kind, name string) bool) (at Position, found bool) {
	o := c.objects[function]
	if o == nil {
		return at, false
	}
	try := func(list string, i int, one v1.Inputs) {
		secrets, configMaps := one.Names()
		if !found &&
			(len(secrets) > 0 && matches("Secret", secrets[0]) ||
				len(configMaps) > 0 && matches("ConfigMap", configMaps[0])) {
			// Only a variable has valueFrom. For the other lists, Line falls back on
			// the item's own line.
			at, found = o.place.Position(fmt.Sprintf("spec.%s[%d].valueFrom", list, i)), true
		}
	}
	written := o.Object.(*v1.Function).Spec.Inputs
	for i := range written.Env {
		try("env", i, v1.Inputs{Env: written.Env[i : i+1]})
	}
	for i := range written.EnvFrom {
		try("envFrom", i, v1.Inputs{EnvFrom: written.EnvFrom[i : i+1]})
	}
	for i := range written.Secrets {
		try("secrets", i, v1.Inputs{Secrets: written.Secrets[i : i+1]})
	}
	for i := range written.ConfigMaps {
		try("configMaps", i, v1.Inputs{ConfigMaps: written.ConfigMaps[i : i+1]})
	}
	return at, found
}
