package specs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
)

const allSettings = `
  env:
  - {name: A, value: b}
  - {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}
  - {name: C, valueFrom: {configMapKeyRef: {name: c, key: k}}}
  envFrom: [{prefix: P, secretRef: {name: s}}, {configMapRef: {name: c}}]
  secrets: [s]
  configMaps: [c]
  resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}
  timeout: 1s
  idleTimeout: 1m
  minInstances: 2
  maxInstances: 3
  requestsPerInstance: 1`

// The mirror writes a valid commit's objects to the API server, so Check must
// refuse all that the server does. This damages each field in turn.
func TestCheckRefusesAllThatTheAPIServerDoes(t *testing.T) {
	cluster := apiserver.Start(t)
	for spec, empty := range map[string]client.Object{
		allSettings + "\n  package: p":                       &v1.Function{},
		"{environment: e, path: a, include: [b], route: /a}": &v1.Function{},
		"{runtime: {language: go, version: '1'}, poolSize: 2, maxPoolSize: 3, builder: {env: [{name: A}], envFrom: [{secretRef: {name: s}}]}, defaults: {timeout: 1s, maxInstances: 1}}": &v1.Environment{},
		"{environment: e, source: {literal: aGk=}, deployment: {url: 'http://a', checksum: {type: sha256, sum: " + strings.Repeat(
			"a", 64) + "}}}": &v1.Package{},
		"{functionRef: {name: f}, path: /a, methods: [GET], visibility: Public}":                                                                   &v1.HTTPTrigger{},
		"{functionRef: {name: f}, path: /a, cors: {allowOrigins: ['*'], allowMethods: [GET], maxAge: 1s}, auth: {apiKey: {secretRef: {name: s}}}}": &v1.HTTPTrigger{},
		"{package: p, route: /a, rateLimit: {requests: 2, per: 1s, burst: 2, by: Route}, auth: {jwt: {hmacSecretRef: {name: s}}}}":                 &v1.Function{},
		"{functionRef: {weights: {f: 1}}, prefix: /a}":                                                                                             &v1.HTTPTrigger{},
		"{functionRef: {name: f, revision: v1}, prefix: /a}":                                                                                       &v1.HTTPTrigger{},
		"{functionRef: {name: f, version: f-1}, prefix: /a}":                                                                                       &v1.HTTPTrigger{},
		"{package: p, checks: [{method: GET, path: /a, headers: {a: b}, expect: {status: 200}}]}":                                                  &v1.Function{},
		"{url: /a, proxySecretRef: {name: s}, webhookSecretRef: {name: s}, verify: {secretRef: {name: s}}, decryption: {secretRef: {name: s}}}":    &v1.Repository{},
		"{url: /a, commitStatus: {forge: gitea, secretRef: {name: s}}, previews: {branches: a, max: 2}}":                                           &v1.Repository{},
		"{url: /a, rollout: {steps: [5], interval: 1s, minRequests: 2, maxErrorPercent: 2, maxSlowdown: 1s}}":                                      &v1.Repository{},
		"{functionRef: {name: f}, prefix: /a}":                                                                                                     &v1.HTTPTrigger{},
		"{functionRef: {name: f}, cron: '@daily', concurrencyPolicy: Allow, retries: 1, method: GET, path: /a}":                                    &v1.TimeTrigger{},
		"{url: /a, branch: b, interval: 1s, secretRef: {name: s}, trial: All, deletionPolicy: Orphan}":                                             &v1.Repository{},
	} {
		var valid map[string]any
		if err := yaml.Unmarshal(
			[]byte("metadata: {name: a, labels: {a: b}, annotations: {a: b}}\nspec: "+spec), &valid); err != nil {
			t.Fatal(err)
		}
		// judge asks Check about the object as it is now, and then the server.
		judge := func() ([]specs.Fault, error) {
			object := empty.DeepCopyObject().(client.Object)
			if encoded, _ := json.Marshal(valid); json.Unmarshal(encoded, object) != nil {
				return nil, nil //nolint:nilerr // What does not fit the Go type reaches neither.
			}
			object.SetNamespace("default")
			if faults := specs.Check(object); faults != nil {
				return faults, nil
			}
			return nil, cluster.Create(t.Context(), object, client.DryRunAll)
		}
		if faults, err := judge(); err != nil || faults != nil {
			t.Fatalf("a valid %T is refused: %v %v", empty, err, faults)
		}
		damage(valid, func() {
			if _, err := judge(); apierrors.IsInvalid(err) {
				t.Errorf("Check has no fault with %v, but: %v", valid, err)
			} else if err != nil {
				t.Fatal(err)
			}
		})
	}
}

// damage calls try with each of many small changes made to a mapping.
func damage(fields map[string]any, try func()) {
	ref := map[string]any{"name": "n", "key": "k"}
	additions := map[string]any{
		"value": "v", "secretKeyRef": ref, "configMapRef": ref, "path": "/p", "url": "http://u",
		"prefix": "/p", "environment": "e",
		"revision": "r", "name": "n", "tag": "t", "package": "p", "minInstances": 2, "bad key!": "v",
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		original := fields[key]
		values := []any{
			nil, "", "Not valid=/!", "get", strings.Repeat("1s", 150), -1, 0, 1, 101, []any{""},
			[]any{0}, []any{101}, map[string]any{},
		}
		switch inner := original.(type) {
		case map[string]any:
			damage(inner, try)
		case []any:
			var many []any
			for i := range 1001 {
				many = append(many, map[string]any{"name": fmt.Sprint("V", i), "secretRef": ref})
			}
			values = append(values, many, many[:101])
			for _, item := range inner {
				if mapping, ok := item.(map[string]any); ok {
					damage(mapping, try)
				}
			}
		}
		for _, fields[key] = range values {
			try()
		}
		fields[key] = original
	}
	for key, value := range additions {
		if fields[key] == nil {
			fields[key] = value
			try()
			delete(fields, key)
		}
	}
}
