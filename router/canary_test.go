package router

import (
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
)

func named(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "default", Name: name}
}

// rollOut shows the Channel "main" at the next sequence, with a candidate.
func (g *rig) rollOut(serving, candidate *live.Group, weight int) {
	g.sequence++
	g.show(&live.State{Loose: group(""), Channels: map[string]*live.Channel{
		"main": {Sequence: g.sequence, Live: serving, Candidate: candidate, CanaryWeight: weight},
	}})
}

// wantShare checks how often something holds. Chance alone fails it less than once in a hundred million runs.
func wantShare(t *testing.T, what string, percent int, holds func() bool) {
	t.Helper()
	const draws = 10000
	count, p := 0.0, float64(percent)/100
	for range draws {
		if holds() {
			count++
		}
	}
	if math.Abs(count-p*draws) > 6*math.Sqrt(draws*p*(1-p)) {
		t.Errorf("%s: %v of %d, want %d%%", what, count, draws, percent)
	}
}

func TestPartsCanCallACandidate(t *testing.T) {
	serving := group("1", "web /web", "db Internal /db")
	next := group("2", "web /web", "db Internal /db", "a a.example/x", "b b.example/x", "quiet")
	serving.Release, next.Release = "r1", "r2"
	g := start(t, serving)
	g.mirrorAll(serving, next)
	to := func(release string, more ...string) []string {
		return append(more, "X-Gitfn-Channel: main", "X-Gitfn-Release: "+release)
	}
	early := later(func() answer { return g.inside("GET /routes/db?q=1", to("r2")...) })
	g.rollOut(serving, next, 0)
	a := receive(t, early)
	g.wantRouted(a, "db-2", "/db?q=1")
	header := g.seen(a).Header
	if header[protocol.ReleaseHeader] != nil || header.Get("X-Fission-Full-Url") != "/db?q=1" ||
		header.Get(protocol.RevisionHeader) != "2" {
		t.Errorf("the function got %v", header)
	}
	g.wantRouted(g.inside("GET /routes/db", to("r1")...), "db-1", "/db")
	g.wantRouted(g.inside("GET /routes/x", to("r2")...), "a-2", "/x")
	g.wantRouted(g.inside("GET /routes/x", to("r2", "Host: b.example")...), "b-2", "/x")
	g.wantRouted(g.inside("GET /functions/default/quiet/y", to("r2")...), "quiet-2", "/y")
	g.wantError(g.inside("GET /functions/default/quiet"), 404, "default/quiet")
	g.wantError(g.inside("GET /routes/web"), 404, "no route")
	g.wantError(g.inside("GET /routes/web", "X-Gitfn-Release: r2"), 400, protocol.ChannelHeader)

	g.wantRouted(g.get("/web", to("r2", "X-Gitfn-Revision: 2")...), "web-1", "/web")
	g.wantError(g.get("/routes/web", to("r2")...), 404, "no route")
	const caller = "X-Gitfn-Caller: default/web"
	g.wantRouted(g.inside("GET /db", to("r2", caller, "X-Gitfn-Version: web-1")...), "db-1", "/db")
	g.wantError(g.inside("GET /routes/db", to("r2", caller)...), 404, "no route")
	g.wantError(g.inside("GET /counts/main", caller), 404, "no route")
	g.wantRouted(g.inside("GET /db", caller, "X-Gitfn-Revision: 2"), "db-2", "/db")
	g.wantRouted(g.inside("GET /db", caller, "X-Gitfn-Version: web-2"), "db-2", "/db")
}

func TestCanaryTakesItsShareOfItsOwnRoutes(t *testing.T) {
	serving := group("1", "both /both/{id}", "old /old", "docs /docs/*", "form /form")
	next := group("2", "both /both/{key}", "new /new", "docs /docs/*", "page /docs/page", "form GET,POST /form",
		"thief /theirs/x", "squatter shop.example/free", "private Internal /private")
	other := group("9", "team/theirs /theirs/*", "team/shop shop.example/")
	for _, weight := range []int{0, 10, 100} {
		routes := newTable(&live.State{Loose: group(""), Channels: map[string]*live.Channel{
			"main":  {Repository: named("main"), Live: serving, Candidate: next, CanaryWeight: weight},
			"other": {Live: other},
		}}, &table{}, nil)
		version := func(method, host, path string) string {
			if match := routes.match(method, host, path); match.Found {
				return match.Value.targets.Pick().Version
			}
			return ""
		}
		wantShare(t, "a route of both", weight, func() bool { return version("GET", "", "/both/1") == "both-2" })
		if weight == 0 {
			wantShare(t, "a mere candidate's route", 100, func() bool { return version("GET", "", "/new") == "" })
			continue
		}
		for request, want := range map[[3]string]string{
			{"GET", "", "/old"}:              "old-1",
			{"GET", "", "/new"}:              "new-2",
			{"GET", "", "/docs/page"}:        "page-2",
			{"POST", "", "/form"}:            "form-2",
			{"GET", "", "/theirs/x"}:         "theirs-9",
			{"GET", "shop.example", "/free"}: "",
			{"GET", "", "/private"}:          "",
		} {
			wantShare(t, request[2], 100, func() bool { return version(request[0], request[1], request[2]) == want })
		}
		if allow := routes.match("PUT", "", "/form").Allow; !slices.Equal(allow, []string{"GET", "HEAD", "POST"}) {
			t.Errorf("Allow is %v", allow)
		}
	}
}

func TestCanaryIsCountedStepByStep(t *testing.T) {
	serving, next := group("1", "old /old"), group("2", "new /new", "dead /dead", "slow /slow")
	g := start(t, serving)
	g.mirrorAll(serving)
	g.list("new-2", g.instance("new", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "fail" {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	counts := func() protocol.Counts {
		t.Helper()
		all, err := protocol.Router{Client: g.internal}.Counts(t.Context(), "main")
		if err != nil || all[0].Sequence != g.sequence {
			t.Fatalf("%+v, %v; want the sequence %d", all, err, g.sequence)
		}
		return all[0]
	}
	want := func(side map[string]protocol.Count, name string, requests, errors int64) (slowest time.Duration) {
		t.Helper()
		count, timed := side["default/"+name], int64(0)
		for bucket, n := range count.Latency {
			if timed += n; n > 0 {
				slowest = protocol.LatencyBound(bucket)
			}
		}
		if count.Requests != requests || count.Errors != errors || timed != requests {
			t.Fatalf("%s: %+v, want %d requests and %d errors", name, count, requests, errors)
		}
		return slowest
	}
	g.get("/old")
	want(counts().Live, "old", 0, 0)

	g.rollOut(serving, next, 10)
	for _, path := range []string{"/old", "/new", "/new?fail", "/nowhere"} {
		g.get(path)
	}
	g.inside("GET /old", "X-Gitfn-Caller: default/old")
	g.inside("GET /functions/default/old")
	dead := g.getLater("/dead")
	g.awaitWaiting(1)
	g.pool.updates <- protocol.PoolUpdate{Versions: []protocol.Instances{{Version: "dead-2", Failure: "SyntaxError"}}}
	g.wantError(receive(t, dead), 503, "could not start")
	g.sequence-- // A State that changes something else.
	g.rollOut(serving, next, 10)
	first := counts()
	want(first.Live, "old", 2, 0)
	want(first.Canary, "new", 2, 1)
	want(first.Canary, "dead", 1, 1)

	// It waits for an instance, and then in one, while the next step begins.
	// The two sleeps are the latencies that the router is to measure.
	const cold, work = 300 * time.Millisecond, 20 * time.Millisecond
	slow, gt := g.getLater("/slow"), g.gate()
	g.awaitWaiting(1)
	time.Sleep(cold)
	listed := time.Now()
	g.list("slow-2", g.instance("slow", gt.handler("slow")))
	g.wantEntered(gt, "slow/slow")
	g.rollOut(serving, next, 50)
	time.Sleep(work)
	gt.open(1)
	g.wantBody(receive(t, slow), "slow")
	most := time.Since(listed) * 6 / 5 // A bucket's width.
	second := counts()
	want(second.Canary, "new", 0, 0)
	if took := want(second.Canary, "slow", 1, 0); took < work || took > most {
		t.Errorf("the latency is up to %v, want from %v to %v", took, work, most)
	}
}
