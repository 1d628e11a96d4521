// Package disk tells when a disk is too full for the stores that do not survive a failed write,
// and writes files that survive a crash.
package disk

import (
	"fmt"
	"syscall"
)

// leastFree has room for a new segment of etcd's log, with a snapshot and a message.
const leastFree = 16 << 20

// Check returns an error if the disk of a file or folder is nearly full. It returns nil if it cannot tell.
func Check(path string) error { return CheckAfter(path, 0) }

// CheckAfter is Check as it would be once that many more bytes are taken.
func CheckAfter(path string, taken uint64) error {
	var disk syscall.Statfs_t
	if needed := leastFree + taken; syscall.Statfs(path, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < needed {
		return fmt.Errorf("the disk of %s has less than %d MiB free; free some space", path, needed>>20)
	}
	return nil
}
