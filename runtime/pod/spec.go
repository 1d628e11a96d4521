package pod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	runtimeContainer = "runtime"
	fetcherContainer = "fetcher"
	instanceRole     = "instance"

	// shapeAnnotation holds a pod's shape, and specAnnotation a digest of the spec
	// that came of it. If the shape now gives another, the installation has changed.
	shapeAnnotation = "gitfn.dev/shape"
	specAnnotation  = "gitfn.dev/spec"

	// evictionGrace, in seconds, fits the default timeout and the time to exit.
	evictionGrace int64 = 70
)

// shape is what specs say about a pod. Its JSON is a Template's Shape. Whoever can
// read pods can read it, so it holds no secret.
type shape struct {
	Runtime   v1.Runtime   `json:"runtime"`
	Resources v1.Resources `json:"resources,omitzero"`
	v1.Pod    `json:",inline"`
	// Env and EnvFrom are a function's, for an image that cannot take them at its load.
	Env     []corev1.EnvVar        `json:"env,omitempty"`
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
}

// Template implements backend.Remote.
func (*Backend) Template(load backend.Load) backend.Template {
	spec := &load.Version.Spec
	template := backend.Template{Namespace: spec.Namespace, Runtime: spec.Runtime}
	s := shape{Runtime: spec.Runtime, Pod: spec.Pod}
	if r := spec.Resources; r != nil && len(r.Requests)+len(r.Limits) > 0 {
		s.Resources = *r
	}
	if s.PodSpec != nil {
		// A Release and the API server order its keys differently.
		var fields any
		if s.PodSpec = s.PodSpec.DeepCopy(); json.Unmarshal(s.PodSpec.Raw, &fields) == nil {
			s.PodSpec.Raw, _ = json.Marshal(fields)
		}
	}
	if backend.KindOf(spec.Runtime) == backend.FissionImage {
		s.Env, s.EnvFrom = variables(load)
		if len(spec.EnvFrom) > 0 || slices.ContainsFunc(spec.Env, func(v v1.EnvVar) bool { return v.ValueFrom != nil }) {
			template.Stamp = load.Stamp
		}
	}
	encoded, _ := json.Marshal(s) // All of it came from JSON.
	template.Shape = string(encoded)
	return template
}

// variables returns a load's variables for a container. Those from Secrets stay
// references. The others are values, since a commit's ConfigMaps reach the cluster
// only after the flip.
func variables(load backend.Load) (env []corev1.EnvVar, from []corev1.EnvFromSource) {
	spec := &load.Version.Spec
	for _, all := range spec.EnvFrom {
		if ref := all.SecretRef; ref != nil {
			from = append(from, corev1.EnvFromSource{Prefix: all.Prefix, SecretRef: &corev1.SecretEnvSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}, Optional: &ref.Optional,
			}})
		}
	}
	for _, variable := range spec.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil && load.Secret[variable.Name] {
			ref := variable.ValueFrom.SecretKeyRef
			env = append(env, corev1.EnvVar{Name: variable.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}, Key: ref.Key, Optional: &ref.Optional,
			}}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(load.Env)) {
		if !load.Secret[name] {
			// The kubelet would expand $(NAME), and $$.
			env = append(env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(load.Env[name], "$", "$$")})
		}
	}
	return env, from
}

// instancePod returns the pod of a generic instance. Equal arguments give equal pods.
func (c *Config) instancePod(template backend.Template, name string, owner metav1.OwnerReference) (*corev1.Pod, error) {
	var s shape
	if err := json.Unmarshal([]byte(template.Shape), &s); err != nil {
		return nil, fmt.Errorf("read a pod's shape: %w", err)
	}
	runtime, err := c.runtime(s)
	if err != nil {
		return nil, err
	}
	spec := c.bareSpec(s.ImagePullSecrets)
	spec.TerminationGracePeriodSeconds = new(evictionGrace)
	// The kubelet starts them in this order, and the runtime takes longer.
	spec.Containers = []corev1.Container{runtime, c.fetcher(s.Runtime, template.Namespace, name)}
	if backend.KindOf(s.Runtime) == backend.FissionImage {
		// Such an image does not wait for its requests, so SIGTERM does. The fetcher's
		// must too, or its port would close before the image's hook has connected.
		for i := range spec.Containers {
			spec.Containers[i].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: "/idle", Port: intstr.FromInt32(podapi.Port)},
			}}
		}
	}
	spec.Volumes = volumes(s.Runtime)
	if s.PodSpec != nil {
		if spec, err = override(spec, s.PodSpec.Raw); err != nil {
			return nil, wire.Reject("the Environment's podSpec %v", err)
		}
	}
	// Every request passes the fetcher, so a limit throttles the function. But a quota that made the runtime state one wants it here too.
	if _, limited := containerOf(&spec, runtimeContainer).Resources.Limits[corev1.ResourceCPU]; limited {
		containerOf(&spec, fetcherContainer).Resources.Limits[corev1.ResourceCPU] = resource.MustParse("500m")
	}
	if err := c.Grants.CheckPod(template.Namespace, &spec); err != nil {
		return nil, wire.Reject("%v", err)
	}
	encoded, _ := json.Marshal(spec) // A PodSpec always encodes.
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: template.Namespace, Name: name,
			OwnerReferences: []metav1.OwnerReference{owner},
			Labels:          map[string]string{roleLabel: instanceRole},
			Annotations: map[string]string{
				shapeAnnotation: template.Shape,
				specAnnotation:  v1.ChecksumOf(encoded).Sum,
				"kubectl.kubernetes.io/default-container": runtimeContainer,
				// Or its emptyDir volumes would keep the node from being scaled down.
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
			},
		},
		Spec: spec,
	}, nil
}

func (c *Config) runtime(s shape) (corev1.Container, error) {
	container := corev1.Container{
		Name:      runtimeContainer,
		Image:     cmp.Or(s.Runtime.Image, c.Images[s.Runtime.Language]),
		Resources: corev1.ResourceRequirements{Requests: s.Resources.Requests, Limits: s.Resources.Limits},
		EnvFrom:   s.EnvFrom,
		Env: append(s.Env,
			corev1.EnvVar{Name: "GITFN_URL", Value: podapi.GatewayURL},
			corev1.EnvVar{Name: "GITFN_TOPICS_URL", Value: podapi.GatewayURL + protocol.TopicsPath},
			corev1.EnvVar{Name: "GITFN_SECRETS", Value: podapi.SecretsDir},
			corev1.EnvVar{Name: "GITFN_CONFIGS", Value: podapi.ConfigsDir}),
		ImagePullPolicy: c.PullPolicy,
	}
	if container.Image == "" {
		return container, fmt.Errorf("this installation has no image for %s; set images.%[1]s in its settings", s.Runtime.Language)
	}
	if backend.KindOf(s.Runtime) == backend.FissionImage {
		container.SecurityContext = baseline()
		container.VolumeMounts = sharedMounts(corev1.VolumeMount{Name: "podinfo", MountPath: "/etc/podinfo"})
	} else {
		container.Command = []string{podapi.Program, "runtime", string(s.Runtime.Language)}
		container.SecurityContext = restricted()
		container.VolumeMounts = sharedMounts(corev1.VolumeMount{Name: "gitfn-tmp", MountPath: "/tmp"})
	}
	return container, nil
}

func (c *Config) fetcher(runtime v1.Runtime, namespace, name string) corev1.Container {
	control, call := fetcherTokens(c.Token, types.NamespacedName{Namespace: namespace, Name: name})
	config, _ := json.Marshal(podapi.Config{ // Strings and numbers always encode.
		Runtime: runtime, ControlHash: podapi.Hash(control), CallHash: podapi.Hash(call),
		StorageURL: c.StorageURL, RouterURL: c.RouterURL,
		ArchiveBytes: c.Limits.ArchiveBytes, ArchiveFiles: c.Limits.ArchiveFiles,
	})
	return corev1.Container{
		Name: fetcherContainer, Image: c.FetcherImage, ImagePullPolicy: c.PullPolicy,
		Command: []string{podapi.Program, "sidecar"},
		Env:     []corev1.EnvVar{{Name: podapi.ConfigVariable, Value: string(config)}},
		Ports:   []corev1.ContainerPort{{Name: "fetcher", ContainerPort: podapi.Port}},
		// A quota admits only containers that state what it counts.
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")},
		},
		SecurityContext: restricted(),
		VolumeMounts:    sharedMounts(corev1.VolumeMount{Name: "gitfn-fetcher-tmp", MountPath: "/tmp"}),
	}
}

func sharedMounts(own corev1.VolumeMount) []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: "userfunc", MountPath: podapi.CodeDir},
		{Name: "secrets", MountPath: podapi.SecretsDir},
		{Name: "configmaps", MountPath: podapi.ConfigsDir},
		{Name: "gitfn-run", MountPath: podapi.RunDir},
		own,
	}
}

func volumes(runtime v1.Runtime) []corev1.Volume {
	empty := func(name string, medium corev1.StorageMedium) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}}
	}
	own := empty("gitfn-tmp", "")
	if backend.KindOf(runtime) == backend.FissionImage {
		own = corev1.Volume{Name: "podinfo", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{
				{Path: "name", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
			},
		}}}
	}
	return []corev1.Volume{
		empty("userfunc", ""), empty("secrets", corev1.StorageMediumMemory), empty("configmaps", ""),
		empty("gitfn-run", ""), empty("gitfn-fetcher-tmp", ""), own,
	}
}
