package pod

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/runtime/internal/backend"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func podFor(config Config, load backend.Load) (*corev1.Pod, error) {
	return config.instancePod(new(Backend).Template(load), "pod", testOwner)
}

func withPodSpec(podSpec string) backend.Load {
	load := helloLoad(nodeRuntime, nil)
	raw, _ := yaml.YAMLToJSON([]byte(podSpec))
	load.Version.Spec.PodSpec = &runtime.RawExtension{Raw: raw}
	return load
}

func TestRuntimeContainer(t *testing.T) {
	const common = `
name: runtime
env: [{name: GITFN_URL, value: "http://127.0.0.1:8002"}, {name: GITFN_TOPICS_URL, value: "http://127.0.0.1:8002/.gitfn/topics"}, {name: GITFN_SECRETS, value: /secrets}, {name: GITFN_CONFIGS, value: /configs}]
resources: {limits: {memory: 1Gi}}
volumeMounts:
- {name: userfunc, mountPath: /userfunc}
- {name: secrets, mountPath: /secrets}
- {name: configmaps, mountPath: /configs}
- {name: gitfn-run, mountPath: /run/gitfn}`
	const own = `
- {name: gitfn-tmp, mountPath: /tmp}
command: [/gitfn/fetcher, runtime, node]
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	for name, tc := range map[string]struct {
		runtime v1.Runtime
		want    string
	}{
		"gitfn's own is restricted": {nodeRuntime, own + "\nimage: node:1"},
		"also in another image":     {v1.Runtime{Language: v1.Node, Image: "mine:1"}, own + "\nimage: mine:1"},
		"Fission's keeps its user, root and command": {fissionRuntime, `
- {name: podinfo, mountPath: /etc/podinfo}
image: jvm:1
lifecycle: {preStop: {httpGet: {path: /idle, port: 8000}}}
securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [NET_RAW]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			var want corev1.Container
			if err := yaml.UnmarshalStrict([]byte(common+tc.want), &want); err != nil {
				t.Fatal(err)
			}
			config, load := instancesConfig(), helloLoad(tc.runtime, nil)
			config.PullSecrets, load.Version.Spec.ImagePullSecrets = []string{"all"}, []string{"own", "all"}
			load.Version.Spec.Resources = &v1.Resources{Limits: corev1.ResourceList{"memory": resource.MustParse("1Gi")}}
			pod, err := podFor(config, load)
			if err != nil {
				t.Fatal(err)
			}
			spec := &pod.Spec
			if diff := cmp.Diff(
				[]any{&want, corev1.RestartPolicyNever, false, false, []corev1.LocalObjectReference{{Name: "all"}, {Name: "own"}}, testOwner},
				[]any{containerOf(spec, "runtime"), spec.RestartPolicy, *spec.AutomountServiceAccountToken, *spec.EnableServiceLinks, spec.ImagePullSecrets, pod.OwnerReferences[0]},
			); diff != "" {
				t.Errorf("pod (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPodSpecIsMerged(t *testing.T) {
	for podSpec, change := range map[string]func(*corev1.PodSpec){
		`{containers: null}`:                 func(*corev1.PodSpec) {},
		`{nodeSelector: {disk: fast}}`:       func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"disk": "fast"} },
		`{containers: [{workingDir: /tmp}]}`: func(s *corev1.PodSpec) { s.Containers[0].WorkingDir = "/tmp" },
		`{containers: [{name: runtime, securityContext: {readOnlyRootFilesystem: false}}]}`: func(s *corev1.PodSpec) {
			s.Containers[0].SecurityContext.ReadOnlyRootFilesystem = new(false)
		},
		`{containers: [{name: proxy, image: proxy}]}`: func(s *corev1.PodSpec) {
			s.Containers = append([]corev1.Container{{Name: "proxy", Image: "proxy"}}, s.Containers...)
		},
		`{serviceAccountName: granted}`: func(s *corev1.PodSpec) { s.ServiceAccountName = "granted" },
	} {
		t.Run(podSpec, func(t *testing.T) {
			config := instancesConfig()
			config.Grants = grants.Grants{{Namespace: "shop", ServiceAccounts: []string{"granted"}}}
			want, _ := podFor(config, helloLoad(nodeRuntime, nil))
			change(&want.Spec)
			got, err := podFor(config, withPodSpec(podSpec))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want.Spec, got.Spec); diff != "" {
				t.Errorf("spec (-want +got):\n%s", diff)
			}
		})
	}
}

func TestFetcherHasACPULimitOnlyBesideTheRuntimes(t *testing.T) {
	limited := helloLoad(nodeRuntime, nil)
	limited.Version.Spec.Resources = &v1.Resources{Limits: corev1.ResourceList{"cpu": resource.MustParse("2")}}
	for name, tc := range map[string]struct {
		load backend.Load
		want string
	}{
		"no limit":          {helloLoad(nodeRuntime, nil), "0"},
		"in resources":      {limited, "500m"},
		"through a podSpec": {withPodSpec(`{containers: [{resources: {limits: {cpu: 2}}}]}`), "500m"},
	} {
		pod, err := podFor(instancesConfig(), tc.load)
		if err != nil {
			t.Fatal(err)
		}
		if got := containerOf(&pod.Spec, "fetcher").Resources.Limits.Cpu().String(); got != tc.want {
			t.Errorf("%s: the fetcher's limit is %s, want %s", name, got, tc.want)
		}
	}
}

func TestPodSpecIsRejected(t *testing.T) {
	for podSpec, want := range map[string]string{
		`{containers: [{name: fetcher, image: mine}]}`:                 "container fetcher",
		`{containers: [{$patch: replace}, {name: runtime, image: x}]}`: "container fetcher",
		`{containers: [{name: runtime, $patch: delete}]}`:              "container runtime",
		`{restartPolicy: Always}`:                                      "restartPolicy",
		`{containers: [{restartPolicy: Always}]}`:                      "restartPolicy",
		`{volumes: [{name: secrets, secret: {secretName: s}}]}`:        "volume secrets",
		`{nodeSelektor: {}}`:                                           "nodeSelektor",
		`{containers: [3]}`:                                            "cannot be merged",
		`[]`:                                                           "not a mapping",
		`{volumes: [{name: host, hostPath: {path: /}}]}`:               "hostPath",
		`{serviceAccountName: admin}`:                                  "admin",
		`{automountServiceAccountToken: null}`:                         "automountServiceAccountToken",
		`{containers: [{securityContext: {privileged: true}}]}`:        "privileged",
	} {
		t.Run(podSpec, func(t *testing.T) {
			_, err := podFor(instancesConfig(), withPodSpec(podSpec))
			expectFailure(t, err, true, want)
		})
	}
}

func TestOrderOfKeysDoesNotMakeAnotherPool(t *testing.T) {
	a, b := withPodSpec(`{}`), withPodSpec(`{}`)
	a.Version.Spec.PodSpec.Raw, b.Version.Spec.PodSpec.Raw = []byte(`{"a":1,"b":2}`), []byte(`{"b": 2, "a": 1}`)
	b.Version.Spec.Resources = &v1.Resources{}
	if diff := cmp.Diff(new(Backend).Template(a), new(Backend).Template(b)); diff != "" {
		t.Error(diff)
	}
}

func TestImageGetsSecretsByReferenceAndOtherVariablesByValue(t *testing.T) {
	load := helloLoad(fissionRuntime, nil)
	err := yaml.UnmarshalStrict([]byte(`
envFrom: [{configMapRef: {name: settings}}, {prefix: DB_, secretRef: {name: db}}]
env: [{name: KEY, valueFrom: {secretKeyRef: {name: api, key: k}}}, {name: DB_HOST, value: "$(KEY)"}]`), &load.Version.Spec.Inputs)
	if err != nil {
		t.Fatal(err)
	}
	load.Env = map[string]string{"MODE": "fast", "DB_HOST": "$(KEY)", "DB_PASSWORD": "hush", "KEY": "hush"}
	load.Secret, load.Stamp = map[string]bool{"DB_PASSWORD": true, "KEY": true}, "hush-hash"
	pod, err := podFor(instancesConfig(), load)
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(containerOf(&pod.Spec, "runtime"))
	want := `"envFrom":[{"prefix":"DB_","secretRef":{"name":"db","optional":false}}],` +
		`"env":[{"name":"KEY","valueFrom":{"secretKeyRef":{"name":"api","key":"k","optional":false}}},` +
		`{"name":"DB_HOST","value":"$$(KEY)"},{"name":"MODE","value":"fast"},`
	if !strings.Contains(string(encoded), want) {
		t.Errorf("%s does not contain %s", encoded, want)
	}
	if new(Backend).Template(load).Stamp != load.Stamp {
		t.Error("a rotation would keep the pool")
	}
	load.Env["KEY"], load.Env["DB_PASSWORD"], load.Stamp = "other", "other", "other"
	rotated, _ := podFor(instancesConfig(), load)
	if diff := cmp.Diff(pod, rotated); diff != "" {
		t.Errorf("the pod depends on secret values:\n%s", diff)
	}
}
