// Package portkey makes a TCP port private to those who know its key.
//
// A server that is started by a Function's command needs a real TCP socket, but its route's
// guards would mean nothing if any program on the machine could connect to that. So both ends
// sign their packets (RFC 2385), and the kernel drops each packet that is not signed with the
// key. That needs no privilege, and the server does not notice.
//
// It also means that a port at which nothing listens does not refuse a connection with a key.
// It gives no answer at all.
//
// This package imports neither net nor crypto/rand, because a sandbox's init uses it before the
// rest of the program is initialised.
package portkey

import "syscall"

// Key opens one port. The empty Key stands for a port that needs none.
type Key string

// Control is for the field of that name in a net.Dialer.
func (k Key) Control(_, _ string, conn syscall.RawConn) (err error) {
	if k == "" {
		return nil
	}
	if closed := conn.Control(func(socket uintptr) { err = k.Lock(int(socket)) }); closed != nil {
		return closed
	}
	return err
}
