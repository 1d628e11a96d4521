// Package watchdog keeps one function from taking the machine from gitfn and from the others.
//
// Ten times a second it looks at what the machine has left, which costs next to
// nothing. Only when memory, processes or disk run short does it measure the
// functions, and stop the largest. It needs no privileges, and works on Linux alone.
// A Watchdog is safe for concurrent use.
package watchdog

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"gitfn.dev/gitfn/runtime/internal/cgroup"
)

const interval = 100 * time.Millisecond

// The causes that a Subject is stopped for. Each comes with the figures and the fix.
var (
	ErrMemory = errors.New("out of memory")
	ErrTasks  = errors.New("too many processes")
	ErrDisk   = errors.New("out of disk space")
)

// HasStopped reports whether an error is one of those causes.
func HasStopped(err error) bool {
	return errors.Is(err, ErrMemory) || errors.Is(err, ErrTasks) || errors.Is(err, ErrDisk)
}

// Subject is an instance, or a step of a build.
type Subject struct {
	// Owner names whose it is. All subjects of one owner count together.
	Owner string
	// Roots returns the processes from which its others descend.
	Roots func() []int
	// Folders are where it writes. They go when it does.
	Folders []string
	// Data, if set, is a folder in which it writes too, and which stays.
	Data string
	// MemoryLimit, if set, is the most that it may use.
	MemoryLimit resource.Quantity
	// Cgroup is its own, if it has one.
	Cgroup *cgroup.Group
	// Stop begins to kill it, and must not block.
	Stop func(cause error)
}

// subject is a Subject, with what the watching goroutine remembers of it.
type subject struct {
	Subject
	stopped bool
	cpu     cpuUse
}

// Watchdog watches subjects. It has a goroutine only while there are any.
type Watchdog struct {
	machine Machine
	disks   []*disk
	// data is for the watching goroutine alone.
	data dataFolders

	// full holds the Data folders whose growth has had a subject stopped.
	full sync.Map

	mu       sync.Mutex
	subjects map[*subject]bool
	running  bool
	// explained counts the kernel's kills that need no more explaining.
	explained int64
}

// New returns a Watchdog for a machine, and for the disks that the folders are on.
func New(machine Machine, folders ...string) *Watchdog {
	return &Watchdog{
		machine: machine, disks: disksOf(folders), data: dataFolders{},
		subjects: map[*subject]bool{}, explained: kernelKills(),
	}
}

// Works reports whether this system shows what processes use.
func (w *Watchdog) Works() bool { return w.machine.Memory > 0 }

// Watch watches a subject until done is called.
func (w *Watchdog) Watch(watched Subject) (done func()) {
	if !w.Works() {
		return func() {}
	}
	s := &subject{Subject: watched}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subjects[s] = true
	if !w.running {
		w.running = true
		go w.run()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.subjects, s)
	}
}

// KernelHasKilled reports whether the kernel has killed a process for want of
// memory since the last time that this was true. It explains a SIGKILL from nowhere.
func (w *Watchdog) KernelHasKilled() bool {
	kills := kernelKills()
	w.mu.Lock()
	defer w.mu.Unlock()
	unexplained := kills > w.explained
	w.explained = kills
	return unexplained
}

func (w *Watchdog) run() {
	for round := 0; ; round++ {
		time.Sleep(interval)
		w.mu.Lock()
		subjects := slices.Collect(maps.Keys(w.subjects))
		w.running = len(subjects) > 0
		w.mu.Unlock()
		if len(subjects) == 0 {
			return
		}
		w.look(subjects, round)
	}
}

func (w *Watchdog) look(subjects []*subject, round int) {
	// What is on its way out is about to give back what it has, so nobody else need go yet.
	leaving := slices.ContainsFunc(subjects, func(s *subject) bool { return s.stopped })
	subjects = slices.DeleteFunc(subjects, func(s *subject) bool { return s.stopped })
	runnable, tasks := w.machine.load()
	enforceMemoryLimits(subjects)
	if !leaving {
		w.guardMemory(subjects)
		w.guardTasks(subjects, tasks)
	}
	for _, disk := range w.disks {
		if full := disk.guard(subjects, w.data, leaving); full != "" {
			w.full.Store(full, true)
		}
	}
	if round%cpuRounds == 0 {
		shareProcessors(subjects, runnable)
	}
}

func (s *subject) stop(cause error) {
	s.stopped = true
	s.Stop(cause)
}

// offender is the function that uses the most of something.
type offender struct {
	// largest is the subject of that function that uses the most.
	largest *subject
	// uses is what all the function's subjects use, and total what all functions do.
	uses, total int64
}

func findOffender(subjects []*subject, measure func(*subject) int64) (o offender) {
	bySubject, byOwner := map[*subject]int64{}, map[string]int64{}
	for _, s := range subjects {
		bySubject[s] = measure(s)
		byOwner[s.Owner] += bySubject[s]
		o.total += bySubject[s]
	}
	for _, s := range subjects {
		if uses := byOwner[s.Owner]; uses > o.uses || uses == o.uses && bySubject[s] > bySubject[o.largest] {
			o.largest, o.uses = s, uses
		}
	}
	return o
}
