//go:build !linux

package proxy

// cork does nothing here. Clearing TCP_NOPUSH on macOS does not send what it has held back.
func (*socket) cork() (uncork func()) { return func() {} }

const canCountUnread = false

func (*socket) isUnread() bool { return false }
