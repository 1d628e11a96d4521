package router

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/protocol"
)

func TestFunctionGetsTheRoutersHeadersAndNoForgedOnes(t *testing.T) {
	g := start(t, group("1", "f POST /hello/{name}"))
	g.serve(mirror)
	a := g.dial(strings.Join([]string{
		"POST /hello/J%C3%BCrgen%0D%0AX-Evil:%201?a=b HTTP/1.1", "Host: Shop.example:80", "Content-Length: 0",
		"Authorization: Bearer abc", "Cookie: a=1", "Cookie: b=2", "X_Own: kept", "X-Request-Id: trace-17",
		"X-Gitfn-Version: forged", "x_gitfn_limit: 9", "X.Gitfn.Caller: default/f",
		"X_Fission-Params_Name: forged", "X-Fission-Timer-Name: forged",
		"X-Forwarded-For: 192.0.2.1", "X_Forwarded_Proto: https",
		"Forwarded: for=192.0.2.1", "X_Request_Id: forged", "Content_Length: 5",
		"Proxy: http://127.0.0.1:1", "Connection: X-Gitfn-Revision, X-Hop, Upgrade", "X-Hop: 1", "Upgrade: h2c", "\r\n",
	}, "\r\n")).answer()
	const target = "/hello/J%C3%BCrgen%0D%0AX-Evil:%201?a=b"
	want := seen{Method: "POST", Target: target, Host: "Shop.example:80", Body: []byte{}, Header: http.Header{
		"Authorization":                {"Bearer abc"},
		"Cookie":                       {"a=1", "b=2"},
		"X_own":                        {"kept"},
		"Content-Length":               {"0"},
		"X-Gitfn-Revision":             {"1"},
		"X-Gitfn-Version":              {"f-1"},
		"X-Gitfn-Limit":                {"80"},
		"X-Request-Id":                 {"trace-17"},
		"X-Fission-Request-Id":         {"trace-17"},
		"X-Fission-Function-Name":      {"f"},
		"X-Fission-Function-Namespace": {"default"},
		"X-Fission-Params-Name":        {"Jürgen%0D%0AX-Evil: 1"},
		"X-Fission-Full-Url":           {"/hello/J%C3%BCrgen%0D%0AX-Evil:%201?a=b"},
		"X-Forwarded-For":              {"127.0.0.1"},
		"X-Forwarded-Host":             {"Shop.example:80"},
		"X-Forwarded-Proto":            {"http"},
	}}
	if d := cmp.Diff(want, g.seen(a)); d != "" {
		t.Errorf("request (-want +got):\n%s", d)
	}
}

func TestFunctionCannotForgeHeadersEither(t *testing.T) {
	g := start(t, catchAll())
	g.serve(func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range []string{
			"X-Gitfn-Revision", "X-Gitfn-Undelivered", "X_Fission_A",
			"X-Request-Id", "Keep-Alive", "Trailer:X-Gitfn-Version",
		} {
			w.Header().Set(name, "forged")
		}
		w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
		fmt.Fprint(w, "<html>")
	})
	a := g.get("/", "X-Request-Id: 7")
	a.header.Del("Date")
	want := http.Header{
		"X-Gitfn-Revision": {"1"}, "X-Gitfn-Version": {"f-1"}, "X-Request-Id": {"7"}, "Set-Cookie": {"a=1", "b=2"},
	}
	if d := cmp.Diff(want, a.header); d != "" || len(a.trailer) > 0 {
		t.Errorf("trailers %v, and headers (-want +got):\n%s", a.trailer, d)
	}
}

func TestOddRequestIDIsReplaced(t *testing.T) {
	g := start(t, catchAll())
	g.serve(mirror)
	ids := map[string]bool{}
	for _, odd := range []string{"", `a "b"`, "<script>", strings.Repeat("a", 129)} {
		a := g.get("/", "X-Request-Id: "+odd)
		id := a.header.Get(protocol.RequestIDHeader)
		if len(id) != 32 || ids[id] || g.seen(a).Header.Get(protocol.RequestIDHeader) != id {
			t.Errorf("%q became %q", odd, id)
		}
		ids[id] = true
	}
}

func TestLimitsOnHeadersAndBodies(t *testing.T) {
	g := start(t, catchAll(), func(c *Config, _ *timeouts) { c.Limits.BodyBytes = 100 << 10 })
	whole := make(chan bool, 10)
	g.serve(func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		whole <- err == nil
	})
	for _, body := range bodies(strings.Repeat("x", 100<<10)) {
		g.wantBody(g.send("POST /", body), "")
		receive(t, whole)
	}
	for _, body := range bodies(strings.Repeat("x", 100<<10+1)) {
		g.wantError(g.send("POST /", body), 413, "100 KiB")
	}
	if receive(t, whole) {
		t.Error("the function took a body that was cut off for a whole one")
	}
	g.wantError(g.dial("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n").answer(),
		400, "malformed")

	head := func(size int) string {
		const frame = "GET / HTTP/1.1\r\nHost: x\r\nA: %s\r\n\r\n"
		return fmt.Sprintf(frame, strings.Repeat("a", size-len(frame)+2))
	}
	g.wantBody(g.dial(head(64<<10)).answer(), "")
	g.wantError(g.dial(head(64<<10+1)).answer(), 431, "64 KiB")
	g.wantError(g.dial(head(1<<20)).answer(), 431, "64 KiB")
}

func TestExpectContinue(t *testing.T) {
	g := start(t, catchAll())
	g.serve(echoWhole)
	expecting := func(length int) wireConn {
		return g.dial(
			fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", length))
	}
	for _, length := range []int{5, 50_000} {
		caller, body := expecting(length), strings.Repeat("x", length)
		if a := caller.answer(); a.status != 100 {
			t.Fatalf("got %+v, want 100 first", a)
		}
		caller.write(body)
		g.wantBody(caller.answer(), body)
	}
	g.wantError(expecting(100<<20+1).answer(), 413, "100 MiB")
}

func TestEarlyHintsPass(t *testing.T) {
	g := start(t, catchAll())
	g.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>")
		w.WriteHeader(http.StatusEarlyHints)
		clear(w.Header())
	})
	caller := g.dial("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	hint, final := caller.answer(), caller.answer()
	if hint.status != 103 || hint.header.Get("Link") == "" || final.status != 200 ||
		final.header.Get("Link") != "" || final.header.Get(protocol.VersionHeader) == "" {
		t.Errorf("got %+v and then %+v", hint, final)
	}
}

func TestRequestTrailersPassUnlessForged(t *testing.T) {
	g := start(t, catchAll())
	g.serve(mirror)
	a := g.dial("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nTrailer: Sum, X-Gitfn-Caller\r\n\r\n" +
		"2\r\nhi\r\n0\r\nSum: 7\r\nX-Gitfn-Caller: default/f\r\nHost: y\r\n\r\n").answer()
	if d := cmp.Diff(http.Header{"Sum": {"7"}}, g.seen(a).Trailer); d != "" {
		t.Errorf("trailers (-want +got):\n%s", d)
	}
}

func TestLargeEchoStreamsBothWays(t *testing.T) {
	g := start(t, catchAll())
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, r.Body)
	})
	// The second half is sent only once most of the first is back, so nothing can be holding the body.
	const half = 30 << 20
	source, sent, got := rand.NewChaCha8([32]byte{}), sha256.New(), sha256.New()
	body, upload := io.Pipe()
	echoed := make(chan struct{})
	go func() {
		_, _ = io.CopyN(io.MultiWriter(sent, upload), source, half)
		<-echoed
		_, _ = io.CopyN(io.MultiWriter(sent, upload), source, half)
		upload.Close()
	}()
	resp, err := g.client.Do(g.request("POST /", body))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	_, first := io.CopyN(got, resp.Body, half-1<<20)
	close(echoed)
	if _, err := io.Copy(got, resp.Body); first != nil || err != nil || !bytes.Equal(sent.Sum(nil), got.Sum(nil)) {
		t.Errorf("the echo differs (%v, %v)", first, err)
	}
}

func TestAnswerBeforeTheBodyIsRead(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.URL.Path)
	})
	// This caller writes all before it reads.
	caller := g.dial(
		"POST /big HTTP/1.1\r\nHost: x\r\nContent-Length: 8000000\r\n\r\n" + strings.Repeat("x", 8_000_000))
	g.wantBody(caller.answer(), "/big")

	caller = g.dial("POST /stalled HTTP/1.1\r\nHost: x\r\nContent-Length: 100000\r\n\r\n")
	g.wantBody(caller.answer(), "/stalled")
	g.wantBody(g.get("/other"), "/other")
	caller.write("GET /inside-the-body HTTP/1.1\r\nHost: x\r\n\r\n")
	if a := caller.answer(); a.err == nil {
		t.Errorf("the rest of a body was taken for a request: %+v", a)
	}
}

func TestEventsArriveAtOnceAndOutliveTheTimeout(t *testing.T) {
	g := start(t, catchAll(briefTimeout))
	gt := g.gate()
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/length" {
			w.Header().Set("Content-Length", "16")
		}
		for n := range 2 {
			_ = http.NewResponseController(w).Flush()
			<-gt.pass
			fmt.Fprintf(w, "data: %d\n", n)
		}
	})
	for _, path := range []string{"/chunked", "/length"} {
		resp, err := g.client.Do(g.request("GET "+path, nil))
		if err != nil {
			t.Fatal(err)
		}
		events := bufio.NewReader(resp.Body)
		for n := range 2 {
			// A quiet stream must not time out, and nothing signals that it has not.
			time.Sleep(600 * time.Millisecond)
			g.awaitUse(1, 0, "i")
			gt.open(1)
			if line, err := events.ReadString('\n'); line != fmt.Sprintf("data: %d\n", n) {
				t.Fatalf("%s: got %q, %v", path, line, err)
			}
		}
		resp.Body.Close()
	}
}

func TestResponseThatIsCutShortLooksSoAndFreesItsSlot(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	g.serve(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	for range 2 {
		if a := g.get("/"); a.body != "half" || a.err == nil {
			t.Fatalf("got %+v, want half a body and an error", a)
		}
	}
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func (g *rig) openSocket() *websocket.Conn {
	g.Helper()
	//nolint:bodyclose // The socket owns it.
	socket, resp, err := websocket.Dial(g.Context(),
		"ws://"+g.address+"/socket", &websocket.DialOptions{HTTPClient: g.client})
	if err != nil || resp.Header.Get(protocol.RevisionHeader) != "1" {
		g.Fatalf("got %v, %v", resp, err)
	}
	g.Cleanup(func() { _ = socket.CloseNow() })
	return socket
}

func TestQuietWebSocketCountsAsUseAndOutlivesACommit(t *testing.T) {
	g := start(t, catchAll(briefTimeout))
	g.serve(echoSocket)
	socket := g.openSocket()
	g.flip(group("2", "f /*"))
	g.list("f-1")
	// The function's timeout must not close the socket, and nothing signals that it has not.
	time.Sleep(time.Second)
	for range 6 {
		g.awaitUse(1, 0, "i")
	}
	g.awaitTap("a stream", func(tap protocol.Tap) bool { return len(tap.Versions) == 1 && tap.Versions[0].Streaming == 1 })
	if err := socket.Write(t.Context(), websocket.MessageText, []byte("ping")); err != nil {
		t.Fatal(err)
	}
	if _, message, err := socket.Read(t.Context()); string(message) != "ping" {
		t.Fatalf("got %q, %v", message, err)
	}
	if err := socket.Close(websocket.StatusNormalClosure, ""); err != nil {
		t.Error(err)
	}
	g.awaitTap("no use", func(tap protocol.Tap) bool { return len(tap.Versions) == 0 })
}
