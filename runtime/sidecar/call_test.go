package sidecar_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// imagePod is a loaded pod whose image is a handler.
func imagePod(t testing.TB, function http.HandlerFunc) *rig {
	p, _ := imageAndPod(t, function, 0)
	return p
}

func imageAndPod(t testing.TB, function http.HandlerFunc, linger time.Duration) (*rig, *httptest.Server) {
	image := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(protocol.VersionHeader) != "" {
			function(w, r)
		}
	}))
	p := newRig(t, v1.Runtime{})
	p.config.Image, p.config.Linger = image.Listener.Addr().String(), max(linger, p.config.Linger)
	p.startSidecar()
	t.Cleanup(func() { kill(image) })
	return p.mustLoad(podapi.Load{Artifact: p.literal("code")}), image
}

func kill(image *httptest.Server) {
	image.Listener.Close()
	image.CloseClientConnections()
}

// send writes a request on a connection of its own.
func (p *rig) send(line string, headers ...string) net.Conn {
	conn, err := net.Dial("tcp", p.config.Listener.Addr().String())
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { conn.Close() })
	headers = append(headers, "Host: pod", protocol.VersionHeader+": cart-1", wire.TokenHeader+": call")
	fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(headers, "\r\n"))
	return conn
}

// holder is a function that answers a call of /hold only when it is told to.
type holder struct{ entered, release chan struct{} }

func newHolder() holder { return holder{make(chan struct{}, 10), make(chan struct{})} }

func (h holder) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hold" {
		h.entered <- struct{}{}
		<-h.release
	}
	fmt.Fprint(w, "ok")
}

func (p *rig) drain() <-chan struct{} {
	return inBackground(func() {
		if err := p.control.Call(p.t.Context(), http.MethodPost, "/drain", nil, nil); err != nil {
			p.t.Error(err)
		}
	})
}

func TestStreamsBothWaysAtOnce(t *testing.T) {
	t.Parallel()
	p := imagePod(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
		}
	})
	body, upload := io.Pipe()
	defer upload.Close()
	// As a router does, to learn that its token is good before it parts with a body.
	resp, err := p.open("POST /", body, "Expect", "100-continue")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answers := bufio.NewReader(resp.Body)
	for _, line := range []string{"one\n", "two\n"} {
		fmt.Fprint(upload, line)
		if got, err := answers.ReadString('\n'); got != line {
			t.Fatalf("got %q, %v; want %q", got, err, line)
		}
	}
}

func TestWebSocketIsOpenUntilItCloses(t *testing.T) {
	t.Parallel()
	p := imagePod(t, func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(context.Background(), socket, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	})
	socket, _, err := websocket.Dial(t.Context(), p.url, &websocket.DialOptions{ //nolint:bodyclose // It is the socket.
		HTTPHeader: http.Header{protocol.VersionHeader: {"cart-1"}, wire.TokenHeader: {"call"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	drained := p.drain()
	expectBlocked(t, "the drain", drained)
	_ = socket.Write(t.Context(), websocket.MessageText, []byte("hello"))
	if _, got, err := socket.Read(t.Context()); string(got) != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
	socket.Close(websocket.StatusNormalClosure, "")
	awaitClosed(t, "the drain", drained)
}

func TestImageGetsNoMoreRequestsThanTheLimit(t *testing.T) {
	t.Parallel()
	h := newHolder()
	p := imagePod(t, h.serve)
	left := p.send("GET /hold", protocol.LimitHeader+": 2")
	p.send("GET /hold", protocol.LimitHeader+": 2")
	<-h.entered
	<-h.entered
	left.Close() // The image is busy with it all the same.
	p.expect("429 ", "GET /", "", protocol.LimitHeader, "2", protocol.NoWaitHeader, "true")
	third := inBackground(func() { p.expect("200 ok", "GET /", "", protocol.LimitHeader, "2") })
	drained := p.drain()
	expectBlocked(t, "the third request", third)
	h.release <- struct{}{}
	awaitClosed(t, "the third request", third)
	expectBlocked(t, "the drain", drained)
	close(h.release)
	awaitClosed(t, "the drain", drained)
}

func TestRequestThatMayHaveRunIsNotRepeated(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	p := imagePod(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/break" {
			runs.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	p.expect("200 ", "GET /", "") // Leaves a connection to use again.
	if answer, _ := io.ReadAll(p.send("GET /break")); len(answer) > 0 || runs.Load() != 1 {
		t.Errorf("it ran %d times, and got %q", runs.Load(), answer)
	}
	p.expect("200 ", "GET /", "")
}

func TestImageThatClosesIdleConnectionsFailsNoRequest(t *testing.T) {
	t.Parallel()
	p, image := imageAndPod(t, newHolder().serve, 0)
	for range 20 {
		p.expect("200 ok", "POST /", "body")
		image.CloseClientConnections()
	}
}

func TestDeadImageCutsItsRequestsAndClosesThePort(t *testing.T) {
	t.Parallel()
	h := newHolder()
	defer close(h.release)
	p, image := imageAndPod(t, h.serve, 0)
	inside := inBackground(func() { p.expect("cut", "POST /hold", "") })
	<-h.entered
	kill(image)
	<-inside
	if !p.refuses() {
		t.Error("the port is still open")
	}
}

func TestImageThatDiesIdleFailsNoRequest(t *testing.T) {
	t.Parallel()
	p, image := imageAndPod(t, newHolder().serve, 0)
	kill(image)
	// Either makes a router try another instance.
	if resp, err := p.open("POST /", strings.NewReader("body")); err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusUnauthorized || resp.Header.Get(protocol.UndeliveredHeader) == "" {
			t.Errorf("got %v", resp)
		}
	} else if !p.refuses() {
		t.Error(err)
	}

	p, image = imageAndPod(t, newHolder().serve, 0)
	kill(image)
	poll.Until(t, "the port closes with no request", p.refuses)
}

func TestLoadWaitsForTheImageAndIsSentOnce(t *testing.T) {
	t.Parallel()
	p := newRig(t, v1.Runtime{})
	p.config.Image = "127.0.0.1:" + need.Port(t)
	p.startSidecar()
	var loadErr error
	loading := inBackground(func() { loadErr = p.load(podapi.Load{Artifact: p.literal("code")}) })
	expectBlocked(t, "the load", loading)
	if err := p.control.Call(t.Context(), http.MethodGet, "/healthz", nil, nil); wire.StatusOf(err) != http.StatusServiceUnavailable {
		t.Errorf("before the image listens, /healthz gives %v", err)
	}

	listener, err := net.Listen("tcp", p.config.Image)
	if err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int32
	go func() {
		_ = wire.Serve(t.Context(), listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			calls.Add(1)
			panic(http.ErrAbortHandler)
		}))
	}()
	awaitClosed(t, "the load", loading)
	if wire.StatusOf(loadErr) != podapi.StatusEnded || calls.Load() != 1 {
		t.Errorf("after %d calls, the load gives %v", calls.Load(), loadErr)
	}
}

func TestEvictedPodServesUntilRoutersHaveHeard(t *testing.T) {
	t.Parallel()
	p, _ := imageAndPod(t, newHolder().serve, time.Hour)
	p.terminate()
	resp, err := p.open("GET /", nil)
	if err != nil || resp.StatusCode != http.StatusOK || !resp.Close {
		t.Fatalf("got %v, %v; want 200 on a connection that closes", resp, err)
	}
	resp.Body.Close()
}

func TestEvictedImageGetsSIGTERMAfterItsRequests(t *testing.T) {
	t.Parallel()
	h := newHolder()
	p, image := imageAndPod(t, h.serve, 0)
	held := inBackground(func() { p.expect("200 ok", "GET /hold", "") })
	<-h.entered
	hook := inBackground(func() {
		if err := wire.Dial(p.url, "").Call(t.Context(), http.MethodGet, "/idle", nil, nil); err != nil {
			t.Error(err)
		}
	})
	// The fetcher has the hook too, so its own SIGTERM comes only afterwards.
	expectBlocked(t, "the hook", hook)
	close(h.release)
	<-held
	awaitClosed(t, "the hook", hook)

	p.terminate()
	expectBlocked(t, "the sidecar", p.exited)
	p.expectGateway()
	kill(image)
	awaitClosed(t, "the sidecar's exit", p.exited)
}

func BenchmarkCall(b *testing.B) {
	p, image := imageAndPod(b, newHolder().serve, 0)
	for name, url := range map[string]string{"direct": image.URL, "sidecar": p.url} {
		b.Run(name, func(b *testing.B) {
			for p.url = url; b.Loop(); {
				resp, err := p.open("GET /", nil)
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
