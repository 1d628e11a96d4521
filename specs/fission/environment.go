package fission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/specs/internal/document"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var environmentFields = map[string]string{
	"spec.poolSize":         "spec.poolsize",
	"spec.defaults":         "spec.runtime.container",
	"spec.builder.env":      "spec.builder.container.env",
	"spec.builder.envFrom":  "spec.builder.container.envFrom",
	"spec.podSpec":          "spec.runtime.podspec",
	"spec.imagePullSecrets": "spec.imagepullsecret",
	"spec.runtime.language": "spec.runtime.image",
}

func (converter) convertEnvironment(r *Result, in *environmentSpec) *v1.Environment {
	const fixedPoolSize = 3
	out := v1.EnvironmentSpec{
		Runtime: v1.Runtime{Image: in.Runtime.Image, FissionVersion: in.Version, KeepArchive: in.KeepArchive},
	}
	if in.Runtime.Image == "" {
		r.refuse("spec.runtime.image",
			"runtime.image is missing; name an environment image, such as fission/node-env")
	}
	switch {
	case in.Version < 1 || in.Version > 3:
		r.refuse("spec.version", "the Environment's version is %d; write 1, 2 or 3", in.Version)
	case in.Version == 3:
		out.PoolSize = new(in.PoolSize)
	case in.PoolSize != 0 && in.PoolSize != fixedPoolSize:
		r.warn("spec.poolsize", "spec.poolsize is not honoured below version 3, as in Fission; write version: 3")
	}
	if in.AllowedFunctionsPerContainer != "" && in.AllowedFunctionsPerContainer != "single" {
		r.warn("spec.allowedFunctionsPerContainer",
			"spec.allowedFunctionsPerContainer is not honoured: each function has instances of its own; remove it")
	}
	plain, rest := splitContainer(in.Runtime.Container)
	out.PodSpec = document.EncodePodSpec(mergePod(r.Name, rest, &in.Runtime.PodSpec))
	if in.ImagePullSecret != "" {
		out.ImagePullSecrets = []string{in.ImagePullSecret}
	}
	out.Resources = mergeResources(in.Resources, plain.Resources)
	if env, from := plain.variables(r, "spec.runtime.container"); len(env)+len(from) > 0 {
		out.Defaults = &v1.FunctionSettings{Inputs: v1.Inputs{Env: env, EnvFrom: from}}
	}

	builder := v1.Builder{Image: in.Builder.Image, Command: buildCommand(in.Builder.Command)}
	builder.Env, builder.EnvFrom = in.Builder.Container.variables(r, "spec.builder.container")
	if builder.Image != "" || builder.Command != "" || len(builder.Env)+len(builder.EnvFrom) > 0 {
		out.Builder = &builder
	}
	if mergeResources(in.Builder.Container.Resources) != nil {
		r.warn("spec.builder.container.resources", "spec.builder.container.resources is not honoured; remove it")
	}
	return &v1.Environment{Spec: out}
}

// IsOfficialBuild says whether a command is the official builders' own script, which
// gitfn's usual build replaces.
func IsOfficialBuild(command string) bool {
	return slices.Contains([]string{"build", "/build", "/usr/local/bin/build"}, strings.TrimSpace(command))
}

func buildCommand(command string) string {
	if IsOfficialBuild(command) {
		return ""
	}
	return command
}

// variables returns those of a container that gitfn can give a value.
func (c *container) variables(r *Result, field string) ([]v1.EnvVar, []v1.EnvFromSource) {
	return keepVariables(c.Env, func(_ int, name string) {
		r.warn(field+".env",
			"the variable %s stays unset, since only a Secret or a ConfigMap can give it a value; set value",
			name)
	}), c.EnvFrom
}

// keepVariables drops, and reports, the variables whose value comes from neither a Secret nor a
// ConfigMap. Of two with one name the last wins, as on a container.
func keepVariables(env []v1.EnvVar, dropped func(index int, name string)) (kept []v1.EnvVar) {
	for i, variable := range env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef == nil && from.ConfigMapKeyRef == nil {
			dropped(i, variable.Name)
			continue
		}
		kept = slices.DeleteFunc(kept, func(earlier v1.EnvVar) bool { return earlier.Name == variable.Name })
		kept = append(kept, variable)
	}
	return kept
}

// mergeResources lets later values win, one by one. It returns nil if there are none.
func mergeResources(layers ...v1.Resources) *v1.Resources {
	merged := v1.Resources{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, layer := range layers {
		for _, lists := range [][2]corev1.ResourceList{
			{merged.Requests, layer.Requests}, {merged.Limits, layer.Limits},
		} {
			for name, amount := range lists[1] {
				if !amount.IsZero() {
					lists[0][name] = amount
				}
			}
		}
	}
	if len(merged.Requests)+len(merged.Limits) == 0 {
		return nil
	}
	return &merged
}
