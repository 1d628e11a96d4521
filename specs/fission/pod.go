package fission

import (
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// runtimeContainer is gitfn's name for the container that Fission names after the Environment.
const runtimeContainer = "runtime"

// splitContainer returns the variables and resources of runtime.container, which
// work without a pod too, and the rest of it.
func splitContainer(whole corev1.Container) (plain container, rest corev1.Container) {
	needsPod := func(variable corev1.EnvVar) bool {
		from := variable.ValueFrom
		return from != nil && from.SecretKeyRef == nil && from.ConfigMapKeyRef == nil
	}
	rest = *whole.DeepCopy()
	rest.Env = slices.DeleteFunc(rest.Env, func(variable corev1.EnvVar) bool { return !needsPod(variable) })
	if len(rest.Env) == 0 {
		rest.Env = nil
	}
	rest.Name, rest.EnvFrom, rest.Resources = "", nil, corev1.ResourceRequirements{}
	overlay(&plain, corev1.Container{
		Env:       slices.DeleteFunc(slices.Clone(whole.Env), needsPod),
		EnvFrom:   whole.EnvFrom,
		Resources: whole.Resources,
	})
	return plain, rest
}

// overlay sets in into the fields that from has, by their names in JSON.
func overlay(into any, from corev1.Container) {
	encoded, _ := json.Marshal(from) // A Container always encodes, and into has the same types.
	_ = json.Unmarshal(encoded, into)
}

// mergePod returns runtime.podspec over runtime.container, as Fission merges
// them: later values win, and lists add up.
func mergePod(environment string, first corev1.Container, written *corev1.PodSpec) *corev1.PodSpec {
	pod := written.DeepCopy()
	at := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool {
		return c.Name == environment || c.Name == ""
	})
	if at < 0 {
		if !reflect.DeepEqual(first, corev1.Container{}) {
			first.Name = runtimeContainer
			pod.Containers = append(pod.Containers, first)
		}
		return pod
	}
	second := pod.Containers[at]
	first.Env, second.Env = append(first.Env, second.Env...), nil
	first.Ports, second.Ports = append(first.Ports, second.Ports...), nil
	first.VolumeMounts, second.VolumeMounts = append(first.VolumeMounts, second.VolumeMounts...), nil
	overlay(&first, second)
	first.Name = runtimeContainer
	pod.Containers[at] = first
	return pod
}
