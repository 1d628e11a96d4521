package proxy

import "golang.org/x/sys/unix"

// cork has the kernel send only full packets, until the returned function is called.
func (s *socket) cork() (uncork func()) {
	s.setOption(unix.TCP_CORK, 1)
	return func() { s.setOption(unix.TCP_CORK, 0) }
}

const canCountUnread = true

// isUnread reports whether the peer of a Unix socket has yet to read something that was sent.
func (s *socket) isUnread() (unread bool) {
	_ = s.raw.Control(func(fd uintptr) { // It fails only if the socket is closed.
		bytes, err := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
		unread = err == nil && bytes > 0
	})
	return unread
}
