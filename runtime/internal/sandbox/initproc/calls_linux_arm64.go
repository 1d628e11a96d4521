package initproc

import "golang.org/x/sys/unix"

const (
	architecture = unix.AUDIT_ARCH_AARCH64
	// This architecture has only fchmodat and openat.
	sysChmod = -1
	sysOpen  = -2
)
