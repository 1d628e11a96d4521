package specs_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// withPod returns an Environment whose lines of podSpec start on line 7.
func withPod(lines ...string) string {
	return doc("Environment", "node", "runtime: {language: node}", "podSpec:\n    "+strings.Join(lines, "\n    "))
}

func TestPodSpecIsStoredAsTheAPIServerReturnsIt(t *testing.T) {
	commit := loadValid(t, files{"vars": "ZONE=1.10\nGRACE=5", "a.yaml": withPod(
		"volumes: [{name: scratch, emptyDir: {}}]", "terminationGracePeriodSeconds: ${GRACE}",
		`nodeSelector: {zone: "${ZONE}"}`, "affinity: null",
		"initContainers: [{name: a, livenessProbe: {tcpSocket: {port: 80}}, readinessProbe: {tcpSocket: {port: http}}}]",
	)}.commit(), specs.Options{Vars: "vars"})
	same(t, `{"initContainers":[{"livenessProbe":{"tcpSocket":{"port":80}},"name":"a","readinessProbe":{"tcpSocket":{"port":"http"}}}],`+
		`"nodeSelector":{"zone":"1.10"},"terminationGracePeriodSeconds":5,"volumes":[{"emptyDir":{},"name":"scratch"}]}`,
		string(commit.Environments[0].Spec.PodSpec.Raw))
}

func TestPodProblemsHaveTheirLines(t *testing.T) {
	for want, document := range map[string]string{
		`8: unknown field "nodeSelecter" in spec.podSpec; use "nodeSelector"`: withPod(
			"dnsPolicy: None", "nodeSelecter: {a: b}"),
		`9: unknown field "imag" in spec.podSpec.containers[0]`: withPod("containers:",
			"- name: runtime", "  imag: a"),
		"7: spec.podSpec.tolerations must be a list": withPod("tolerations: {key: a}"),
		"7: spec.podSpec.securityContext.runAsUser is…not a whole number": withPod(
			"securityContext: {runAsUser: root}"),
		`8: "" is not a valid name in containers…runtime`: withPod("containers:", "- image: a"),
		"9: volumes has a twice": withPod("volumes:",
			"- name: a", "- name: a"),
		"5: fissionVersion is 4": doc("Environment",
			"e", "runtime: {image: fission/go-env, fissionVersion: 4}"),
		"5: keepArchive is for a Fission image": doc("Environment",
			"e", "runtime: {language: go, keepArchive: true}"),
		`6: "A" is not a valid name`: doc("Environment",
			"e", "runtime: {language: go}", "imagePullSecrets: [A]"),
		"3: gitfn.dev/handover does not name a Repository": doc("Environment",
			"e, annotations: {gitfn.dev/handover: b}", "runtime: {language: go}"),
	} {
		t.Run(want, func(t *testing.T) {
			expect(t, load(t, files{"a.yaml": document}.commit(), specs.Options{}).Problems, "a.yaml:"+want)
		})
	}
}

func TestCheckReadsARawPodSpecStrictly(t *testing.T) {
	for raw, want := range map[string]string{
		`{"nodeSelector":{"a":"b"}}`:                     "",
		`{"hostnetwork":true}`:                           `unknown field "hostnetwork"`,
		`{"$patch":"replace"}`:                           `unknown field "$patch"`,
		`{"hostNetwork":"yes"}`:                          "correct its type",
		`{"resources":{"limits":{"cpu":"1e999999999"}}}`: "not a quantity",
	} {
		var messages []string
		for _, fault := range specs.Check(&v1.Environment{ObjectMeta: metav1.ObjectMeta{Name: "e"}, Spec: v1.EnvironmentSpec{
			Runtime: v1.Runtime{Language: v1.Go}, Pod: v1.Pod{PodSpec: &runtime.RawExtension{Raw: []byte(raw)}},
		}}) {
			messages = append(messages, fault.Message)
		}
		if got := strings.Join(messages, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: %q, want %q", raw, got, want)
		}
	}
}

func TestFissionEnvironmentKeepsWhatAClusterHonours(t *testing.T) {
	commit := loadValid(t,
		files{"a.yaml": fissionDoc("Environment", "jvm", "version: 2", "keeparchive: true", "imagepullsecret: pull",
			"builder: {image: fission/jvm-builder, command: build}", "runtime:", "  image: fission/jvm-env",
			"  container: {workingDir: /a, command: [a], env: [{name: A, value: b}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}",
			"  podspec: {containers: [{name: side, image: s}, {name: jvm, workingDir: /b, env: [{name: C, value: d}]}]}",
		)}.commit(), specs.Options{RunsImages: true})
	expect(t, commit.Warnings)
	same(t, v1.EnvironmentSpec{
		Runtime:  v1.Runtime{Image: "fission/jvm-env", FissionVersion: 2, KeepArchive: true},
		Builder:  &v1.Builder{Image: "fission/jvm-builder"},
		Defaults: &v1.FunctionSettings{Inputs: v1.Inputs{Env: []v1.EnvVar{{Name: "A", Value: "b"}}}},
		Pod: v1.Pod{ImagePullSecrets: []string{"pull"}, PodSpec: &runtime.RawExtension{Raw: []byte(
			`{"containers":[{"image":"s","name":"side"},{"command":["a"],` +
				`"env":[{"name":"IP","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}},{"name":"C","value":"d"}],"name":"runtime","workingDir":"/b"}]}`)}},
	}, commit.Environments[0].Spec)
}

func TestHandoverMarkReachesWhatShortFormsMake(t *testing.T) {
	commit := loadValid(t, files{"a.js": "", "a.yaml": join(doc("Environment", "node", "runtime: {language: node}"),
		doc("Function", "a, annotations: {gitfn.dev/handover: team/b, note: mine}",
			"environment: node", "path: a.js", "route: GET /a"))}.commit(),
		specs.Options{})
	want := map[string]string{v1.HandoverAnnotation: "team/b"}
	same(t, want, commit.Packages[0].Annotations)
	same(t, want, commit.HTTPTriggers[0].Annotations)
}
