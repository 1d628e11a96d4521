// Package child is the one way in which gitfn starts users' code: Sandbox.Start.
//
// No child outlives gitfn, and the terminal's Ctrl-C reaches none. Each leads a
// process group, so one signal reaches all that it started. Everything here is
// safe for concurrent use, and no lock is held while a child starts.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

var errClosed = errors.New("gitfn is shutting down")

// Supervisor keeps track of children, and kills those that are left when it closes.
// Should gitfn be killed, a janitor process does that.
type Supervisor struct {
	dir *os.File

	mu      sync.Mutex
	closed  bool
	janitor *janitor // nil after Close, and in a container
	// groups holds the children that run with no sandbox.
	groups map[int]bool
	// starting counts those that may have been started, and are not in groups yet.
	starting *sync.WaitGroup
}

// NewSupervisor starts the janitor.
func NewSupervisor() (*Supervisor, error) {
	s, err := withoutJanitor()
	if err != nil {
		return nil, err
	}
	if s.janitor, err = startJanitor(s.TempDir(), nil); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func withoutJanitor() (*Supervisor, error) {
	dir, err := makeTempDir()
	if err != nil {
		return nil, fmt.Errorf("make a temporary folder: %w", err)
	}
	return &Supervisor{dir: dir, groups: map[int]bool{}, starting: new(sync.WaitGroup)}, nil
}

func makeTempDir() (*os.File, error) {
	// A sandbox shows each path where it really is.
	parent, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil || len(parent) > 60 { // A socket's whole path must fit in 103 bytes.
		parent = "/tmp"
	}
	path, err := os.MkdirTemp(parent, "gitfn-")
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// systemd's cleaning of old temporary files spares a locked folder.
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	return dir, nil
}

// TempDir is a private folder, with a path short enough for sockets, that goes
// when gitfn does. On Linux, so does any process whose HOME is inside it, even
// one that has left its process group.
func (s *Supervisor) TempDir() string { return s.dir.Name() }

// Close kills every child that runs with no sandbox, and removes TempDir.
func (s *Supervisor) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if s.janitor == nil {
		return errors.Join(os.RemoveAll(s.TempDir()), s.dir.Close())
	}
	s.tell("") // Replaces a janitor that has died.
	err := s.janitor.finish()
	s.janitor = nil
	return errors.Join(err, s.dir.Close())
}

// Run runs a command to its end with no sandbox. It is for gitfn's own tools, and for
// a pod, which is a sandbox already.
func (s *Supervisor) Run(ctx context.Context, command Command) error {
	return s.Unconfined().Run(ctx, command)
}

// tell sends the janitor a line, or replaces it if somebody has killed it.
func (s *Supervisor) tell(line string) {
	if s.janitor == nil || s.janitor.tell(line) == nil {
		return
	}
	if next, err := startJanitor(s.TempDir(), s.groups); err == nil {
		_ = s.janitor.finish()
		s.janitor = next
	}
}
