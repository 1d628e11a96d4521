package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
)

func TestTakingBackARequest(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	const refusal = "HTTP/1.1 429 Too Many Requests\r\nX-Gitfn-Undelivered: true\r\nContent-Length: 0\r\n\r\n"
	read := func(conn net.Conn) { _, _ = http.ReadRequest(bufio.NewReader(conn)) }
	folder := t.TempDir()
	// The instance first acts on the connection, before the call looks at it.
	for name, tc := range map[string]struct {
		instance func(net.Conn)
		want     error
		sent     bool
	}{
		"it stays unread":      {func(net.Conn) {}, ErrFull, false},
		"the instance dies":    {func(conn net.Conn) { conn.Close() }, ErrFull, false},
		"it dies of that call": {func(conn net.Conn) { read(conn); conn.Close() }, io.ErrUnexpectedEOF, true},
		"it is answered":       {func(conn net.Conn) { read(conn); _, _ = io.WriteString(conn, ok) }, nil, true},
		"it is refused":        {func(conn net.Conn) { read(conn); _, _ = io.WriteString(conn, refusal) }, ErrFull, false},
		"it is answered late": {func(conn net.Conn) {
			read(conn)
			time.AfterFunc(3*aheadPatience, func() { _, _ = io.WriteString(conn, ok) })
		}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("unix", filepath.Join(folder, name))
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			upstream := NewUpstream(protocol.Instance{Network: "unix", Address: listener.Addr().String()})
			defer upstream.Close()
			call := NewCall(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), "/", time.Minute)
			defer call.Close()
			if call.Ahead = true; call.Seal(0) != nil || !call.CanGoAhead() || call.write(upstream) != nil {
				t.Fatal("the request was not sent")
			}
			conn, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			tc.instance(conn)

			if _, err := call.awaitHead(); !errors.Is(err, tc.want) || call.Sent() != tc.sent {
				t.Errorf("got %v, and sent is %v; want %v and %v", err, call.Sent(), tc.want, tc.sent)
			}
			if name != "it stays unread" {
				return
			}
			// Were the connection still open, the instance would run a request that another has got.
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			if _, err := io.ReadAll(conn); err != nil {
				t.Errorf("the instance does not see the request end: %v", err)
			}
		})
	}
}
