package initproc

import "golang.org/x/sys/unix"

const (
	architecture = unix.AUDIT_ARCH_X86_64
	sysChmod     = unix.SYS_CHMOD
	sysOpen      = unix.SYS_OPEN
)
