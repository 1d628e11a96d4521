package router

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/support/poll"
)

// pod is an instance on TCP that checks its token as the sidecar does. Its token is its ID.
func (g *rig) pod(id string, handler http.HandlerFunc) *instance {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Equal(r.Header[wire.TokenHeader], []string{id}) {
			w.Header().Set(protocol.UndeliveredHeader, "true")
			wire.Fail(w, wire.Errorf(http.StatusUnauthorized, "wrong token"))
			return
		}
		handler(w, r)
	}))
	g.Cleanup(server.Close)
	return &instance{
		Instance: protocol.Instance{ID: id, Network: "tcp", Address: server.Listener.Addr().String(), Token: id},
	}
}

// full is a pod that other routers keep at its limit.
func full(w http.ResponseWriter, r *http.Request) {
	if r.Header[protocol.NoWaitHeader] == nil {
		say("queued")(w, r)
		return
	}
	w.Header().Set(protocol.UndeliveredHeader, "true")
	w.WriteHeader(http.StatusTooManyRequests)
}

var bodySizes = map[string]string{
	"no body": "", "a small body": "small", "a streamed body": strings.Repeat("large", 100_000),
}

func TestAddressThatPassedToAnotherPodIsDeadAndLosesNoRequest(t *testing.T) {
	for name, body := range bodySizes {
		t.Run(name, func(t *testing.T) {
			g := start(t, catchAll())
			stale := g.pod("stranger", say("another function"))
			stale.ID, stale.Token = "gone", "gone"
			g.list("f-1", stale, g.pod("good", mirror))
			got := g.seen(g.send("POST /", strings.NewReader(body), wire.TokenHeader+": forged"))
			if string(got.Body) != body {
				t.Errorf("the function got %d bytes, want %d", len(got.Body), len(body))
			}
			g.awaitTap("the dead pod", func(tap protocol.Tap) bool { return slices.Equal(tap.Dead, []string{"gone"}) })
		})
	}
}

func TestPodThatHasGoneSilentIsDeadAndLosesNoRequest(t *testing.T) {
	g := start(t, catchAll())
	// A listener whose backlog is full drops what comes, as a lost node does.
	listener := listen(t, "tcp", "127.0.0.1:0")
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), 1) }) != nil || err != nil {
		t.Fatal("cannot shorten the backlog:", err)
	}
	for {
		conn, err := net.DialTimeout("tcp", listener.Addr().String(), 500*time.Millisecond)
		if err != nil {
			break
		}
		defer conn.Close()
	}
	silent := &instance{
		Instance: protocol.Instance{ID: "silent", Network: "tcp", Address: listener.Addr().String(), Token: "silent"},
	}
	g.list("f-1", silent, g.pod("good", say("hello")))
	g.wantBody(g.send("POST /", strings.NewReader("body")), "hello")
	g.awaitTap("the dead pod", func(tap protocol.Tap) bool { return slices.Equal(tap.Dead, []string{"silent"}) })
}

func TestFunctionsOwn401And429AreAnswers(t *testing.T) {
	g := start(t, catchAll())
	var calls atomic.Int32
	statuses := []int{http.StatusUnauthorized, http.StatusTooManyRequests}
	g.list("f-1", g.pod("p", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(statuses[calls.Add(1)-1]) }))
	for _, want := range statuses {
		if a := g.send("POST /", strings.NewReader("once")); a.status != want {
			t.Errorf("got %d (%v), want %d", a.status, a.err, want)
		}
	}
}

func TestRequestPassesOverAPodThatOtherRoutersHaveFilled(t *testing.T) {
	for name, body := range bodySizes {
		t.Run(name, func(t *testing.T) {
			g := start(t, catchAll(oneAtATime), func(_ *Config, p *timeouts) { p.freePod = generous })
			older := g.pod("older", full)
			g.list("f-1", older)
			result := later(func() answer { return g.send("POST /", strings.NewReader(body)) })
			g.awaitTap("a request that waits", func(tap protocol.Tap) bool {
				return len(tap.Dead) == 0 && len(tap.Versions) == 1 &&
					tap.Versions[0].Demand == 1 && tap.Versions[0].Waiting == 1
			})
			g.list("f-1", older, g.pod("newer", mirror))
			if got := g.seen(receive(t, result)); string(got.Body) != body {
				t.Errorf("the function got %d bytes, want %d", len(got.Body), len(body))
			}
		})
	}
}

func TestRequestQueuesInAPodThatStaysFull(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	g.list("f-1", g.pod("p", full))
	g.wantBody(g.get("/"), "queued")
}

func TestRequestWaitsWhilePoolmgrIsAwayAndTheNextHearsOfIt(t *testing.T) {
	g := start(t, catchAll())
	g.pool.away.Store(true)
	select {
	case g.pool.hangUp <- struct{}{}:
	case <-time.After(100 * time.Millisecond): // The router had not connected yet.
	}
	result := g.getLater("/")
	g.awaitWaiting(1)
	g.pool.away.Store(false)
	g.pool.updates <- protocol.PoolUpdate{Full: true}
	g.awaitUse(1, 1)
	g.list("f-1", g.pod("p", say("cold")))
	g.wantBody(receive(t, result), "cold")
}

func TestPodsTokenIsGoodOnlyForItsOwnFunctionsCalls(t *testing.T) {
	commit := group("1", "web /web", "db Internal /db")
	g := start(t, commit)
	g.mirrorAll(commit)
	call := func(scope wire.Scope, path string, headers ...string) answer {
		return read(g.pipe.RoundTrip(build("http://router", "GET "+path, nil,
			append(headers, wire.TokenHeader+": "+wire.Delegate(partsToken, scope))...)))
	}
	web := wire.Scope{Caller: "default/web"}
	got := g.seen(call(web, "/db", "X-Gitfn-Caller: default/db",
		"X-Gitfn-Channel: main", "X-Gitfn-Sequence: 99", "X-Fission-Timer-Name: t"))
	if got.Header.Get(protocol.CallerHeader) != "default/web" ||
		got.Header["X-Fission-Timer-Name"] != nil || got.Header[wire.TokenHeader] != nil {
		t.Errorf("the function got %v", got.Header)
	}
	g.wantError(call(web, "/functions/default/db"), http.StatusNotFound, "no route")
	g.wantError(call(web, "/channels/main/0"), http.StatusNotFound, "no route")
	g.wantError(call(wire.Scope{Caller: "other/web"}, "/db", "X-Gitfn-Caller: default/web"),
		http.StatusForbidden, "can call no route")
	if a := call(wire.Scope{Build: "default"}, "/db", "X-Gitfn-Caller: default/web"); a.status != http.StatusForbidden {
		t.Errorf("a build's token got %d, want 403", a.status)
	}
}

func TestRouterIsReadyWithATableAndPoolmgrsList(t *testing.T) {
	for name, tc := range map[string]struct {
		wait        time.Duration
		first, last func(*rig)
	}{
		"the list comes last":  {time.Hour, func(g *rig) { g.flip(catchAll()) }, func(g *rig) { g.list("f-1") }},
		"the table comes last": {time.Hour, func(g *rig) { g.list("f-1") }, func(g *rig) { g.flip(catchAll()) }},
		"poolmgr stays away":   {time.Millisecond, func(*rig) {}, func(g *rig) { g.flip(catchAll()) }},
	} {
		t.Run(name, func(t *testing.T) {
			ready, announce := context.WithCancel(t.Context())
			g := start(t, nil, func(c *Config, p *timeouts) { c.Ready, p.pool = announce, tc.wait })
			tc.first(g)
			// The router must not become ready, so there is nothing to wait for.
			if time.Sleep(50 * time.Millisecond); ready.Err() != nil {
				t.Fatal("ready too early")
			}
			tc.last(g)
			receive(t, ready.Done())
		})
	}
}

func TestLeavingRouterGoesOnServingAndAsksCallersToClose(t *testing.T) {
	g := start(t, catchAll(), func(c *Config, _ *timeouts) { c.Notice = 3 * time.Second })
	g.serve(say("hello"))
	const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	kept := g.dial(request)
	g.wantBody(kept.answer(), "hello")
	g.stop()
	poll.Until(t, "a kept connection is asked to close", func() bool {
		kept.write(request)
		resp, err := http.ReadResponse(kept.reader, nil)
		g.wantBody(read(resp, err), "hello")
		return resp.Close
	})
	if _, err := kept.reader.ReadByte(); err != io.EOF {
		t.Errorf("after that answer came %v, want the end", err)
	}
	g.wantBody(g.dial(request).answer(), "hello")
}
