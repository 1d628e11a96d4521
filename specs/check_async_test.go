package specs_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestAsyncAndRetries(t *testing.T) {
	const trigger, function = "functionRef: {name: f}, path: /, ", "package: p, "
	for spec, want := range map[string]string{
		trigger + "async: true":                             "",
		trigger + "async: true, retries: 0":                 "",
		trigger + "async: true, visibility: Internal":       "",
		function + "route: POST /, async: true, retries: 9": "",

		trigger + "retries: 3":                 "set async: true",
		trigger + "async: true, retries: 101":  "from 0 to 100",
		trigger + "async: true, retries: -1":   "from 0 to 100",
		function + "route: POST /, retries: 3": "set async: true",
		function + "async: true":               "set route",
		function + "retries: 3":                "move retries to the trigger",
	} {
		var object client.Object = &v1.HTTPTrigger{}
		if strings.HasPrefix(spec, function) {
			object = &v1.Function{}
		}
		if err := yaml.UnmarshalStrict([]byte("metadata: {name: h}\nspec: {"+spec+"}"), object); err != nil {
			t.Fatal(spec, err)
		}
		faults := specs.Check(object)
		if got := fmt.Sprint(faults); len(faults) != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", spec, got, want)
		}
	}
}

func TestAFunctionsRouteGetsItsAsyncAndRetries(t *testing.T) {
	want := v1.Invocation{Async: true, Retries: new(int32(2))}
	trigger, err := specs.RouteTrigger(&v1.Function{Spec: v1.FunctionSpec{Route: "POST /hook", Invocation: want}})
	if err != nil || trigger.Spec.Invocation != want {
		t.Errorf("got %+v and %v, want %+v", trigger, err, want)
	}
}
