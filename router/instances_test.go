package router

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/poll"
)

// bodies has one of each way in which a body travels.
func bodies(text string) []io.Reader {
	return []io.Reader{strings.NewReader(text), io.MultiReader(strings.NewReader(text))}
}

func echoWhole(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(see(r).Body) }

func TestLeastBusyInstanceWinsAndThenTheOldest(t *testing.T) {
	g := start(t, catchAll())
	gt := g.gate()
	g.list("f-1", g.instance("a", gt.handler("a")), g.instance("b", gt.handler("b")))
	var open []<-chan answer
	for _, want := range []string{"a/", "b/", "a/", "b/"} {
		open = append(open, g.getLater("/"))
		g.wantEntered(gt, want)
	}
	g.awaitUse(4, 0, "a", "b")
	gt.open(len(open) + 20)
	for _, a := range open {
		receive(t, a)
	}
	for range 20 {
		g.wantBody(g.get("/"), "a")
	}
}

func TestRequestsWaitInOrderUpToTheLimit(t *testing.T) {
	g := start(t, catchAll(oneAtATime), func(c *Config, _ *timeouts) { c.Limits.Waiting = 3 })
	gt := g.gate()
	for n := range 3 {
		g.getLater(fmt.Sprint("/", n))
		g.awaitWaiting(float64(n + 1))
	}
	g.awaitUse(3, 3)
	a := g.get("/")
	if g.wantError(a, 429, "limit of 3"); a.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	first := g.serve(gt.handler("a"))
	g.wantEntered(gt, "a/0")
	g.awaitUse(3, 2, "i")
	gt.open(1)
	g.wantEntered(gt, "a/1")
	g.list("f-1", first, g.instance("b", gt.handler("b")))
	g.wantEntered(gt, "b/2")
}

func TestWaitingIsBounded(t *testing.T) {
	g := start(t, catchAll(oneAtATime, briefTimeout), func(_ *Config, p *timeouts) { p.instance = 0 })
	g.wantError(g.get("/"), 503, "no instance of the function started within 1s")
	g.serve(echoSocket)
	g.openSocket()
	g.wantError(g.get("/"), 429, "became free within 1s")
	g.awaitWaiting(0)
}

func TestCallerThatGivesUpWaitingIsNeverSent(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	caller := g.dial("POST /gone HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nhi")
	g.awaitWaiting(1)
	caller.Close()
	g.awaitWaiting(0)
	gt := g.gate()
	g.serve(gt.handler("f"))
	g.getLater("/next")
	g.wantEntered(gt, "f/next")
}

func TestFailureToStartShowsItsCauseOnlyInside(t *testing.T) {
	g := start(t, catchAll())
	public, inside := g.getLater("/"), later(func() answer { return g.inside("GET /functions/default/f") })
	g.awaitWaiting(2)
	g.pool.updates <- protocol.PoolUpdate{
		Versions: []protocol.Instances{{Version: "f-1", Failure: "Traceback: no module db"}},
	}
	a := receive(t, public)
	if g.wantError(a, 503, "could not start"); strings.Contains(a.body, "Traceback") || !g.log.has("Traceback") {
		t.Errorf("the public got %s, and the log %q", a.body, g.log.text)
	}
	a = receive(t, inside)
	if g.wantError(a, 503, "Traceback: no module db"); a.header.Get(protocol.UndeliveredHeader) == "" {
		t.Error("the error is not marked as undelivered")
	}
	g.serve(say("mended"))
	g.wantBody(g.get("/"), "mended")
}

func TestWarmTrafficSurvivesPoolmgr(t *testing.T) {
	g := start(t, catchAll())
	old := g.serve(say("old"))
	g.wantBody(g.get("/"), "old")
	g.pool.away.Store(true)
	g.pool.hangUp <- struct{}{}
	poll.Until(t, "the router has failed to reconnect twice", func() bool {
		g.wantBody(g.get("/"), "old")
		return g.pool.refusedWatches.Load() >= 2
	})
	g.pool.away.Store(false)
	g.pool.updates <- protocol.PoolUpdate{Full: true}
	g.list("f-1", g.instance("new", say("new")))
	poll.Until(t, "the new instance answers", func() bool { return g.get("/").body == "new" })
	poll.Until(t, "the old one has no connection", func() bool { return old.connected.Load() == 0 })
}

func TestWithdrawnInstanceFinishesItsRequests(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	gt := g.gate()
	old := g.serve(gt.handler("old"))
	open := g.getLater("/")
	g.wantEntered(gt, "old/")
	g.list("f-1", g.instance("new", say("new")))
	// With the old instance busy, this waits for the update or follows it.
	g.wantBody(g.get("/"), "new")
	gt.open(1)
	g.wantBody(receive(t, open), "old")
	poll.Until(t, "the old one has no connection", func() bool { return old.connected.Load() == 0 })
}

func TestUnsentRequestGoesElsewhereWithItsWholeBody(t *testing.T) {
	g := start(t, catchAll())
	alive := g.instance("alive", echoWhole)
	for n, text := range []string{"small", strings.Repeat("large ", 100_000)} {
		for m, body := range bodies(text) {
			dying := g.instance(fmt.Sprint("dying", n, m), say("dying"))
			g.list("f-1", dying)
			poll.Until(t, "the instance has a kept connection", func() bool { return g.get("/").body == "dying" })
			dying.server.Close()
			result := later(func() answer { return g.send("POST /", body) })
			g.awaitTap("the death", func(tap protocol.Tap) bool { return slices.Equal(tap.Dead, []string{dying.ID}) })
			g.list("f-1", dying, alive)
			g.wantBody(receive(t, result), text)
		}
	}
}

func TestRequestThatMayHaveRunIsNeverRepeated(t *testing.T) {
	g := start(t, catchAll())
	var runs atomic.Int32
	g.serve(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			runs.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	for _, method := range []string{"GET", "POST"} {
		g.wantBody(g.get("/"), "")
		g.wantError(g.send(method+" /crash", nil, "Idempotency-Key: 1"), 502, "died")
	}
	a := g.inside("GET /functions/default/f/crash")
	if g.wantError(a, 502, "died"); a.header.Get(protocol.UndeliveredHeader) != "" || runs.Load() != 3 {
		t.Errorf("3 requests ran %d times, and the last has the headers %v", runs.Load(), a.header)
	}
}

func TestConnectionThatTheRuntimeClosedCausesNo502(t *testing.T) {
	g := start(t, catchAll())
	// Over TCP, unlike a unix socket, a write to a closed connection succeeds.
	listener, closed := listen(t, "tcp", "127.0.0.1:0"), make(chan struct{}, 10)
	server := &http.Server{Handler: http.HandlerFunc(echoWhole), IdleTimeout: 10 * time.Millisecond}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	go func() { _ = server.Serve(listener) }()
	g.list("f-1", &instance{Instance: protocol.Instance{ID: "i", Network: "tcp", Address: listener.Addr().String()}})
	for _, body := range append(bodies("order"), bodies("order")...) {
		g.wantBody(g.send("POST /", body), "order")
		receive(t, closed)
	}
}

func TestConnectionsAreReusedButNotKeptForLong(t *testing.T) {
	g := start(t, catchAll())
	gt := g.gate()
	i := g.serve(gt.handler("f"))
	for range 10 {
		var wave []<-chan answer
		for range 20 {
			wave = append(wave, g.getLater("/"))
			g.wantEntered(gt, "f/")
		}
		gt.open(20)
		for _, a := range wave {
			g.wantBody(receive(t, a), "f")
		}
	}
	if n := i.dialled.Load(); n > 100 {
		t.Errorf("200 requests in waves of 20 dialled %d times", n)
	}
	poll.Until(t, "idle connections are closed", func() bool { return i.connected.Load() == 0 })
}

func TestInstanceThatTimesOutIsReportedAndAvoided(t *testing.T) {
	g := start(t, catchAll(impatient))
	gt := g.gate()
	stuck := g.serve(gt.handler("stuck"))
	a := g.get("/")
	if g.wantError(a, 504, "200ms"); a.header.Get(protocol.RevisionHeader) != "1" {
		t.Errorf("the error has the headers %v", a.header)
	}
	g.awaitTap("the overdue instance", func(tap protocol.Tap) bool { return slices.Equal(tap.Overdue, []string{"i"}) })
	g.flip(catchAll())
	next := g.getLater("/")
	g.awaitWaiting(1)
	g.list("f-1", stuck, g.instance("new", say("new")))
	g.wantBody(receive(t, next), "new")
}

func TestSlowCallerIsNotTheInstancesFault(t *testing.T) {
	g := start(t, catchAll(impatient))
	g.serve(echoWhole)
	for _, framing := range []string{"Content-Length: 10", "Content-Length: 1000000", "Transfer-Encoding: chunked"} {
		caller := g.dial("POST / HTTP/1.1\r\nHost: x\r\n" + framing + "\r\n\r\n")
		g.wantError(caller.answer(), 408, "did not arrive")
		caller.Close()
	}
	g.flip(catchAll())
	g.wantBody(g.get("/"), "")
}

func TestInstanceStaysBusyWithACallerThatLeft(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	gt := g.gate()
	deaf := g.serve(gt.handler("deaf"))
	caller := g.dial("GET /first HTTP/1.1\r\nHost: x\r\n\r\n")
	g.wantEntered(gt, "deaf/first")
	caller.Close()
	// Two reports later, the router has long noticed.
	g.awaitUse(1, 0, "i")
	g.awaitUse(1, 0, "i")
	next := g.getLater("/second")
	g.awaitUse(2, 1, "i")
	g.list("f-1", deaf, g.instance("new", say("new")))
	g.wantBody(receive(t, next), "new")
	gt.open(2)
	poll.Until(t, "the first call is counted", func() bool {
		return g.measured("gitfn_requests_total")["499,f,default"] == 1
	})
	g.wantBody(g.get("/"), "deaf")
}

func TestFunctionHearsThatItsCallerLeft(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	events := make(chan string, 2)
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stream" {
			_ = http.NewResponseController(w).Flush()
		}
		events <- "entered"
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		events <- "cancelled"
	})
	for _, head := range []string{
		"GET / HTTP/1.1", "GET /stream HTTP/1.1", "POST / HTTP/1.1\r\nTransfer-Encoding: chunked",
	} {
		caller := g.dial(head + "\r\nHost: x\r\n\r\n")
		receive(t, events)
		caller.Close()
		receive(t, events)
	}
}

func TestBrokenAnswersAre502(t *testing.T) {
	g := start(t, catchAll())
	listener := listen(t, "unix", filepath.Join(g.sockets, "raw"))
	answers := make(chan string, 1)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, <-answers)
			defer conn.Close()
		}
	}()
	g.list("f-1", &instance{Instance: protocol.Instance{ID: "raw", Network: "unix", Address: listener.Addr().String()}})
	for _, text := range []string{
		"secret stack trace\r\n", "HTTP/1.1 042 Odd\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		"HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 2<<20) + "\r\n\r\n",
	} {
		answers <- text
		g.wantError(g.get("/"), 502, "no valid answer; its log has the cause")
	}
	// What follows an answer must never be taken for the next caller's.
	for range 2 {
		answers <- "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nmineHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
		g.wantBody(g.get("/"), "mine")
	}
}
