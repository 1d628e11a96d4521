package router

import (
	"net/http"
	"net/url"
	"testing"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/poll"
)

func onHost(host string) *v1.ChannelPreview { return &v1.ChannelPreview{Host: host} }

func TestPreviewHasItsHostToItself(t *testing.T) {
	production := group("1", "web /web", "only /only", "db Internal /db", "shop shop.example/")
	branch := group("2", "web shop.example/web", "db Internal /db", "new /new")
	for _, function := range branch.Functions {
		function.Preview = "feat"
	}
	behind := &http.Server{Handler: say("fallback")}
	listener := listen(t, "tcp", "127.0.0.1:0")
	go func() { _ = behind.Serve(listener) }()
	defer behind.Close()
	g := start(t, nil, func(cfg *Config, _ *timeouts) {
		cfg.Fallback = &url.URL{Scheme: "http", Host: listener.Addr().String()}
	})
	g.mirrorAll(production, branch)
	show := func(previews map[string]*live.Channel) {
		g.show(&live.State{
			Loose: group(""),
			Channels: map[string]*live.Channel{
				"main": {Live: production, PreviewDomain: "localhost"}, "other": {PreviewDomain: "example"},
			},
			Previews: previews,
		})
	}
	previews := map[string]*live.Channel{
		"feat": {Sequence: 3, Live: branch, Preview: onHost("feat.localhost")},
		"shop": {Live: group("3", "shop /"), Preview: onHost("shop.example")},
		"soon": {Preview: onHost("soon.localhost")},
	}
	show(previews)

	const host = "Host: Feat.localhost:8888"
	a := g.get("/web", host)
	if g.wantRouted(a, "web-2", "/web"); g.seen(a).Header.Get("X-Fission-Function-Name") != "web" {
		t.Errorf("the function got %v", g.seen(a).Header)
	}
	g.wantError(g.get("/only", host), 404, "no route")
	g.wantError(g.get("/db", host), 404, "no route")
	g.wantError(g.get("/web", "Host: soon.localhost"), 404, "no route")
	g.wantRouted(g.get("/", "Host: shop.example"), "shop-1", "/")
	g.wantRouted(g.get("/web", "Host: shop.example"), "web-1", "/web")
	g.wantBody(g.get("/new"), "fallback")

	const inPreview, inProduction = "X-Gitfn-Caller: default/web@feat", "X-Gitfn-Caller: default/web"
	g.wantRouted(g.inside("GET /db", inPreview, "X-Gitfn-Revision: 1"), "db-2", "/db")
	g.wantError(g.inside("GET /only", inPreview), 404, "no route")
	g.wantRouted(g.inside("GET /db", inProduction, "X-Gitfn-Revision: 2", "X-Gitfn-Version: web-2", host),
		"db-1", "/db")
	g.wantError(g.inside("GET /new", inProduction, host), 404, "no route")

	if err := (protocol.Router{Client: g.internal}).AwaitSequence(t.Context(), "feat", 3); err != nil {
		t.Error(err)
	}
	g.wantRouted(g.inside("GET /functions/default/db@feat"), "db-2", "/")
	g.wantRouted(g.inside("GET /functions/default/db", "X-Gitfn-Channel: feat"), "db-2", "/")
	g.wantError(g.inside("GET /functions/default/only", "X-Gitfn-Channel: feat"), 404, "default/only")
	g.wantError(g.inside("GET /functions/default/only@feat"), 404, "default/only@feat")
	g.wantError(g.inside("GET /functions/default/db", `X-Gitfn-Reference: {"name":"db@feat"}`), 404, "db@feat")
	poll.Until(t, "the preview has series of its own", func() bool {
		return g.measured("gitfn_requests_total")["200,web@feat,default"] == 1
	})

	g.wantError(g.get("/web", "Host: typo.localhost"), 404, "no preview")
	for _, other := range []string{"localhost", "a.b.localhost", "ungranted.example"} {
		g.wantRouted(g.get("/web", "Host: "+other), "web-1", "/web")
	}

	show(nil)
	g.wantError(g.get("/web", host), 404, "no preview")
	g.wantError(g.inside("GET /db", inPreview), 403, "default/web@feat")
	g.wantError(g.inside("GET /functions/default/db@feat"), 404, "default/db@feat")
	if n := g.measured("gitfn_requests_total")["200,web@feat,default"]; n > 0 {
		t.Error("the preview's series have outlived it")
	}
	show(previews)
	g.wantRouted(g.get("/web", host), "web-2", "/web")
}
