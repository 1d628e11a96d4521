package specs

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/specs/internal/document"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// pod checks the fields of an Environment that only a cluster honours.
func (c *checker) pod(spec *v1.EnvironmentSpec) {
	if version := spec.Runtime.FissionVersion; version < 0 || version > 3 {
		c.fault("spec.runtime.fissionVersion", "fissionVersion is %d; write 1, 2 or 3", version)
	}
	if spec.Runtime.Language != "" && spec.Runtime.FissionVersion != 0 {
		c.fault("spec.runtime.fissionVersion",
			"fissionVersion is for a Fission image; remove it, or remove language")
	}
	if spec.Runtime.Language != "" && spec.Runtime.KeepArchive {
		c.fault("spec.runtime.keepArchive", "keepArchive is for a Fission image; remove it, or remove language")
	}
	for i, name := range spec.ImagePullSecrets {
		c.name(fmt.Sprintf("spec.imagePullSecrets[%d]", i), name)
	}
	if spec.PodSpec == nil {
		return
	}
	pod, faults := document.DecodePodSpec(spec.PodSpec.Raw)
	for _, fault := range faults {
		c.fault("spec.podSpec", "%s", fault)
	}
	// A patch merges these lists by name.
	containerName := func(container corev1.Container) string { return container.Name }
	namedItems(c, "spec.podSpec.containers", pod.Containers, containerName)
	namedItems(c, "spec.podSpec.initContainers", pod.InitContainers, containerName)
	namedItems(c, "spec.podSpec.volumes", pod.Volumes, func(volume corev1.Volume) string { return volume.Name })
}

func namedItems[T any](c *checker, list string, items []T, nameOf func(T) string) {
	seen := map[string]bool{}
	for i, item := range items {
		name, field := nameOf(item), fmt.Sprintf("%s[%d].name", list, i)
		if !isLabel(name) {
			c.fault(field,
				"%.80q is not a valid name in %s; use lower-case letters, digits and -, and runtime for the function's container",
				name, leaf(list))
		} else if seen[name] {
			c.fault(field, "%s has %s twice; join the two", leaf(list), name)
		}
		seen[name] = true
	}
}
