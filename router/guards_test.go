package router

import (
	"net/http"
	"slices"
	"testing"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/poll"
)

func guarded(guards v1.Guards) *live.Group {
	commit := group("1", "f GET,PUT /a", "open POST /a", "own OPTIONS /b")
	commit.HTTPTriggers[0].Spec.Guards = guards
	return commit
}

func (g *rig) wantHeaders(a answer, status int, headers map[string][]string) {
	g.Helper()
	for name, want := range headers {
		if a.status != status || !slices.Equal(a.header[name], want) {
			g.Errorf("got %d with %s: %q, want %d with %q", a.status, name, a.header[name], status, want)
		}
	}
}

func TestCORS(t *testing.T) {
	commit := guarded(v1.Guards{
		CORS: &v1.CORS{
			AllowOrigins:     []string{"HTTPS://shop.example:443", "https://*.try.example"},
			AllowHeaders:     []string{"X-Cart"},
			AllowCredentials: true,
		},
		RateLimit: &v1.RateLimit{Requests: 2, Per: "1000h"},
	})
	g := start(t, commit)
	const (
		allowed = "Access-Control-Allow-Origin"
		shop    = "Origin: https://shop.example"
		asks    = "Access-Control-Request-Method: "
	)

	// No instance exists yet, and preflights spend no budget.
	for _, origin := range []string{"https://shop.example", "https://a.try.example", "https://a.b.try.example"} {
		g.wantHeaders(g.send("OPTIONS /a", nil, "Origin: "+origin, asks+"PUT"),
			http.StatusNoContent, map[string][]string{
				allowed:                            {origin},
				"Access-Control-Allow-Methods":     {"GET, PUT"},
				"Access-Control-Allow-Headers":     {"Content-Type, X-Cart"},
				"Access-Control-Allow-Credentials": {"true"},
				"Access-Control-Max-Age":           {"600"},
				"Vary":                             {"Origin"},
			})
	}
	for _, origin := range []string{
		"null", "http://shop.example", "https://shop.example.evil",
		"https://try.example", "https://xtry.example", "https://evil/.try.example",
	} {
		g.wantHeaders(g.send("OPTIONS /a", nil, "Origin: "+origin, asks+"PUT"),
			http.StatusForbidden, map[string][]string{allowed: nil})
	}
	// The route for POST has no CORS, and must not borrow its neighbour's.
	g.wantHeaders(g.send("OPTIONS /a", nil, shop, asks+"POST"),
		http.StatusMethodNotAllowed, map[string][]string{allowed: nil})
	g.wantHeaders(g.send("DELETE /a", nil, shop), http.StatusMethodNotAllowed, map[string][]string{
		allowed: {"https://shop.example"},
	})

	g.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(allowed, "*")
		w.Header().Set("Vary", "Accept")
	})
	g.list("own-1", g.instance("own", say("mine")))
	g.wantBody(g.send("OPTIONS /b", nil, shop, asks+"GET"), "mine")
	g.wantHeaders(g.get("/a", shop), http.StatusOK, map[string][]string{
		allowed: {"https://shop.example"}, "Vary": {"Accept", "Origin"},
	})
	g.wantHeaders(g.get("/a", "Origin: https://evil.example"), http.StatusOK, map[string][]string{allowed: nil})

	g.flip(guarded(commit.HTTPTriggers[0].Spec.Guards))
	refused := g.get("/a", shop)
	g.wantError(refused, http.StatusTooManyRequests, "rate limit of 2 per 1000h")
	g.wantHeaders(refused, http.StatusTooManyRequests, map[string][]string{
		allowed: {"https://shop.example"}, "Access-Control-Expose-Headers": {"Retry-After, X-Request-Id"},
	})
	if wait := refused.header.Get("Retry-After"); len(wait) != len("1800000") {
		t.Errorf("Retry-After is %s, want about 500 hours", wait)
	}
	g.wantBody(g.inside("GET /a", "X-Gitfn-Caller: default/open"), "")
}

func trusting(proxies string) func(*Config, *timeouts) {
	return func(cfg *Config, _ *timeouts) {
		if err := cfg.Proxies.Set(proxies); err != nil {
			panic(err)
		}
	}
}

func TestTrustedProxies(t *testing.T) {
	g := start(t, catchAll(), trusting("127.0.0.1, 10.0.0.0/8"))
	g.serve(mirror)
	for chain, want := range map[string]string{
		"192.0.2.1": "192.0.2.1", "6.6.6.6, 192.0.2.1, 10.1.1.1": "192.0.2.1", "[2001:db8::1]:443": "2001:db8::1",
		"::ffff:192.0.2.1": "192.0.2.1", "6.6.6.6, unknown, 10.1.1.1": "10.1.1.1", "": "127.0.0.1",
	} {
		got := g.seen(g.get("/", "X-Forwarded-For: "+chain)).Header["X-Forwarded-For"]
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %q, want %s", chain, got, want)
		}
	}
	got := g.seen(g.get("/", "X-Forwarded-For: 6.6.6.6", "X-Forwarded-For: 192.0.2.2",
		"X-Forwarded-Proto: https", "X-Forwarded-Host: forged, shop.example")).Header
	if got.Get("X-Forwarded-For") != "192.0.2.2" || got.Get("X-Forwarded-Proto") != "https" ||
		got.Get("X-Forwarded-Host") != "shop.example" {
		t.Errorf("got %v", got)
	}
}

func TestOnlyATrustedProxyNamesWhoseBudgetIsSpent(t *testing.T) {
	for proxies, want := range map[string]int{"127.0.0.0/8": http.StatusOK, "10.0.0.0/8": http.StatusTooManyRequests} {
		t.Run(proxies, func(t *testing.T) {
			g := start(t, guarded(v1.Guards{RateLimit: &v1.RateLimit{Requests: 1, Per: "1000h"}}), trusting(proxies))
			g.serve(mirror)
			first := g.seen(g.get("/a", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https"))
			if believed := first.Header.Get("X-Forwarded-Proto") == "https"; believed != (want == http.StatusOK) {
				t.Errorf("the function got %v", first.Header)
			}
			g.wantError(g.get("/a", "X-Forwarded-For: 192.0.2.1"), http.StatusTooManyRequests, "rate limit")
			if got := g.get("/a", "X-Forwarded-For: 192.0.2.2"); got.status != want {
				t.Errorf("another client got %d, want %d", got.status, want)
			}
		})
	}
}

// keyless can get no keys, and finds that out without a connection: plain HTTP needs a grant.
var keyless = v1.Guards{Auth: &v1.Auth{JWT: &v1.JWT{JWKSURL: "http://127.0.0.1:1/keys"}}}

// anyToken parses, so that keys are needed to judge it.
const anyToken = "Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.e30.c2ln"

func TestNoKindOfRequestGetsPastAuth(t *testing.T) {
	commit := group("1", "f GET,OPTIONS /exact", "below GET /below/*", "split /split")
	commit.HTTPTriggers[2].Spec.FunctionRef = v1.FunctionReference{Weights: map[string]int32{"f": 1, "below": 1}}
	for _, trigger := range commit.HTTPTriggers {
		trigger.Spec.Guards = keyless
	}
	g := start(t, nil)
	g.mirrorAll(commit)
	g.show(&live.State{
		Loose: group(""), Channels: map[string]*live.Channel{"main": {Live: commit}},
		Previews: map[string]*live.Channel{"try": {Live: new(*commit), Preview: onHost("try.localhost")}},
	})
	for _, line := range []string{
		"GET /exact", "HEAD /exact", "OPTIONS /exact", "GET /%65xact",
		"GET /below/", "HEAD /below/a/../b", "GET /split",
	} {
		for _, headers := range [][]string{
			nil, {"Host: try.localhost"}, {"Connection: Upgrade", "Upgrade: websocket"},
			{"Origin: https://a.example", "Access-Control-Request-Method: GET"},
			{"X-Gitfn-Subject: ada"}, {"X-Gitfn-Caller: default/f"},
		} {
			if a := g.send(line, nil, headers...); a.status != http.StatusUnauthorized {
				t.Errorf("%s with %q: got %d (%v)", line, headers, a.status, a.err)
			}
			if a := g.send(line, nil, append(headers, anyToken)...); a.status != http.StatusServiceUnavailable {
				t.Errorf("%s with %q and a token: got %d (%v)", line, headers, a.status, a.err)
			}
		}
	}
}

func TestACanaryIsBlamedForMissingKeysAndNotForStrangers(t *testing.T) {
	serving, next := group("1", "f /a"), group("2", "f /a")
	next.HTTPTriggers[0].Spec.Guards = keyless
	g := start(t, serving)
	g.mirrorAll(serving, next)
	g.rollOut(serving, next, 0)
	g.wantRouted(g.get("/a"), "f-1", "/a")

	g.rollOut(serving, next, 100)
	g.wantError(g.get("/a"), http.StatusUnauthorized, "needs a token")
	g.wantError(g.get("/a", anyToken), http.StatusServiceUnavailable, "keys are not available")
	counts, err := protocol.Router{Client: g.internal}.Counts(t.Context(), "main")
	if err != nil {
		t.Fatal(err)
	}
	if count := counts[0].Canary["default/f"]; count.Requests != 1 || count.Errors != 1 || len(counts[0].Live) > 0 {
		t.Errorf("got %+v, want the 503 alone", counts)
	}
	poll.Until(t, "the refusals count under their function", func() bool {
		requests := g.measured("gitfn_requests_total")
		return requests["401,f,default"] == 1 && requests["503,f,default"] == 1
	})
}

func TestBothSidesOfACanaryShareABudget(t *testing.T) {
	limited := v1.Guards{RateLimit: &v1.RateLimit{Requests: 1, Per: "1000h"}}
	serving, next := guarded(limited), guarded(limited)
	g := start(t, serving)
	g.serve(say("yes"))
	g.wantBody(g.get("/a"), "yes")
	g.rollOut(serving, next, 100)
	g.wantError(g.get("/a"), http.StatusTooManyRequests, "rate limit")
}
