package initproc

import (
	"maps"
	"os"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// killChildren kills this process's children, other than the keys of spared, and then the orphans that
// it adopts from those. It reports whether there were any. More can follow, so call it again.
//
// Nothing may reap meanwhile. Each process then keeps its ID, so no signal hits a stranger, and a
// fork loop cannot take the places of the dead.
func killChildren(spared map[int]bool) (found bool) {
	seen := map[int]bool{}
	maps.Copy(seen, spared)
	for {
		before := len(seen)
		for _, pid := range procfs.Children(os.Getpid()) {
			if _, ok := seen[pid]; ok {
				continue
			}
			seen[pid] = true
			// A whole group at once is the quickest way to outrun a fork loop.
			if group, err := unix.Getpgid(pid); err == nil && group != unix.Getpgrp() {
				_ = unix.Kill(-group, unix.SIGKILL)
			}
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		if len(seen) == before {
			return len(seen) > len(spared)
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil)
	}
}
