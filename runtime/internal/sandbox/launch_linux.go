package sandbox

// This file starts the inits of sandboxes.

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/procfs"
	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
)

// startInit runs this executable again, as a sandbox's init. That exits when its socket closes.
func (p *Policy) startInit(cgroup *os.File) (initProcess, *initproc.Conn, error) {
	// A group of its own keeps the terminal's Ctrl-C away.
	attributes := syscall.SysProcAttr{Setpgid: true}
	if cgroup != nil {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(cgroup.Fd())
	}
	if p.support.Namespaces {
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
		attributes.UidMappings, attributes.GidMappings = mapping(os.Geteuid()), mapping(os.Getegid())
		// These count only within the new namespaces, and no program gets them.
		attributes.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE, unix.CAP_SYS_PTRACE,
		}
	}
	if p.launcher != nil {
		if process, conn, err := p.launcher.launch(attributes); err == nil {
			return process, conn, nil
		}
		// A sandbox works without the launcher. If the start itself is at fault, it fails again below.
	}
	process, conn, err := startSelf(initproc.Name, attributes)
	return ownChild{process}, conn, err
}

// keepInheritedFiles keeps the files that gitfn was started with, as by a shell's `exec 5<file`,
// from its children. Go passes those on, and a function could use them whatever its sandbox allows.
var keepInheritedFiles = sync.OnceFunc(func() {
	for _, fd := range procfs.Numbers("/proc/self/fd") {
		if fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
})

// startSelf starts this executable under a name that package initproc knows.
func startSelf(name string, attributes syscall.SysProcAttr) (process *os.Process, conn *initproc.Conn, err error) {
	keepInheritedFiles()
	conn, err = connectTo(func(socket *os.File) (err error) {
		process, err = os.StartProcess(initproc.Executable, []string{name}, &os.ProcAttr{
			Env: initproc.Variables, Files: []*os.File{nil, nil, nil, socket}, Sys: &attributes,
		})
		return err
	})
	return process, conn, err
}

// connectTo returns a connection to the process that start gives the socket to.
func connectTo(start func(socket *os.File) error) (*initproc.Conn, error) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	conn, theirs := initproc.NewConn(sockets[0]), os.NewFile(uintptr(sockets[1]), "")
	defer theirs.Close()
	if err := start(theirs); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// ownChild is an init that this process has started.
type ownChild struct{ process *os.Process }

func (c ownChild) pid() int { return c.process.Pid }
func (c ownChild) kill()    { _ = c.process.Kill() }
func (c ownChild) wait()    { _, _ = c.process.Wait() }

// launcher asks a small helper process to start inits; see initproc.LauncherName. It starts that
// process when it is first needed, and again after a failure.
type launcher struct {
	// patience bounds one launch. A process that hangs would otherwise hold up all later ones.
	patience time.Duration

	mu      sync.Mutex
	process *os.Process
	conn    *initproc.Conn
}

func newLauncher() *launcher { return &launcher{patience: 10 * time.Second} }

func (l *launcher) launch(attributes syscall.SysProcAttr) (process initProcess, conn *initproc.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		if l.process, l.conn, err = startSelf(initproc.LauncherName, syscall.SysProcAttr{Setpgid: true}); err != nil {
			return nil, nil, err
		}
	}
	helper := l.process
	defer time.AfterFunc(l.patience, func() { _ = helper.Kill() }).Stop()
	conn, err = connectTo(func(socket *os.File) error {
		files := []int{int(socket.Fd())}
		if attributes.UseCgroupFD {
			files = append(files, attributes.CgroupFD)
		}
		var reply initproc.Reply
		err := l.conn.Send(initproc.Launch{Attributes: attributes}, files...)
		if err == nil {
			reply, err = l.conn.ReceiveReply()
		}
		switch {
		case err != nil:
			l.stop()
			return err
		case len(reply.Files) == 0:
			return fmt.Errorf("%s: %w", reply.Failed, reply.Errno)
		}
		process = launched{reply.ID, os.NewFile(uintptr(reply.Files[0]), "pidfd")}
		return nil
	})
	return process, conn, err
}

// stop ends the launcher's process, and leaves its inits running. The caller holds the lock.
func (l *launcher) stop() {
	if l.conn != nil {
		_ = errors.Join(l.conn.Close(), l.process.Kill())
		_, _ = l.process.Wait()
		l.conn = nil
	}
}

func (l *launcher) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
}

// launched is an init that is the launcher's child. The launcher reaps it, after which its ID can
// pass to a stranger. Its pidfd cannot.
type launched struct {
	id    int
	pidfd *os.File
}

func (p launched) pid() int { return p.id }

func (p launched) kill() {
	p.withPidfd(func(fd int) { _ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) })
}

func (p launched) wait() {
	defer p.pidfd.Close()
	p.withPidfd(func(fd int) { initproc.AwaitReadable(fd) })
}

// withPidfd does nothing once the init has been waited for.
func (p launched) withPidfd(use func(fd int)) {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
