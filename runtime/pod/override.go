package pod

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// override merges an Environment's podSpec over a pod's. Its errors are worded to follow "the
// Environment's podSpec".
func override(base corev1.PodSpec, podSpec []byte) (merged corev1.PodSpec, err error) {
	var patch map[string]any
	if err := json.Unmarshal(podSpec, &patch); err != nil {
		return merged, errors.New("is not a mapping; write it as a pod's spec")
	}
	containers, _ := patch["containers"].([]any)
	if len(containers) == 0 {
		delete(patch, "containers") // Tools write a null there, which would remove them all.
	}
	for _, container := range containers {
		if fields, ok := container.(map[string]any); ok && (fields["name"] == nil || fields["name"] == "") {
			fields["name"] = runtimeContainer
		}
	}
	original, _ := json.Marshal(base)
	podSpec, _ = json.Marshal(patch)
	result, err := strategicpatch.StrategicMergePatch(original, podSpec, corev1.PodSpec{})
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(result))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&merged)
	}
	if err != nil {
		return merged, fmt.Errorf("cannot be merged: %w; write it as a pod's spec", err)
	}
	return merged, checkIntact(&base, &merged)
}

// checkIntact fails if the merge has changed what gitfn relies on. It checks the result, because
// a patch has many ways to make the same change.
func checkIntact(base, merged *corev1.PodSpec) error {
	sidecar, runtime := containerOf(base, sidecarContainer), containerOf(merged, runtimeContainer)
	switch {
	case !equality.Semantic.DeepEqual(sidecar, containerOf(merged, sidecarContainer)):
		return errors.New("changes the container fetcher, which is gitfn's own; leave it out")
	case runtime == nil:
		return errors.New("removes the container runtime, which runs the function; leave it in")
	case merged.RestartPolicy != base.RestartPolicy || runtime.RestartPolicy != nil ||
		runtime.RestartPolicyRules != nil:
		return errors.New("sets restartPolicy, but a restarted runtime would have no function; leave it out")
	}
	for _, mount := range sidecar.VolumeMounts {
		// The podSpec may set a volume's size or medium, but it must stay an emptyDir.
		isIntact := func(v corev1.Volume) bool {
			return v.Name == mount.Name && v.EmptyDir != nil &&
				v.VolumeSource == corev1.VolumeSource{EmptyDir: v.EmptyDir}
		}
		if !slices.ContainsFunc(merged.Volumes, isIntact) {
			return fmt.Errorf("replaces the volume %s, which is gitfn's own; choose another name", mount.Name)
		}
	}
	return nil
}

func containerOf(spec *corev1.PodSpec, name string) *corev1.Container {
	for i := range spec.Containers {
		if spec.Containers[i].Name == name {
			return &spec.Containers[i]
		}
	}
	return nil
}
