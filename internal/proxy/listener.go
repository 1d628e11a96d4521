package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/internal/loop"
)

const (
	// unsentBytes bounds the bytes that the kernel has accepted for a caller but not yet sent.
	unsentBytes = 128 << 10
	// watchAfter is how old a request is when the server starts to watch whether its caller leaves.
	watchAfter = 20 * time.Millisecond
)

// Listener returns a listener whose TCP connections cost less to read and write. Put it below TLS.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		caller := &callerConn{socket: newSocket(tcp), tcp: tcp, resume: loop.NewSignal()}
		caller.pause = time.AfterFunc(watchAfter, caller.resume.Raise)
		return caller, nil
	}
	return conn, err
}

// callerConn is a caller's TCP connection.
type callerConn struct {
	*socket
	tcp *net.TCPConn
	// pause raises resume, which ends the wait in Read.
	pause  *time.Timer
	resume loop.Signal
}

// Read puts off a read of one byte. net/http starts one with each request, to notice if the
// caller leaves, and ends it with a deadline. Most requests are over before the pause is, and then
// cost no system call for it.
func (c *callerConn) Read(p []byte) (int, error) {
	if len(p) == 1 {
		select {
		case <-c.resume: // This one was meant for an earlier read.
		default:
		}
		if !c.in.deadline.isOver() {
			c.pause.Reset(watchAfter)
			<-c.resume
		}
	}
	return c.socket.Read(p)
}

func (c *callerConn) SetReadDeadline(t time.Time) error {
	err := c.socket.SetReadDeadline(t)
	if hasPassed(t) {
		c.resume.Raise()
	}
	return err
}

// ReadFrom lets net/http use sendfile.
func (c *callerConn) ReadFrom(from io.Reader) (int64, error) {
	defer c.out.deadline.endWait()
	if !c.out.deadline.beginWait(true) {
		return 0, c.describe("readfrom", os.ErrDeadlineExceeded)
	}
	return c.tcp.ReadFrom(from)
}

// WithConn is the ConnContext of an http.Server on a Listener. With it, a Call can see a slow
// caller's progress.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

type connKey struct{}

// socketOf returns a request's TCP connection, or nil.
func socketOf(r *http.Request) *socket {
	conn := r.Context().Value(connKey{})
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if caller, ok := conn.(*callerConn); ok {
		return caller.socket
	}
	return nil
}

// limitUnsent makes writes to a request's connection return as the caller reads. The kernel
// would take megabytes at once and then none for minutes, so a slow caller would look stalled.
func limitUnsent(r *http.Request) {
	if socket := socketOf(r); socket != nil {
		socket.setOption(unix.TCP_NOTSENT_LOWAT, unsentBytes)
	}
}
