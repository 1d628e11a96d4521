package watchdog

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/cgroup"
	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// Machine is what gitfn and its functions may use in all: the least of what the
// hardware has, and of what a cgroup or the user's limits allow.
type Machine struct {
	// Memory is in bytes. It is 0 where that cannot be told, which is anywhere but on Linux.
	Memory int64
	// Tasks counts processes and threads.
	Tasks int64

	memoryLimit, taskLimit cgroup.Limit
}

// Measure finds out about this machine.
func Measure() Machine {
	m := Machine{Memory: procfs.ReadTable("/proc/meminfo").Value("MemTotal"), Tasks: math.MaxInt32}
	if limit := cgroup.MemoryLimit(); limit.Max > 0 && limit.Max < m.Memory {
		m.Memory, m.memoryLimit = limit.Max, limit
	}
	m.taskLimit = cgroup.TaskLimit()
	var user unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NPROC, &user) // Then it is 0, which does not count.
	for _, most := range []int64{
		m.taskLimit.Max, int64(user.Cur),
		procfs.ReadNumber("/proc/sys/kernel/pid_max"), procfs.ReadNumber("/proc/sys/kernel/threads-max"),
	} {
		if most > 0 {
			m.Tasks = min(m.Tasks, most)
		}
	}
	return m
}

// MemoryReserve is how much memory should stay free. A function can take that much between two looks.
func (m Machine) MemoryReserve() int64 { return min(max(m.Memory/10, 256<<20), m.Memory/4) }

// TaskReserve is how many processes and threads are kept for gitfn, and for new instances.
func (m Machine) TaskReserve() int64 { return m.Tasks / 4 }

func (m Machine) freeMemory() int64 {
	free := procfs.ReadTable("/proc/meminfo").Value("MemAvailable")
	if m.memoryLimit.Max > 0 {
		return min(free, m.memoryLimit.FreeMemory())
	}
	return free
}

// load returns how many threads are ready to run, and at most how many count against Tasks.
func (m Machine) load() (runnable, tasks int64) {
	content, _ := os.ReadFile("/proc/loadavg")
	var averages string
	_, _ = fmt.Sscanf(string(content), "%s %s %s %d/%d", &averages, &averages, &averages, &runnable, &tasks)
	if m.taskLimit.Max == m.Tasks {
		tasks = m.Tasks - m.taskLimit.FreeTasks()
	}
	return runnable, tasks
}

// kernelKills counts the processes that the kernel has killed for want of memory.
func kernelKills() int64 { return procfs.ReadTable("/proc/vmstat").Value("oom_kill") }
