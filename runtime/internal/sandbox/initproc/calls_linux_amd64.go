package initproc

import "golang.org/x/sys/unix"

const (
	architecture = unix.AUDIT_ARCH_X86_64
	sysChmod     = unix.SYS_CHMOD
	sysOpen      = unix.SYS_OPEN
	sysChown     = unix.SYS_CHOWN
	sysLchown    = unix.SYS_LCHOWN
)

// oldTimeCalls are those that utimensat has replaced in every C library.
var oldTimeCalls = []int{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
