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
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/procfs"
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
	mu sync.Mutex
	// inits says of each child that is an init whether it has a PID namespace.
	inits map[int]bool
}

func serveLaunches() {
	syscall.CloseOnExec(3)
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // If this fails, it fails each init too.
	threads.Reserve(spareThreads)
	l, conn, launched := &launcher{inits: map[int]bool{}}, NewConn(3), make(chan struct{}, 1)
	go l.reap(launched)
	for {
		var request Launch
		if conn.Receive(&request) != nil {
			os.Exit(0)
		}
		files := conn.takeFiles(maxFiles)
		reply := l.launch(request.Attributes, files)
		_ = conn.Send(reply, reply.Files...) // If gitfn has gone, Receive sees that too.
		closeFiles(append(files, reply.Files...))
		select {
		case launched <- struct{}{}:
		default:
		}
	}
}

func (l *launcher) launch(attributes syscall.SysProcAttr, files []int) Reply {
	const failed, closed = "start an init", ^uintptr(0)
	if len(files) == 0 {
		return Reply{Failed: failed, Errno: unix.EMFILE}
	}
	l.mu.Lock() // Until the new child is listed, it would pass for an orphan.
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
	l.inits[pid] = attributes.Cloneflags&unix.CLONE_NEWPID != 0
	return Reply{ID: pid, Files: []int{pidfd}}
}

func (l *launcher) reap(launched <-chan struct{}) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			<-launched
		} else if err == nil && !l.forget(pid) && status != 0 {
			l.endOrphans()
		}
	}
}

func (l *launcher) forget(pid int) (hadNamespace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hadNamespace = l.inits[pid]
	delete(l.inits, pid)
	return hadNamespace
}

// endOrphans goes in rounds, as the children of those that die become orphans in turn.
func (l *launcher) endOrphans() {
	for orphans := l.orphans(); len(orphans) > 0; orphans = l.orphans() {
		for _, pid := range orphans {
			killWithGroup(pid)
		}
		for _, pid := range orphans {
			_, _ = unix.Wait4(pid, nil, unix.WALL, nil) // If a signal interrupts it, the next round does it.
		}
	}
}

func (l *launcher) orphans() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(procfs.Children(os.Getpid()), func(pid int) bool {
		_, isInit := l.inits[pid]
		return isInit
	})
}
