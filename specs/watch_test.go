package specs_test

import (
	"encoding/json"
	"strings"
	"testing"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func watching(spec ...string) files {
	trigger := doc("KubernetesWatchTrigger", "w", append([]string{"functionRef: {name: a}"}, spec...)...)
	return files{
		"specs/a.yaml":   join(trigger, function("a"), doc("Environment", "node", "runtime: {language: node}")),
		"specs/hello.js": "",
	}
}

func TestSelectorsInEachForm(t *testing.T) {
	for written, want := range map[string]string{
		"":                       "",
		"{}":                     "",
		"app=web,tier!=db":       "app=web,tier!=db",
		"'!old'":                 "!old",
		"{on: true, size: 1.10}": "on=true,size=1.10",
		"{matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [a, 2]}]}": "app=web,tier in (2,a)",
	} {
		trigger := loadValid(t, watching("kind: Pod", "labelSelector: "+written).folder(),
			specs.Options{}).WatchTriggers[0]
		if got, err := trigger.Spec.LabelSelector.Parse(); err != nil || got.String() != want {
			t.Errorf("%s reads as %v, %v; want %s", written, got, err, want)
		}
	}
}

// Only git's selectors pass through the YAML decoder.
func TestCheckReadsALooseSelectorStrictly(t *testing.T) {
	for _, selector := range []string{
		`5`, `["a"]`, `{"a": 1}`, `{"matchLabels": "a"}`, `{"matchLabels": {"a": "b"}, "c": "d"}`,
	} {
		var trigger v1.KubernetesWatchTrigger
		err := json.Unmarshal(
			[]byte(`{"metadata": {"name": "w"}, "spec": {"functionRef": {"name": "a"}, "kind": "Pod", "labelSelector": `+selector+`}}`),
			&trigger)
		faults := specs.Check(&trigger)
		if err != nil || len(faults) != 1 || faults[0].Field != "spec.labelSelector" {
			t.Errorf("%s: %v, %v", selector, err, faults)
		}
	}
}

func TestWatchProblems(t *testing.T) {
	for spec, want := range map[string]string{
		"kind: Secret":                       "6: Secrets cannot be watched",
		"kind: SECRETS":                      "6: Secrets cannot be watched",
		"kind: secrets.v1":                   "6: Secrets cannot be watched",
		"kind: jobs.batch":                   "6: …put its group in apiVersion",
		"retries: 1":                         "4: kind is missing",
		"kind: Job; apiVersion: batch":       `7: "batch" is not an apiVersion`,
		"kind: Job; apiVersion: ../v1":       "7: …is not an apiVersion",
		"kind: Pod; retries: -1":             "7: …from 0 to 100",
		"kind: Pod; labelSelector: [a=b]":    "7: spec.labelSelector cannot be a list",
		"kind: Pod; labelSelector: a b":      "7: labelSelector cannot be read",
		"kind: Pod; labelSelector: {a: b c}": "7: labelSelector cannot be read",
		"kind: Pod; labelSelector: {matchLabels: {a: b}, matchExpresions: []}": `7: …use "matchExpressions"`,
		"kind: Pod; labelSelector: " + strings.Repeat("a,", 3000) + "a":        "7: …limit of 4096 bytes",
	} {
		expect(t, load(t, watching(strings.Split(spec, "; ")...).folder(), specs.Options{}).Problems,
			"specs/a.yaml:"+want)
	}
}
