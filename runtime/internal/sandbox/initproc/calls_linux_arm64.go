package initproc

import "golang.org/x/sys/unix"

const (
	architecture = unix.AUDIT_ARCH_AARCH64
	// This architecture has only their forms with "at".
	sysChmod  = -1
	sysOpen   = -2
	sysChown  = -3
	sysLchown = -4
)

var oldTimeCalls []int
