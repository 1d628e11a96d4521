package watchdog

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// enforceMemoryLimits measures, since a cgroup cannot always be had,
// and a limit on the address space breaks Node and Go.
func enforceMemoryLimits(subjects []*subject) {
	for _, s := range subjects {
		if s.MemoryLimit.Sign() <= 0 {
			continue
		}
		if used := s.residentMemory(); used > s.MemoryLimit.Value() {
			s.stop(fmt.Errorf("%w: it used %d MiB, and its limit is %s; raise resources.limits.memory",
				ErrMemory, used>>20, &s.MemoryLimit))
		}
	}
}

func (w *Watchdog) guardMemory(subjects []*subject) {
	free := w.machine.freeMemory()
	if free >= w.machine.MemoryReserve() {
		return
	}
	o := findOffender(subjects, func(s *subject) int64 {
		bytes := s.residentMemory() + s.namelessFiles(func(name string, device uint64) bool {
			onTmpfs := func(d *disk) bool { return d.inMemory && d.device == device }
			return strings.HasPrefix(name, "/memfd:") || slices.ContainsFunc(w.disks, onTmpfs)
		})
		for _, d := range w.disks {
			for _, folder := range s.Folders {
				if d.inMemory {
					bytes += d.sizeOf(folder)
				}
			}
		}
		return bytes
	})
	// If the functions have less than is left, something else has filled the machine.
	if o.largest != nil && o.total > free {
		o.largest.stop(fmt.Errorf("%w: the machine had %d MiB left, and this function used the most, %d MiB; "+
			"make it use less, or lower its maxInstances",
			ErrMemory, max(free, 0)>>20, o.uses>>20))
	}
}

func (w *Watchdog) guardTasks(subjects []*subject, atMost int64) {
	allowed := w.machine.Tasks - w.machine.TaskReserve()
	if atMost <= allowed {
		return
	}
	o := findOffender(subjects, func(s *subject) (tasks int64) {
		for pid := range procfs.Family(s.Roots()...) {
			tasks += int64(procfs.ReadStat(procfs.Path(pid, "stat")).Threads)
		}
		return tasks
	})
	// The count of the machine includes other programs' threads, which may be the cause.
	if o.largest != nil && o.total > allowed/2 {
		o.largest.stop(fmt.Errorf("%w: the machine allows %d processes and threads, and this function had the most, %d; "+
			"make it start fewer",
			ErrTasks, w.machine.Tasks, o.uses))
	}
}

// residentMemory leaves out mapped files, such as the interpreter, which all instances share.
func (s *subject) residentMemory() (bytes int64) {
	for pid := range procfs.Family(s.Roots()...) {
		status := procfs.ReadTable(procfs.Path(pid, "status"))
		bytes += status.Value("RssAnon") + status.Value("RssShmem")
	}
	return bytes
}

// namelessFiles adds up the files that the subject holds open, and that are in no folder.
func (s *subject) namelessFiles(counts func(name string, device uint64) bool) (bytes int64) {
	seen := map[uint64]bool{}
	for pid := range procfs.Family(s.Roots()...) {
		for _, fd := range procfs.Numbers(procfs.Path(pid, "fd")) {
			var file syscall.Stat_t
			link := procfs.Path(pid, "fd/"+strconv.Itoa(fd))
			name, _ := os.Readlink(link)
			if syscall.Stat(link, &file) == nil && file.Nlink == 0 && !seen[file.Ino] && counts(name, deviceOf(&file)) {
				seen[file.Ino] = true
				bytes += file.Blocks * blockSize
			}
		}
	}
	return bytes
}
