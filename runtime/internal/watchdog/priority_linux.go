package watchdog

import (
	"time"

	"golang.org/x/sys/unix"
)

// longSlice is a few times the usual turn on a processor. From Linux 6.12 on, a thread that wakes
// interrupts one with a longer turn. Otherwise it can wait out that turn, whatever its priority.
const longSlice = 10 * time.Millisecond

// demote lowers a thread's priority. It fails if the thread has ended, or Linux is older than 5.3.
func demote(thread, nice int) {
	attributes := unix.SchedAttr{Flags: unix.SCHED_FLAG_KEEP_POLICY, Nice: int32(nice), Runtime: uint64(longSlice)}
	_ = unix.SchedSetAttr(thread, &attributes, 0)
}
