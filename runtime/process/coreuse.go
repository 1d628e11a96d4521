package process

import (
	"context"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// CoreUse is zero where there is no /proc.
func (i *localInstance) CoreUse(ctx context.Context, period time.Duration) (use backend.CoreUse) {
	const uptime = "/proc/uptime"
	before, wasIdle, began := i.threadTimes(), procfs.IdleTime(uptime), time.Now()
	if !loop.Sleep(ctx, period) {
		return use
	}
	after, idle, elapsed := i.threadTimes(), procfs.IdleTime(uptime)-wasIdle, time.Since(began).Seconds()
	for thread, used := range after {
		cores := (used - before[thread]).Seconds() / elapsed
		use.Busiest, use.All = max(use.Busiest, cores), use.All+cores
	}
	use.Idle = idle.Seconds() / elapsed
	return use
}

// threadTimes returns the processor time of each of the instance's threads.
func (i *localInstance) threadTimes() map[int]time.Duration {
	times := map[int]time.Duration{}
	for pid := range procfs.Family(i.sandbox.Roots()...) {
		for thread, stat := range procfs.Threads(pid) {
			times[thread] = time.Duration(stat.Ticks) * procfs.Tick
		}
	}
	return times
}
