package router

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/poll"
)

// sole makes the router that of `gitfn up`, with little patience for anything but calls.
func sole(c *Config, p *timeouts) {
	c.Sole, p.stream, p.drain = true, 100*time.Millisecond, 100*time.Millisecond
}

// stopSole stops the router, and returns once it knows of that.
func (g *rig) stopSole() {
	g.stop()
	poll.Until(g, "callers are asked to close", func() bool {
		resp, err := g.client.Do(g.request("GET /quick", nil))
		g.wantBody(read(resp, err), "quick")
		return resp.Close
	})
}

func TestSoleRouterServesNewCallersUntilItsOpenCallsEnd(t *testing.T) {
	g := start(t, group("1", "f /f", "quick /quick", "cold /cold"), sole)
	gt := g.gate()
	g.serve(gt.handler("f"))
	g.list("quick-1", g.instance("quick", say("quick")))
	running := g.getLater("/f")
	g.wantEntered(gt, "f/f")
	g.stopSole()

	// The router must not stop, so there is nothing to wait for. One that ignored the open
	// call would be gone after this time.
	time.Sleep(2 * time.Second)
	cold := g.getLater("/cold")
	g.awaitWaiting(1)
	g.list("cold-1", g.instance("cold", say("cold")))
	g.wantBody(receive(t, cold), "cold")
	g.wantBody(g.inside("GET /functions/default/quick"), "quick")

	// A call that came after the signal does not hold up the stop.
	g.list("cold-1", g.instance("stuck", g.gate().handler("stuck")))
	poll.Until(t, "a late call is stuck", func() bool {
		select {
		case <-g.getLater("/cold"):
			return false
		case <-time.After(time.Second):
			return true
		}
	})
	gt.open(1)
	g.wantBody(receive(t, running), "f")
	receive(t, g.stopped)
}

func TestSoleRouterCutsStreamsAfterTheirTime(t *testing.T) {
	g := start(t, group("1", "f /*", "quick /quick"), sole, func(_ *Config, p *timeouts) { p.drain = time.Hour })
	gt := g.gate()
	g.list("quick-1", g.instance("quick", say("quick")))
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/socket":
			echoSocket(w, r)
			return
		case "/later":
			gt.handler("f")(w, r)
		default:
			fmt.Fprint(w, "f")
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	socket := g.openSocket()
	events, err := g.client.Do(g.request("GET /events", nil))
	answeredLater := g.getLater("/later")
	g.wantEntered(gt, "f/later")
	g.stopSole()
	gt.open(1)
	receive(t, g.stopped)
	for _, a := range []answer{read(events, err), receive(t, answeredLater)} {
		if a.body != "f" || a.err == nil {
			t.Errorf("got %+v, want a stream that is cut", a)
		}
	}
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the WebSocket is still open")
	}
}
