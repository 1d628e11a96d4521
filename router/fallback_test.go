package router

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"
)

// startWithFallback runs a router with the routes GET /new and Internal /db, in front of a server.
func startWithFallback(t *testing.T, handler http.HandlerFunc) (*rig, *httptest.Server) {
	old := httptest.NewServer(handler)
	t.Cleanup(old.Close)
	commit := group("1", "new GET /new", "db Internal /db")
	g := start(t, commit, func(c *Config, _ *timeouts) {
		c.Fallback = &url.URL{Scheme: "http", Host: old.Listener.Addr().String()}
	})
	g.list("new-1", g.instance("new", say("gitfn")))
	return g, old
}

func TestFallbackGetsWhatNoPublicRouteTakes(t *testing.T) {
	g, _ := startWithFallback(t, say("old"))
	g.wantBody(g.get("/new"), "gitfn")
	for _, line := range []string{"GET /other", "POST /new", "GET /db", "GET /functions/default/db"} {
		g.wantBody(g.send(line, nil), "old")
	}
	g.wantError(g.inside("GET /other", "X-Gitfn-Caller: default/new"), http.StatusNotFound, "no route")
	if n := g.measured("gitfn_fallback_requests_total")[""]; n != 4 {
		t.Errorf("counted %v requests, want 4", n)
	}
}

func TestFallbackGetsTheRequestAsItWasSentButForForgedHeaders(t *testing.T) {
	g, _ := startWithFallback(t, mirror)
	for _, target := range []string{"/a%2Fb/../%7e|{x}?z=1&a=%7e;b&z=%zz", "/report?", "//twice/./x"} {
		got := g.seen(g.dial(
			"PUT " + target + " HTTP/1.1\r\nHost: shop.example\r\nContent-Length: 4\r\nAuthorization: Bearer own\r\n" +
				"X-Request-Id: mine\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n" +
				"Connection: Upgrade\r\nUpgrade: h2c\r\n" +
				"X-Gitfn-Revision: forged\r\nX_gitfn_caller: forged\r\nX-Fission-Function-Name: forged\r\n" +
				"\r\nbody").answer())
		delete(got.Header, loopHeader)
		want := seen{Method: "PUT", Target: target, Host: "shop.example", Body: []byte("body"), Header: http.Header{
			"Content-Length": {"4"}, "Authorization": {"Bearer own"}, "X-Request-Id": {"mine"},
			"X-Forwarded-For": {"192.0.2.1, 127.0.0.1"}, "X-Forwarded-Proto": {"https"},
		}}
		if d := cmp.Diff(want, got); d != "" {
			t.Errorf("(-want +got):\n%s", d)
		}
	}
}

func TestFallbacksAnswerComesBackAsItIs(t *testing.T) {
	want := http.Header{
		"Content-Length": {"6"}, "Date": {"then"}, "X-Request-Id": {"theirs"}, "X-Fission-Component": {"router"},
	}
	g, _ := startWithFallback(t, func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), want)
		w.Header()["Content-Type"], w.Header()["X-Gitfn-Revision"] = nil, []string{"forged"}
		w.WriteHeader(http.StatusTeapot)
		_, _ = io.WriteString(w, "<html>")
	})
	if a := g.get("/"); a.status != http.StatusTeapot || a.body != "<html>" || !cmp.Equal(a.header, want) {
		t.Errorf("got %d %v %q (%v)", a.status, a.header, a.body, a.err)
	}
}

func TestFallbackStreamsBothWays(t *testing.T) {
	g, _ := startWithFallback(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			_, _ = io.WriteString(w, strings.ToUpper(lines.Text()))
			_ = http.NewResponseController(w).Flush()
		}
	})
	c := g.dial("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n")
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if first, err := io.ReadAll(io.LimitReader(resp.Body, 1)); string(first) != "A" {
		t.Fatalf("got %q, %v", first, err)
	}
	c.write("2\r\nb\n\r\n0\r\n\r\n")
	g.wantBody(read(resp, nil), "B")
}

func TestFallbackTakesWebSockets(t *testing.T) {
	g, _ := startWithFallback(t, echoSocket)
	//nolint:bodyclose // The socket owns it.
	socket, _, err := websocket.Dial(t.Context(), "ws://"+g.address+"/socket", nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := socket.Write(t.Context(), websocket.MessageText, []byte("ping")); err != nil {
		t.Fatal(err)
	}
	if _, message, err := socket.Read(t.Context()); string(message) != "ping" {
		t.Fatalf("got %q, %v", message, err)
	}
	_ = socket.CloseNow()
}

func TestFallbackThatIsDownIs502(t *testing.T) {
	g, old := startWithFallback(t, say("old"))
	old.Close()
	g.wantError(g.send("POST /other", strings.NewReader("body")), http.StatusBadGateway, "the fallback gave no answer")
	g.wantBody(g.get("/new"), "gitfn")
}

func TestFallbackThatLeadsBackIsRefused(t *testing.T) {
	g := start(t, group("1"), func(c *Config, _ *timeouts) {
		c.Fallback = &url.URL{Scheme: "http", Host: c.Public.Addr().String()}
	})
	g.wantError(g.get("/"), http.StatusLoopDetected, "leads back")
}
