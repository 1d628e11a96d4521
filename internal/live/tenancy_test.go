package live

import (
	"log/slog"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/release"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
)

func startGranting(t *testing.T, granted grants.Grants) rig {
	f := rig{T: t, cluster: apiserver.Start(t)}
	var err error
	f.view, err = Watch(t.Context(), f.cluster, granted, slog.New(slog.DiscardHandler))
	f.must(err)
	return f
}

func in[T client.Object](namespace string, object T) T {
	object.SetNamespace(namespace)
	return object
}

func codePackage(name, environment string, archive v1.Archive) *v1.Package {
	return &v1.Package{ObjectMeta: named(name), Spec: v1.PackageSpec{Environment: environment, Deployment: &archive}}
}

func TestLooseObjectsAreHeldToTheGrants(t *testing.T) {
	f := startGranting(t, grants.Grants{{Namespace: "ops", Privileged: true, Hosts: []string{"ops.test"}}})
	f.serve("live")
	privileged := func(name string) *v1.Environment {
		return &v1.Environment{ObjectMeta: named(name), Spec: v1.EnvironmentSpec{
			Runtime: v1.Runtime{Language: v1.Node},
			Pod:     v1.Pod{PodSpec: &runtime.RawExtension{Raw: []byte(`{"hostPID":true}`)}},
		}}
	}
	function := func(name, route string) *v1.Function {
		return in("b", &v1.Function{ObjectMeta: named(name), Spec: v1.FunctionSpec{Package: "literal", Route: route}})
	}
	literal, stored := v1.Archive{Literal: []byte("x")}, v1.Archive{Checksum: new(v1.ChecksumOf(nil))}
	f.create(
		in("ops", privileged("granted")), in("b", privileged("ungranted")),
		in(f.cluster.Namespace, privileged("system")),
		in("b", codePackage("borrower", "ops/granted", literal)),
		in("b", codePackage("literal", "default/node", literal)),
		codePackage("copy", "node", stored), in("b", codePackage("stranger", "default/node", stored)),
		function("apart", "GET /b"), function("host", "GET ops.test/x"),
		function("shadow", "GET any.test/hello"), function("wider", "GET /*"),
		function("same", "GET /hello"),
	)
	want := map[string]string{
		"granted":   "",
		"ungranted": "podSpec.hostPID is not granted to namespace b",
		"system":    "gitfn's own",
		"borrower":  "in Environment ops/granted",
		"literal":   "",
		"copy":      "",
		"stranger":  "a checksum alone",
		"apart":     "",
		"host":      "granted to another namespace",
		"shadow":    "overlaps GET /hello",
		"wider":     "overlaps GET /hello, which belongs to another tenant;",
		"same":      "belongs to another tenant;",
	}
	state := f.await(func(s *State) bool { return len(s.Verdicts) == len(want) })
	for id, verdict := range state.Verdicts {
		if text := want[id.Name]; (text == "") != (verdict.Problem == "") || !strings.Contains(verdict.Problem, text) {
			t.Errorf("%s: %q, want %q", id.Name, verdict.Problem, text)
		}
	}
	if len(state.Loose.HTTPTriggers) != 1 || len(state.Loose.Environments) != 1 {
		t.Errorf("loose: %+v", state.Loose)
	}
}

func TestLooseFunctionServesOnlyItsOwnVersions(t *testing.T) {
	f := startGranting(t, nil)
	f.serve("live")
	version := func(name, namespace, function string) *v1.FunctionVersion {
		return in(f.cluster.Namespace, &v1.FunctionVersion{ObjectMeta: named(name), Spec: v1.FunctionVersionSpec{
			Namespace: namespace, Function: function, Runtime: v1.Runtime{Language: v1.Node},
		}})
	}
	f.create(version("theirs", "other", "foreign"), version("earlier", "default", "own"))
	statuses := map[string]string{"foreign": "theirs", "unknown": "nothing", "malformed": "../x", "own": "earlier"}
	for name, version := range statuses {
		function := &v1.Function{ObjectMeta: named(name), Spec: v1.FunctionSpec{Package: "code"}}
		f.create(function)
		function.Status.Version = version
		f.must(f.cluster.Status().Update(t.Context(), function))
	}
	state := f.await(func(s *State) (all bool) {
		all = len(s.Wanted) == len(statuses)
		for _, definition := range s.Wanted {
			all = all && definition.Function.Status.Version != ""
		}
		return all
	})
	functions := state.Loose.Functions
	if len(functions) != 1 || functions[types.NamespacedName{Namespace: "default", Name: "own"}] == nil {
		t.Errorf("these serve: %v", functions)
	}
}

// serveAs adds the Channel of the Repository default/NAME, with hello in a version of that name.
func (f rig) serveAs(name string, change func(*release.Content)) *v1.Channel {
	object, _ := f.helloRelease(name)
	content, err := release.Decode(object)
	f.must(err)
	change(content)
	object, err = release.Encode(name, name, content)
	f.must(err)
	channel := &v1.Channel{ObjectMeta: metav1.ObjectMeta{
		Namespace: f.cluster.Namespace, Name: name,
	}, Spec: v1.ChannelSpec{
		Repository: v1.ChannelOwner{Namespace: "default", Name: name},
		Sequence:   1,
		Serving:    []v1.ReleaseReference{{Name: object.Name, Revision: name}},
	}}
	f.create(in(f.cluster.Namespace, object), channel)
	f.await(func(s *State) bool { return s.Channels[name] != nil })
	return channel
}

func TestHandedOverObjectsServeFromOneGroup(t *testing.T) {
	f := startGranting(t, nil)
	markFor := func(heir string, content *release.Content) {
		for _, object := range []client.Object{
			content.Environments[0], content.Packages[0], content.Functions[0], content.HTTPTriggers[0],
		} {
			object.SetAnnotations(map[string]string{v1.HandoverAnnotation: "default/" + heir})
		}
	}
	wantOwner := func(want string) *State {
		t.Helper()
		state, functions, routes := f.view.State(), 0, 0
		for _, group := range state.Serving() {
			functions, routes = functions+len(group.Functions), routes+len(group.HTTPTriggers)
		}
		first := state.Channels["a"].Live
		unmarked := first.HTTPTriggers[len(first.HTTPTriggers)-1]
		target := state.Targets(first, "default", unmarked.Spec.FunctionRef).Pick()
		owner := state.Owner(release.ID(&v1.Package{ObjectMeta: named("code")}))
		if functions != 1 || routes != 2 || helloVersion(state) != want ||
			target.Version != want || owner.Repository.Name != want {
			t.Fatalf("%d functions and %d routes, from %s, want them from %s",
				functions, routes, helloVersion(state), want)
		}
		return state
	}
	f.serveAs("a", func(content *release.Content) {
		markFor("b", content)
		content.HTTPTriggers = append(content.HTTPTriggers, trigger("unmarked", "/unmarked", "hello"))
	})
	whole := wantOwner("a").Channels["a"].Live

	middle := f.serveAs("b", func(content *release.Content) { markFor("c", content) })
	giver := wantOwner("b").Channels["a"]
	if len(giver.Retained) != 1 || giver.Retained[0] != whole {
		t.Error("what was handed over is not retained")
	}
	f.create(trigger("unrelated", "/unrelated", "nobody"))
	if f.await(func(s *State) bool { return len(s.Verdicts) == 1 }).Channels["a"].Live != giver.Live {
		t.Error("the Group changed its address")
	}

	f.serveAs("c", func(content *release.Content) { content.HTTPTriggers[0].Name = "renamed" })
	wantOwner("c")
	f.must(f.cluster.Delete(t.Context(), middle))
	f.await(func(s *State) bool { return s.Channels["b"] == nil })
	wantOwner("c")
}
