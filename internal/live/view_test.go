package live

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
	"gitfn.dev/gitfn/test/support/poll"
)

type rig struct {
	*testing.T
	cluster *kube.Cluster
	view    *View
}

func start(t *testing.T) rig {
	f := rig{T: t, cluster: apiserver.Start(t)}
	var err error
	f.view, err = Watch(t.Context(), f.cluster, grants.All(), slog.New(slog.DiscardHandler))
	f.must(err)
	return f
}

func (f rig) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f rig) create(objects ...client.Object) {
	f.Helper()
	for _, object := range objects {
		f.must(f.cluster.Create(f.Context(), object))
	}
}

func (f rig) await(done func(*State) bool) *State {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), poll.Patience)
	defer cancel()
	state, err := f.view.Await(ctx, done)
	f.must(err)
	return state
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func trigger(name, path, function string) *v1.HTTPTrigger {
	return &v1.HTTPTrigger{
		ObjectMeta: named(name),
		Spec:       v1.HTTPTriggerSpec{Path: path, FunctionRef: v1.FunctionReference{Name: function}},
	}
}

// helloRelease has the function hello, at /hello, in a version named after the revision.
func (f rig) helloRelease(revision string) (*v1.Release, v1.ReleaseReference) {
	object, err := release.Encode("main", revision,
		&release.Content{Versions: []string{revision}, Objects: specs.Objects{
			Environments: []*v1.Environment{
				{ObjectMeta: named("node"), Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Language: v1.Node}}},
			},
			Packages: []*v1.Package{
				{
					ObjectMeta: named("code"),
					Spec: v1.PackageSpec{
						Environment: "node", Source: &v1.Archive{Checksum: new(v1.ChecksumOf(nil))},
					},
				},
			},
			Functions:    []*v1.Function{{ObjectMeta: named("hello"), Spec: v1.FunctionSpec{Package: "code"}}},
			HTTPTriggers: []*v1.HTTPTrigger{trigger("hello", "/hello", "hello")},
		}})
	f.must(err)
	object.Namespace = f.cluster.Namespace
	return object, v1.ReleaseReference{Name: object.Name, Revision: revision}
}

func (f rig) serve(revision string) *v1.Channel {
	object, reference := f.helloRelease(revision)
	channel := &v1.Channel{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.cluster.Namespace, Name: "main"},
		Spec:       v1.ChannelSpec{Sequence: 1, Serving: []v1.ReleaseReference{reference}},
	}
	f.create(object, channel)
	f.await(func(s *State) bool { return len(s.Channels) == 1 })
	return channel
}

func helloVersion(s *State) string {
	function, _ := s.Function(types.NamespacedName{Namespace: "default", Name: "hello"})
	return function.Version
}

func TestReleaseWinsAndInvalidLooseObjectsAreLeftOutAlone(t *testing.T) {
	f := start(t)
	f.serve("one")
	leftover := trigger("leftover", "/leftover", "hello")
	leftover.Labels = map[string]string{v1.RepositoryLabel: "main"}
	f.create(
		leftover,
		trigger("hello", "/hijacked", "hello"),
		trigger("a-first", "/extra", "hello"),
		trigger("b-second", "/extra", "hello"),
		trigger("taken", "/hello", "hello"),
		trigger("dangling", "/dangling", "nobody"),
		trigger("malformed", "/{open", "hello"),
		&v1.Function{ObjectMeta: named("short"), Spec: v1.FunctionSpec{Environment: "node", Path: "hello.js"}},
		&v1.Function{ObjectMeta: named("borrower"), Spec: v1.FunctionSpec{Package: "code"}},
		&v1.TimeTrigger{
			ObjectMeta: named("never"),
			Spec:       v1.TimeTriggerSpec{Cron: "0 0 30 2 *", FunctionRef: v1.FunctionReference{Name: "hello"}},
		},
	)
	want := map[string]string{
		"a-first":   "",
		"borrower":  "",
		"b-second":  "belongs to HTTPTrigger default/a-first",
		"taken":     "belongs to HTTPTrigger default/hello",
		"dangling":  "Function default/nobody",
		"malformed": "spec.path",
		"short":     "needs a repository",
		"never":     "spec.cron",
	}
	state := f.await(func(s *State) bool { return len(s.Verdicts) >= len(want) })
	for id, verdict := range state.Verdicts {
		text, ok := want[id.Name]
		if !ok || !strings.Contains(verdict.Problem, text) || text == "" && verdict.Problem != "" {
			t.Errorf("%s: %q, want %q", id.Name, verdict.Problem, text)
		}
	}
	loose := state.Loose
	if len(loose.HTTPTriggers) != 1 || loose.HTTPTriggers[0].Name != "a-first" ||
		len(loose.TimeTriggers) > 0 || len(loose.Functions) > 0 || len(state.Wanted) != 1 {
		t.Fatalf("loose: %+v, wanted: %+v", loose, state.Wanted)
	}
	function := state.Targets(loose, "default", loose.HTTPTriggers[0].Spec.FunctionRef).Pick()
	if function.Version != "one" || function.Revision != "one" {
		t.Errorf("a loose trigger resolves to %+v", function)
	}
}

func TestUnreadableReleaseLeavesTheLastOneServing(t *testing.T) {
	f := start(t)
	channel := f.serve("one")
	first := f.view.State().Channels["main"].Live

	object, reference := f.helloRelease("two")
	replaced := v1.ReplacedRelease{
		ReleaseReference: channel.Spec.Serving[0], Until: metav1.NewTime(time.Now().Add(time.Hour)),
	}
	channel.Spec = v1.ChannelSpec{
		Sequence: 2, Serving: []v1.ReleaseReference{reference}, Replaced: []v1.ReplacedRelease{replaced},
	}
	f.must(f.cluster.Update(t.Context(), channel))
	state := f.await(func(s *State) bool { return s.Channels["main"].Err != nil })
	if state.Channels["main"].Sequence != 1 || helloVersion(state) != "one" {
		t.Errorf("%+v", state.Channels["main"])
	}

	f.create(object)
	state = f.await(func(s *State) bool { return s.Channels["main"].Sequence == 2 })
	retained := state.Channels["main"].Retained
	if helloVersion(state) != "two" || len(retained) != 1 || retained[0] != first {
		t.Errorf("%+v", state.Channels["main"])
	}

	// No write comes at the moment of expiry.
	channel.Spec.Replaced[0].Until = metav1.NewTime(time.Now().Add(2 * time.Second))
	f.must(f.cluster.Update(t.Context(), channel))
	f.await(func(s *State) bool { return len(s.Channels["main"].Retained) == 0 })
}
