package proxy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// connect returns a connection from a Listener, and its plain peer.
func connect(t *testing.T) (accepted net.Conn, peer *net.TCPConn) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer inner.Close()
	if peer, err = net.DialTCP("tcp", nil, inner.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	if accepted, err = Listener(inner).Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = accepted.Close(), peer.Close() })
	return accepted, peer
}

func TestConnectionCarriesMoreThanItsBuffersBothWays(t *testing.T) {
	accepted, peer := connect(t)
	sent := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = io.Copy(peer, io.LimitReader(peer, int64(len(sent))))
		_ = peer.CloseWrite()
	}()
	written := make(chan int)
	go func() {
		n, _ := accepted.Write(sent)
		written <- n
	}()
	got, err := io.ReadAll(accepted)
	if n := <-written; err != nil || n != len(sent) || !bytes.Equal(got, sent) {
		t.Errorf("wrote %d and read %d of %d bytes, or other ones: %v", n, len(got), len(sent), err)
	}
}

func TestConnectionFailsAsPackageNetDoes(t *testing.T) {
	want := func(operation string, cause, err error) {
		t.Helper()
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != operation || !errors.Is(err, cause) {
			t.Errorf("got %v, want %s: %v", err, operation, cause)
		}
	}
	accepted, peer := connect(t)
	large := make([]byte, 64<<20)

	_ = accepted.SetDeadline(time.Now().Add(20 * time.Millisecond))
	n, err := accepted.Write(large)
	if want("write", os.ErrDeadlineExceeded, err); n < 0 || n >= len(large) {
		t.Errorf("a peer that does not read took %d bytes", n)
	}
	_, err = accepted.Read(large)
	want("read", os.ErrDeadlineExceeded, err)

	_ = accepted.SetDeadline(time.Time{})
	_, _ = peer.SetLinger(0), peer.Close()
	_, err = accepted.Read(large)
	want("read", syscall.ECONNRESET, err)
	_, err = accepted.Write(large)
	want("write", syscall.EPIPE, err)

	_ = accepted.Close()
	_, err = accepted.Read(large)
	want("read", net.ErrClosed, err)
}

func TestOnlyTheLatestDeadlineCounts(t *testing.T) {
	const soon = 10 * time.Millisecond
	accepted, peer := connect(t)
	// A read of one byte is put off, and must end like any other.
	for _, buffer := range [][]byte{make([]byte, 2), make([]byte, 1)} {
		for _, later := range []time.Time{{}, time.Now().Add(time.Hour)} {
			// The first read leaves a timer behind that is too early for the second.
			_ = accepted.SetReadDeadline(time.Now().Add(soon))
			_, _ = peer.Write([]byte("a"))
			if _, err := accepted.Read(buffer); err == nil {
				time.AfterFunc(5*soon, func() { _, _ = peer.Write([]byte("b")) })
			}
			_ = accepted.SetReadDeadline(later)
			if n, err := accepted.Read(buffer); n != 1 || err != nil {
				t.Errorf("with the deadline %v, a read got %d bytes: %v", later, n, err)
			}

			time.AfterFunc(5*soon, func() { _ = accepted.SetReadDeadline(time.Unix(1, 0)) })
			if _, err := accepted.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("a deadline in the past did not end a read: %v", err)
			}
		}
	}
}
