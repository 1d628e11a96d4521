package router

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/coder/websocket"

	"gitfn.dev/gitfn/test/support/poll"
)

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// download answers /SIZE with that much noise, and any other path with a word.
func download(w http.ResponseWriter, r *http.Request) {
	if size, err := strconv.ParseInt(r.URL.Path[1:], 10, 64); err == nil {
		_, _ = io.Copy(w, noise(size))
	} else {
		_, _ = io.WriteString(w, "served")
	}
}

func (g *rig) openDownload(size int64) io.ReadCloser {
	g.Helper()
	resp, err := g.client.Do(g.request("GET /"+strconv.FormatInt(size, 10), nil))
	if err != nil {
		g.Fatal(err)
	}
	g.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

// wantNoise reads a body, whose first bytes are taken at about 1 MiB a second.
func (g *rig) wantNoise(body io.Reader, slowly, size int64) {
	g.Helper()
	got, want := sha256.New(), sha256.New()
	for range slowly / (16 << 10) {
		time.Sleep(16 * time.Millisecond)  // This makes the caller slow.
		_, _ = io.CopyN(got, body, 16<<10) // The next read has the error too.
	}
	_, err := io.Copy(got, body)
	_, _ = io.Copy(want, noise(size))
	if err != nil || !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		g.Fatalf("other bytes came, and then %v", err)
	}
}

func withoutSpool(c *Config, _ *timeouts) { c.SpoolDir = os.DevNull }

func TestAnswerThatIsNotReadFreesItsInstanceAndStaysWhole(t *testing.T) {
	dir := t.TempDir()
	g := start(t, catchAll(oneAtATime), func(c *Config, _ *timeouts) { c.SpoolDir = dir })
	g.serve(download)
	paused := g.openDownload(16 << 20)
	g.wantBody(g.get("/other"), "served")
	g.wantNoise(paused, 0, 16<<20)
	if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
		t.Errorf("the spool left %v, %v", files, err)
	}
}

func TestAnswerLargerThanTheSpoolStaysWhole(t *testing.T) {
	g := start(t, catchAll())
	g.serve(download)
	g.wantNoise(g.openDownload(100<<20), 1<<20, 100<<20)
}

func TestSpoolHasItsRoomBackWhenCallersLeave(t *testing.T) {
	g := start(t, catchAll(oneAtATime))
	g.serve(download)
	// Together these are more than the spool holds, and each frees the instance for the next.
	for range 12 {
		paused := g.openDownload(56 << 20)
		g.wantBody(g.get("/other"), "served")
		paused.Close()
	}
}

func TestCallerThatStopsReadingIsCutOff(t *testing.T) {
	for name, options := range map[string][]func(*Config, *timeouts){"with a spool": nil, "without": {withoutSpool}} {
		t.Run(name, func(t *testing.T) {
			g := start(t, catchAll(oneAtATime, briefTimeout), options...)
			g.serve(download)
			stalled := g.openDownload(1 << 50)
			g.wantBody(g.get("/other"), "served")
			if _, err := io.Copy(io.Discard, stalled); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("the stalled answer ended with %v", err)
			}
			poll.Until(t, "the log says why", func() bool { return g.log.has("read too slowly") })
		})
	}
}

func TestSlowDownloadOutlivesTheTimeout(t *testing.T) {
	g := start(t, catchAll(briefTimeout), withoutSpool)
	g.serve(download)
	g.wantNoise(g.openDownload(16<<20), 3<<20, 16<<20)
}

func TestBodyMustKeepThePaceAfterTheAnswerHasBegun(t *testing.T) {
	g := start(t, catchAll(oneAtATime, briefTimeout))
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "served")
	})
	// upload sends pieces ten times a second, and returns once the answer has begun.
	upload := func(pieces, size int) func() answer {
		body, sender := io.Pipe()
		go func() {
			defer sender.Close()
			for range pieces {
				if _, err := sender.Write(make([]byte, size)); err != nil {
					return
				}
				time.Sleep(100 * time.Millisecond) // This makes the caller slow.
			}
		}()
		resp, err := g.client.Do(g.request("POST /", body)) //nolint:bodyclose // read closes it.
		return func() answer { return read(resp, err) }
	}
	trickle := upload(1<<30, 100)
	g.wantBody(g.get("/other"), "served")
	if a := trickle(); a.err == nil {
		t.Errorf("the trickle got %+v", a)
	}
	g.wantBody(upload(25, 32<<10)(), "served")
}

func TestWebSocketPeerThatStopsReadingIsCutOff(t *testing.T) {
	g := start(t, catchAll(oneAtATime, briefTimeout))
	g.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/socket" {
			download(w, r)
		} else if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageBinary)
			defer conn.Close()
			_, _ = io.Copy(conn, noise(1<<50))
		}
	})
	g.openSocket()
	g.wantBody(g.get("/other"), "served")
}
