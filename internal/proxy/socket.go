package proxy

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// netSocket is what TCP and Unix connections have in common.
type netSocket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// socket is a connection that makes its own system calls, which are cheaper than package net's.
// It leaves the waiting for the peer to that package.
type socket struct {
	netSocket
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction's system call. Its arguments are fields, so that it allocates nothing.
type transfer struct {
	deadline deadline
	// await is RawConn's Read or Write.
	await func(try func(fd uintptr) bool) error

	mu    sync.Mutex
	bytes []byte
	n     int
	err   error
	// try makes the call, and reports false if the socket is not ready.
	try func(fd uintptr) bool
}

func newSocket(conn netSocket) *socket {
	s := &socket{netSocket: conn}
	s.raw, _ = conn.SyscallConn() // It fails only for a nil connection.
	s.in.await, s.in.deadline.setTimer = s.raw.Read, conn.SetReadDeadline
	s.out.await, s.out.deadline.setTimer = s.raw.Write, conn.SetWriteDeadline
	s.in.use(receive)
	s.out.use(send)
	return s
}

func (t *transfer) use(call func(fd uintptr, p []byte) (int, error)) {
	t.try = func(fd uintptr) bool {
		t.n, t.err = call(fd, t.bytes)
		return !errors.Is(t.err, syscall.EAGAIN)
	}
}

// run makes the call as soon as the socket is ready.
func (t *transfer) run(p []byte) (int, error) {
	t.bytes = p
	err := t.deadline.bound(func() error { return t.await(t.try) })
	t.bytes = nil
	if err != nil {
		return 0, err
	}
	return max(t.n, 0), t.err
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.in.mu.Lock()
	defer s.in.mu.Unlock()
	n, err := s.in.run(p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, s.describe("read", err)
}

// awaitReply calls ask, and if that reports true, waits until there is something to read.
//
// Read would first try in vain, since the runtime forgets what it knows of a socket whenever a
// read begins. For that reason ask must check that there is nothing to read yet, and then write.
// It must not close the socket.
func (s *socket) awaitReply(ask func() bool) {
	s.in.mu.Lock()
	defer s.in.mu.Unlock()
	asked := false
	// Whatever fails the wait also fails the read that follows.
	_ = s.in.deadline.bound(func() error {
		if asked {
			return nil // The timer has fired early, and the reply may have come meanwhile.
		}
		return s.in.await(func(uintptr) (done bool) {
			done, asked = asked || !ask(), true
			return done
		})
	})
}

// readNow reads without waiting. It reports false if the peer has neither written nor closed.
func (s *socket) readNow(p []byte) (n int, wasReady bool, err error) {
	if closed := s.raw.Control(func(fd uintptr) { n, err = receive(fd, p) }); closed != nil {
		err = closed
	}
	if n == 0 && err == nil {
		return 0, true, io.EOF
	} else if errors.Is(err, syscall.EAGAIN) {
		return 0, false, nil
	}
	return max(n, 0), true, s.describe("read", err)
}

func (s *socket) Write(p []byte) (written int, err error) {
	yieldBeforeWrite(len(p))
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = s.out.run(p[written:])
	}
	return written, s.describe("write", err)
}

func (s *socket) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.in.deadline.set(t)
	return nil
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.out.deadline.set(t)
	return nil
}

// describe gives an error the form that package net does, by which net/http knows a lost caller.
func (s *socket) describe(operation string, err error) error {
	switch cause := err.(type) { //nolint:errorlint // Nothing here has wrapped it.
	case nil:
		return nil
	case *net.OpError:
		cause.Op = operation
		return cause
	case syscall.Errno:
		err = os.NewSyscallError(operation, cause)
	}
	return &net.OpError{
		Op: operation, Net: s.LocalAddr().Network(), Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err,
	}
}

// setOption sets an option of TCP. That fails only if the connection is closed.
func (s *socket) setOption(option, value int) {
	_ = s.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, option, value) })
}
