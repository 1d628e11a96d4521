package controlplane_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/deploy/crds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// A start stores the CRDs unchecked, but a cluster checks them, and the cost of their rules.
func TestTheAPIAcceptsTheCRDs(t *testing.T) {
	definitions := crdclient.NewForConfigOrDie(start(t, t.TempDir()).Config()).CustomResourceDefinitions()
	all, err := crds.All()
	must(t, err)
	for _, crd := range all {
		stored, err := definitions.Get(t.Context(), crd.Name, metav1.GetOptions{})
		must(t, err)
		since := apihelpers.FindCRDCondition(stored, apiextensionsv1.Established).LastTransitionTime
		if time.Since(since.Time) < time.Hour {
			t.Errorf("%s was established at %s, so creates may stall", crd.Name, since)
		}
		crd.Spec.Group, crd.Name = "copy."+crd.Spec.Group, crd.Spec.Names.Plural+".copy."+crd.Spec.Group
		_, err = definitions.Create(t.Context(), crd, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		must(t, err)
	}
}

func TestAStartUpdatesOnlyTheCRDsThatDiffer(t *testing.T) {
	dir := t.TempDir()
	plane := start(t, dir)
	function := &v1.Function{ObjectMeta: named("a"), Spec: v1.FunctionSpec{Package: "a"}}
	must(t, connect(t, plane.Config()).Create(t.Context(), function))
	older := `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/entrypoint"}]`
	definitions := crdclient.NewForConfigOrDie(plane.Config()).CustomResourceDefinitions()
	_, err := definitions.Patch(t.Context(), "functions.gitfn.dev",
		types.JSONPatchType, []byte(older), metav1.PatchOptions{})
	must(t, err)
	must(t, plane.Close())

	plane = start(t, dir)
	function.Spec.Entrypoint = "main"
	must(t, connect(t, plane.Config()).Update(t.Context(), function))
	if function.Spec.Entrypoint != "main" {
		t.Error("the older schema is still in force")
	}
	same, err := crdclient.NewForConfigOrDie(plane.Config()).CustomResourceDefinitions().Get(t.Context(),
		"packages.gitfn.dev", metav1.GetOptions{})
	must(t, err)
	if same.Generation != 1 {
		t.Errorf("an unchanged CRD is at generation %d", same.Generation)
	}
}

func TestTheSchemasRules(t *testing.T) {
	cluster := connect(t, start(t, t.TempDir()).Config())
	const (
		target  = "functionRef: {name: a}, "
		version = "namespace: a, function: a, runtime: {language: go}, code: {}, env: [{name: A, value: a}]"
		release = "channel: a, revision: a, format: 1, content: YQ=="
		channel = "repository: {namespace: a, name: a, source: a}, sequence: 2"
	)
	sum := strings.Repeat("a", 64)
	for i, tc := range []struct {
		kind, spec string
		// edit, if set, is a patch of the spec, and is what gets the refusal, if any.
		edit, refusal string
	}{
		{"Repository", "url: a, branch: a, interval: 1m30s", "", ""},
		{"Repository", "url: ''", "", "spec.url"},
		{"Repository", "url: a, branch: a, tag: a", "", "branch or tag"},
		{"Repository", "url: a, interval: '30'", "", "spec.interval"},
		{"Repository", "url: a, trial: Some", "", "spec.trial"},

		{"Environment", "runtime: {image: a}, poolSize: 0, resources: {limits: {memory: 1Gi}}", "", ""},
		{"Environment", "runtime: {}", "", "language or image"},
		{"Environment", "runtime: {language: perl}", "", "spec.runtime.language"},
		{"Environment", "runtime: {language: node, version: latest}", "", "spec.runtime.version"},
		{"Environment", "runtime: {language: node}, poolSize: -1", "", "spec.poolSize"},
		{"Environment", "runtime: {language: node}, poolSize: 2, maxPoolSize: 1", "", "below poolSize"},
		{
			"Environment", "runtime: {language: node}, defaults: {minInstances: 2, maxInstances: 1}",
			"", "above maxInstances",
		},
		{"Environment", "runtime: {language: node}, builder: {envFrom: [{}]}", "", "one of secretRef and configMapRef"},

		{"Package", "environment: a, source: {path: a, checksum: {type: sha256, sum: " + sum + "}}", "", ""},
		{"Package", "environment: a", "", "source or deployment"},
		{"Package", "environment: a, source: {}", "", "at least 1 properties"},
		{"Package", "environment: a, source: {path: a, url: 'http://a'}", "", "only one of"},
		{"Package", "environment: a, source: {literal: +/+/}", "", ""},
		{"Package", "environment: a, source: {url: 'file:///a'}", "", "spec.source.url"},
		{"Package", "environment: a, source: {path: a, checksum: {type: md5, sum: " + sum + "}}", "", "checksum.type"},
		{"Package", "environment: a, source: {path: a, checksum: {type: sha256, sum: a}}", "", "checksum.sum"},

		{"Function", "package: a, minInstances: 2, maxInstances: 2", "", ""},
		{"Function", "environment: a, path: a", "", ""},
		{"Function", "entrypoint: a", "", "set package, or environment with path"},
		{"Function", "package: a, environment: a, path: a", "", "set package, or environment with path"},
		{"Function", "path: a", "", "go together"},
		{"Function", "package: a, minInstances: 2, maxInstances: 1", "", "above maxInstances"},
		{"Function", "package: a, requestsPerInstance: 0", "", "spec.requestsPerInstance"},
		{"Function", "package: a, timeout: 1d", "", "spec.timeout"},
		{"Function", "package: a, resources: {limits: {memory: lots}}", "", "limits.memory"},
		{"Function", "package: a, env: [{name: A=B}]", "", "env[0].name"},
		{"Function", "package: a, env: [{name: A, valueFrom: {}}]", "", "one of secretKeyRef and configMapKeyRef"},
		{
			"Function", "package: a, env: [{name: A, value: a, valueFrom: {secretKeyRef: {name: a, key: a}}}]",
			"", "value or valueFrom",
		},

		{"HTTPTrigger", target + "prefix: /a, methods: [POST]", "", ""},
		{"HTTPTrigger", target + "host: a", "", "one of path and prefix"},
		{"HTTPTrigger", target + "path: /a, prefix: /a", "", "one of path and prefix"},
		{"HTTPTrigger", target + "path: a", "", "spec.path"},
		{"HTTPTrigger", target + "path: /a, methods: [get]", "", "spec.methods[0]"},
		{"HTTPTrigger", "path: /a", "", "spec.functionRef"},

		{"TimeTrigger", target + "cron: '@daily', retries: 100", "", ""},
		{"TimeTrigger", target + "cron: '@daily', retries: 101", "", "spec.retries"},
		{"TimeTrigger", target + "cron: '@daily', concurrencyPolicy: Replace", "", "spec.concurrencyPolicy"},

		{"FunctionVersion", version, "function: a", ""},
		{"FunctionVersion", version, "env: [{name: A, value: b}]", "immutable"},
		{"FunctionVersion", version, "namespace: b", "immutable"},
		{"FunctionVersion", version, "entrypoint: a", "immutable"},
		{"Release", release, "content: Yg==", "immutable"},
		{"Channel", channel, "sequence: 3", ""},
		{"Channel", channel, "sequence: 1", "never goes back"},
	} {
		t.Run(tc.kind+" "+tc.spec+" "+tc.edit, func(t *testing.T) {
			object := &unstructured.Unstructured{}
			text := fmt.Sprintf(
				"{apiVersion: gitfn.dev/v1, kind: %s, metadata: {namespace: shop, name: a%d}, spec: {%s}}",
				tc.kind, i, tc.spec)
			must(t, yaml.Unmarshal([]byte(text), object))
			err := cluster.Create(t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict))
			if tc.edit != "" {
				must(t, err)
				patch, bad := yaml.YAMLToJSON([]byte("spec: {" + tc.edit + "}"))
				must(t, bad)
				err = cluster.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, patch))
			}
			wantInvalid(t, err, tc.refusal)
		})
	}
}

func TestTheLargestReleaseCanBeStoredAndUpdated(t *testing.T) {
	cluster := connect(t, start(t, t.TempDir()).Config())
	release := &v1.Release{ObjectMeta: named("a"), Spec: v1.ReleaseSpec{Content: make([]byte, 1<<20)}}
	must(t, cluster.Create(t.Context(), release))
	release.Labels = map[string]string{"a": "b"}
	must(t, cluster.Update(t.Context(), release))

	tooLarge := &v1.Release{ObjectMeta: named("b"), Spec: v1.ReleaseSpec{Content: make([]byte, 3<<19)}}
	if err := cluster.Create(t.Context(), tooLarge); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v, want a refusal of the size", err)
	}
}
