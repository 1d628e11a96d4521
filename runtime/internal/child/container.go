package child

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// reapInterval keeps a busy parent from looking for orphans at each child's exit.
const reapInterval = 100 * time.Millisecond

// NewInit returns the Supervisor of a container's first process. It has no
// janitor, since all ends with the container. It reaps orphans for the rest of
// the process's life, which must therefore start every child through it.
func NewInit() (*Supervisor, error) {
	s, err := withoutJanitor()
	if err != nil {
		return nil, err
	}
	adoptOrphans()
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			time.Sleep(reapInterval)
			s.reapOrphans()
		}
	}()
	return s, nil
}

// reapOrphans goes by ID: waiting for any child would take a Process's exit status.
func (s *Supervisor) reapOrphans() {
	processes := procfs.Numbers("/proc")
	// One of those can be a child that has only just started.
	s.mu.Lock()
	starting := s.starting
	s.starting = new(sync.WaitGroup)
	s.mu.Unlock()
	starting.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pid := range processes {
		if !s.groups[pid] {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // It fails for one that is no child.
		}
	}
}
