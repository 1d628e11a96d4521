package live

import (
	"context"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/release"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/poll"
)

// follow returns a function that waits until Follow has passed on a State for which done is true.
func (f rig) follow() (await func(done func(*State) bool) *State) {
	states := make(chan *State)
	go f.view.Follow(f.Context(), func(state *State) {
		select {
		case states <- state:
		case <-f.Context().Done():
		}
	})
	return func(done func(*State) bool) *State {
		f.Helper()
		ctx, cancel := context.WithTimeout(f.Context(), poll.Patience)
		defer cancel()
		for {
			select {
			case state := <-states:
				if done(state) {
					return state
				}
			case <-ctx.Done():
				f.Fatal("Follow has not passed the change on")
			}
		}
	}
}

func TestFollowersSeePinsWeightsAndPreviews(t *testing.T) {
	f := start(t)
	channel, await := f.serve("live"), f.follow()
	hello := types.NamespacedName{Namespace: "default", Name: "hello"}

	for name, spec := range map[string]v1.FunctionVersionSpec{
		"own":      {Namespace: "default"},
		"foreign":  {Namespace: "other"},
		"previews": {Namespace: "default", Preview: &v1.VersionPreview{Channel: "feat"}},
	} {
		spec.Function, spec.Runtime.Language = "hello", v1.Node
		f.create(in(f.cluster.Namespace, &v1.FunctionVersion{ObjectMeta: named(name), Spec: spec}))
	}
	commit := strings.Repeat("a", 40)
	pins := []v1.Pin{
		{Revision: "foreign", Version: "foreign"},
		{Revision: "previews", Version: "previews"}, {Revision: "unknown", Version: "unknown"},
		{Revision: "odd", Version: "own", Commit: "a\r\nX-Gitfn-Caller: b"},
		{Revision: "good", Version: "own", Commit: commit},
	}
	var triggers []*v1.HTTPTrigger
	for _, pin := range pins {
		pinned := trigger(pin.Revision, "/"+pin.Revision, "hello")
		pinned.Spec.FunctionRef.Revision = pin.Revision
		f.create(pinned)
		triggers = append(triggers, pinned)
	}
	weighted := trigger("weighted", "/weighted", "")
	weighted.Spec.FunctionRef.Weights = map[string]int32{"hello": 1, "later": 9}
	f.create(weighted)
	await(func(s *State) bool { return len(s.Loose.HTTPTriggers) == len(pins)+1 })
	for i, pin := range pins {
		pin.Function = "hello"
		triggers[i].Status.Pin = &pin
		f.must(f.cluster.Status().Update(t.Context(), triggers[i]))
	}
	at := func(s *State, group *Group, revision string) Targets {
		for _, pinned := range group.HTTPTriggers {
			if pinned.Spec.FunctionRef.Revision == revision {
				return s.Targets(group, "default", pinned.Spec.FunctionRef)
			}
		}
		return s.Targets(group, "default", v1.FunctionReference{Name: "hello", Revision: revision})
	}
	state := await(func(s *State) bool { return at(s, s.Loose, "good") != nil })
	good, odd := at(state, state.Loose, "good")[0], at(state, state.Loose, "odd")[0]
	if good.Version != "own" || good.Revision != commit || odd.Revision != "" {
		t.Errorf("the pins lead to %+v and %+v", good, odd)
	}
	if served := state.Loose.Pins[hello]; len(served) != 2 {
		t.Errorf("these pins serve: %+v", served)
	}

	candidate, reference := f.helloRelease("next")
	f.create(candidate)
	channel.Spec.Candidate = &reference
	for _, weight := range []int32{10, 50} {
		channel.Spec.CanaryWeight = weight
		f.must(f.cluster.Update(t.Context(), channel))
		await(func(s *State) bool { return s.Channels["main"].CanaryWeight == int(weight) })
	}

	content, err := release.Decode(candidate)
	f.must(err)
	content.Functions[0].Spec.MinInstances = new(int32(2))
	content.Pins = []release.Pin{
		{Namespace: "default", Pin: v1.Pin{Function: "hello", Revision: "v1", Version: "first"}},
	}
	branch, err := release.Encode("feat", "branch", content)
	f.must(err)
	preview := &v1.Channel{ObjectMeta: named("feat"), Spec: v1.ChannelSpec{
		Preview: &v1.ChannelPreview{Host: "feat.localhost"}, Serving: []v1.ReleaseReference{{Name: branch.Name}},
	}}
	f.create(in(f.cluster.Namespace, branch), in(f.cluster.Namespace, preview))
	state = await(func(s *State) bool { return len(s.Previews) == 1 })
	key := v1.PreviewKey(hello, "feat")
	function, group := state.Function(key)
	if function.Key() != key || function.Limits.MinInstances > 0 || helloVersion(state) != "live" {
		t.Errorf("the preview runs %+v, and production %s", function, helloVersion(state))
	}
	if pinned := at(state, group, "v1").Pick(); pinned.Key() != key || pinned.Version != "first" {
		t.Errorf("the preview's pin leads to %+v", pinned.Function)
	}
	f.must(f.cluster.Delete(t.Context(), preview))
	await(func(s *State) bool { return !s.Reachable(key) })
}
