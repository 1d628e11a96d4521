package watchdog

import (
	"math"
	"runtime"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// cpuRounds is how many rounds pass between two looks at the processors.
const cpuRounds = 3

// cpuUse is what is remembered of a subject's use of the processors.
type cpuUse struct {
	processes map[int]procfs.Stat
	// nice is what its priority has been lowered to.
	nice int
	// wasCrowding is how many threads its function had ready to run, at the look before.
	wasCrowding int
	// sharers is among how many subjects its cgroup's share is divided.
	sharers int
}

// shareProcessors gives a function that runs many threads no more than the share of one
// that runs a few. The kernel shares by thread, so eight spinning calls would leave a
// neighbour a ninth. This takes nothing from a function while no other wants it.
func shareProcessors(subjects []*subject, runnable int64) {
	busy, threads := map[string]int{}, map[string]int{}
	// The watchdog's own thread is among those that run.
	if contended := int(runnable)-1 > runtime.NumCPU(); contended {
		for s, processes := range processesOf(subjects) {
			if count := s.runnableThreads(processes); count > 0 {
				busy[s.Owner]++
				threads[s.Owner] += count
			}
		}
	}
	for _, s := range subjects {
		// Two looks in a row, so that a compiler's or a garbage collector's burst does not count.
		crowding := min(threads[s.Owner], s.cpu.wasCrowding)
		s.cpu.wasCrowding = threads[s.Owner]
		if !s.shareCgroup(max(1, busy[s.Owner])) && crowding > runtime.NumCPU() {
			s.lowerPriority(crowding)
		}
	}
}

// processesOf returns each subject's processes. It reads one file for each process of
// the machine, where a walk from parent to child would read one for each thread.
func processesOf(subjects []*subject) map[*subject]map[int]procfs.Stat {
	stats, children := map[int]procfs.Stat{}, map[int][]int{}
	for _, pid := range procfs.Numbers("/proc") {
		stats[pid] = procfs.ReadStat(procfs.Path(pid, "stat"))
		children[stats[pid].Parent] = append(children[stats[pid].Parent], pid)
	}
	owned := map[*subject]map[int]procfs.Stat{}
	for _, s := range subjects {
		owned[s] = map[int]procfs.Stat{}
		for queue := s.Roots(); len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
			owned[s][queue[0]] = stats[queue[0]]
		}
	}
	return owned
}

// runnableThreads looks only at the processes that have run since the last look.
func (s *subject) runnableThreads(processes map[int]procfs.Stat) (count int) {
	for pid, stat := range processes {
		if !stat.Runnable && stat.Ticks == s.cpu.processes[pid].Ticks {
			continue
		}
		for _, thread := range procfs.Threads(pid) {
			if thread.Runnable {
				count++
			}
		}
	}
	s.cpu.processes = processes
	return count
}

// shareCgroup reports whether the subject has a cgroup that shares the processors.
func (s *subject) shareCgroup(sharers int) bool {
	if s.Cgroup == nil || sharers != s.cpu.sharers && s.Cgroup.ShareWith(sharers) != nil {
		return false
	}
	s.cpu.sharers = sharers
	return true
}

// lowerPriority makes that many threads weigh as much as one for every two processors.
// Only root can raise a priority again, so it stays for the instance's life.
func (s *subject) lowerPriority(threads int) {
	const weightStep, lowest = 1.25, 19
	own := procfs.ReadStat("/proc/self/stat").Nice
	steps := math.Log(2*float64(threads)/float64(runtime.NumCPU())) / math.Log(weightStep)
	nice := min(own+int(math.Round(steps)), lowest)
	if nice <= s.cpu.nice {
		return
	}
	s.cpu.nice = nice
	// New threads and processes inherit it.
	for pid := range procfs.Family(s.Roots()...) {
		for id, thread := range procfs.Threads(pid) {
			if thread.Nice < nice {
				demote(id, nice)
			}
		}
	}
}
