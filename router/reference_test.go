package router

import (
	"math"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestWeightsShareCallsInProportion(t *testing.T) {
	commit := group("1", "a /", "b", "c")
	for name, tc := range map[string]struct {
		weights map[string]int32
		toA     int
	}{
		"in proportion":          {map[string]int32{"a": 1, "b": 2, "c": 1}, 25},
		"zero gets nothing":      {map[string]int32{"a": 0, "b": 1}, 0},
		"the missing are passed": {map[string]int32{"a": 3, "b": 7, "nobody": 90}, 30},
		"the sum can be large":   {map[string]int32{"a": math.MaxInt32, "b": math.MaxInt32}, 50},
	} {
		commit.HTTPTriggers[0].Spec.FunctionRef = v1.FunctionReference{Weights: tc.weights}
		routes := newTable(&live.State{
			Loose: group(""), Channels: map[string]*live.Channel{"main": {Live: commit}},
		}, &table{}, nil)
		wantShare(t, name, tc.toA, func() bool { return routes.match("GET", "", "/").Value.targets.Pick().Name == "a" })
	}
}

func TestPinsServeRoutesAndTriggers(t *testing.T) {
	old, commit := group("0", "gone", "web"), group("1", "web /pinned", "db Internal /db")
	commit.HTTPTriggers[0].Spec.FunctionRef.Revision = "v1.0"
	commit.Pins = map[types.NamespacedName][]live.Pin{
		named("web"): {
			{
				Pin:  v1.Pin{Function: "web", Revision: "v1.0", Version: "web-0", Commit: "0"},
				Runs: old.Functions[named("web")],
			},
		},
		named("gone"): {{Pin: v1.Pin{Function: "gone", Version: "gone-0"}, Runs: old.Functions[named("gone")]}},
	}
	g := start(t, commit)
	g.mirrorAll(old, commit)
	a := g.get("/pinned")
	if g.wantRouted(a, "web-0", "/pinned"); a.header.Get(protocol.RevisionHeader) != "0" {
		t.Errorf("the answer has %v", a.header)
	}
	trigger := func(reference string) answer {
		return g.inside("GET /functions/default/db/x", "X-Gitfn-Channel: main",
			"X-Gitfn-Sequence: 1", "X-Gitfn-Reference: "+reference)
	}
	g.wantRouted(trigger(`{"name":"web"}`), "web-1", "/x")
	g.wantRouted(trigger(`{"name":"web","revision":"v1.0"}`), "web-0", "/x")
	g.wantRouted(trigger(`{"weights":{"db":0,"web":1}}`), "web-1", "/x")
	a = trigger(`{"name":"gone","version":"gone-0"}`)
	if g.wantRouted(a, "gone-0", "/x"); a.header[protocol.RevisionHeader] != nil ||
		g.seen(a).Header[protocol.ReferenceHeader] != nil {
		t.Errorf("the answer has %v, and the request %v", a.header, g.seen(a).Header)
	}
	g.wantRouted(g.inside("GET /db", "X-Gitfn-Caller: default/gone"), "db-1", "/db")

	a = trigger(`{"name":"web","version":"gone-0"}`)
	if g.wantError(a, 404, "default/web at gone-0"); a.header.Get(protocol.UndeliveredHeader) == "" {
		t.Error("the trigger would not send the call again")
	}
	g.wantError(trigger(`{"name":"gone"}`), 404, "default/gone")
	g.wantError(trigger(`{`), 400, protocol.ReferenceHeader)
}
