package initproc

// This file has the launcher: a small process that starts inits for gitfn.
//
// To start a process in a new user namespace, Go must copy the page tables of the one that starts
// it. In gitfn, that would take milliseconds, stall every request meanwhile, and then cost a
// fault for each page that gitfn writes to.
//
// The launcher also ends what an init with no PID namespace leaves behind when it is killed.
// Nothing else would measure or stop those processes.

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/threads"
)

// LauncherName is the first argument of the launcher. Its socket to gitfn is file 3.
const LauncherName = "gitfn-launcher"

// Executable finds gitfn's executable, even after an upgrade has replaced its file.
const Executable = "/proc/self/exe"

// Variables are all those of an init, and of the launcher.
var Variables = []string{"GOMAXPROCS=2"}

// Launch asks the launcher for an init. The init's socket comes with it, and then its cgroup if it
// has one. The Reply has the init's process ID as its ID, and its pidfd as its one file.
type Launch struct{ Attributes syscall.SysProcAttr }

// launcher is the state of that process.
type launcher struct {
	// launched and orphaned wake reap and endOrphans.
	launched, orphaned loop.Signal

	// mu is held to start, to reap and to kill a child, so that each ID means what inits says.
	mu sync.Mutex
	// inits has each child that is an init, with true if it has no PID namespace to end with it.
	inits map[int]bool
}

func serveLaunches() {
	syscall.CloseOnExec(3)
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Each init makes this call too, and reports a failure.
	threads.Reserve(spareThreads)
	l := &launcher{launched: loop.NewSignal(), orphaned: loop.NewSignal(), inits: map[int]bool{}}
	go l.reap()
	go l.endOrphans()
	conn := NewConn(3)
	for {
		var request Launch
		if conn.Receive(&request) != nil {
			os.Exit(0)
		}
		files := conn.takeFiles(maxFiles)
		reply := l.launch(request.Attributes, files)
		_ = conn.Send(reply, reply.Files...) // If gitfn has gone, Receive sees that too.
		closeFiles(append(files, reply.Files...))
		l.launched.Raise()
	}
}

func (l *launcher) launch(attributes syscall.SysProcAttr, files []int) Reply {
	const failed, closed = "start an init", ^uintptr(0)
	if len(files) == 0 {
		return Reply{Failed: failed, Errno: unix.EMFILE}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	pidfd := -1
	attributes.PidFD, attributes.CgroupFD = &pidfd, files[len(files)-1]
	pid, err := syscall.ForkExec(Executable, []string{Name}, &syscall.ProcAttr{
		Env: Variables, Files: []uintptr{closed, closed, closed, uintptr(files[0])}, Sys: &attributes,
	})
	if err != nil {
		reply := Reply{Failed: failed}
		errors.As(err, &reply.Errno)
		return reply
	}
	l.inits[pid] = attributes.Cloneflags&unix.CLONE_NEWPID == 0
	return Reply{ID: pid, Files: []int{pidfd}}
}

// reap collects the children as they end.
func (l *launcher) reap() {
	for {
		if errors.Is(awaitChild(), unix.ECHILD) {
			<-l.launched
			continue
		}
		l.mu.Lock()
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		// An init that exits with 0 has ended all that it ran.
		if leavesOrphans := l.inits[pid]; leavesOrphans && status != 0 {
			l.orphaned.Raise()
		}
		delete(l.inits, pid)
		l.mu.Unlock()
	}
}

// endOrphans kills the children that are no inits, whenever there may be some.
func (l *launcher) endOrphans() {
	for range l.orphaned {
		l.mu.Lock()
		if killChildren(l.inits) {
			l.orphaned.Raise()
		}
		l.mu.Unlock()
		time.Sleep(10 * time.Millisecond) // The dead are reaped meanwhile.
	}
}
