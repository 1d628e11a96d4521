package initproc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

// broker decides the system calls that a filter cannot, through seccomp's notifications.
//
// A program can change what a pointer leads to while it waits. So the broker lets a
// call go on only if it has judged plain numbers, and otherwise makes the call itself.
type broker struct {
	listener int
	rules    []Rule
	shared   sharedMemory
	// checksConnect is the filter's. ports is nil unless the program is a server.
	checksConnect bool
	ports         *ports
}

func newBroker(listener int, setup Setup, rules []Rule, filter *filter, ports *ports) *broker {
	return &broker{
		listener: listener, rules: rules, shared: sharedMemory(setup.SharedMemory),
		checksConnect: filter.checksConnect, ports: ports,
	}
}

// notification is the kernel's struct seccomp_notif: one system call that waits.
type notification struct {
	id        uint64
	thread, _ uint32
	call      int32
	_         uint32
	_         uint64
	arguments [6]uint64
}

// verdict is the kernel's struct seccomp_notif_resp.
type verdict struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// addFile is the kernel's struct seccomp_notif_addfd.
type addFile struct {
	id                             uint64
	flags, source, target, fdFlags uint32
}

// processCalls are the calls whose first argument is the process or thread that they act on.
var processCalls = []int{
	unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
	unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY,
	unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
}

// errProceed is the answer that lets the program make its call.
var errProceed = errors.New("proceed")

// run answers calls until no program is left under the filter.
func (b *broker) run() {
	var answers sync.WaitGroup
	for AwaitReadable(b.listener) {
		n := new(notification)
		err := b.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n))
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			break
		}
		if n.call == unix.SYS_CONNECT {
			answers.Go(func() { b.answer(n) }) // It can take minutes.
		} else {
			b.answer(n) // These are quick, and one at a time they need no further thread.
		}
	}
	answers.Wait()
	unix.Close(b.listener) // Any further calls then fail, and do not hang.
	if b.ports != nil {
		b.ports.close()
	}
}

// AwaitReadable waits until a file has something to say. It reports false if that is a hang-up.
func AwaitReadable(fd int) bool {
	files := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(files, -1); !errors.Is(err, unix.EINTR) {
			return files[0].Revents&unix.POLLHUP == 0
		}
	}
}

func (b *broker) control(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.listener), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// addFile gives the program a copy of a file, and returns the descriptor that it gets.
func (b *broker) addFile(add addFile) (int64, error) {
	for {
		theirs, _, errno := unix.Syscall(unix.SYS_IOCTL,
			uintptr(b.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
		if errno == 0 {
			return int64(theirs), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (b *broker) answer(n *notification) {
	v := verdict{id: n.id}
	var err error
	if n.call == unix.SYS_OPENAT || n.call == sysOpen {
		v.value, err = b.open(n)
	} else {
		err = b.decide(n)
	}
	if errors.Is(err, errProceed) {
		v.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if err != nil {
		errno := unix.EPERM
		errors.As(err, &errno)
		v.errno = -int32(errno)
	}
	_ = b.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v)) // It fails if the program has died.
}

func (b *broker) decide(n *notification) error {
	number := n.number
	switch n.call {
	case unix.SYS_BIND:
		return b.bind(n)
	case unix.SYS_CONNECT:
		if b.ports != nil {
			if err := b.connectToItself(n); !errors.Is(err, errProceed) || !b.checksConnect {
				return err
			}
		}
		return b.connect(n, number(0), n.arguments[1], number(2))
	case unix.SYS_FCHMOD, unix.SYS_FCHMODAT, sysChmod, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, sysChown, sysLchown,
		unix.SYS_UTIMENSAT, unix.SYS_TRUNCATE:
		return b.changeMetadata(n)
	case unix.SYS_SETPGID:
		if number(1) == number(0) || number(1) == n.process() {
			return errProceed // A new group.
		}
		return checkTarget(-number(1))
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET:
		return checkTarget(number(1))
	case unix.SYS_FCNTL:
		return checkTarget(number(2))
	default:
		return checkTarget(number(0))
	}
}

// checkTarget lets a call act on a process of the sandbox or, for a negative ID, on one of its groups.
func checkTarget(id int) error {
	self := os.Getpid()
	stat := func(pid int) procfs.Stat { return procfs.ReadStat(procfs.Path(pid, "stat")) }
	switch {
	case id == 0:
		return errProceed
	case id == -1: // Every process of the user.
		return unix.EPERM
	case id > 0:
		for ancestor := stat(id).Parent; ancestor != 0; ancestor = stat(ancestor).Parent {
			if ancestor == self {
				return errProceed
			}
		}
	default:
		// No process can join a group outside, so one member vouches for all.
		for pid := range procfs.Family(procfs.Children(self)...) {
			if stat(pid).Group == -id {
				return errProceed
			}
		}
	}
	if errors.Is(unix.Kill(id, 0), unix.ESRCH) {
		return unix.ESRCH // Programs tell that from a refusal.
	}
	return unix.EPERM
}

func borrowFile(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// canBorrowFiles is false in a container whose own filter forbids that, as Docker's does.
func canBorrowFiles() bool {
	fd, err := borrowFile(os.Getpid(), 0)
	unix.Close(fd)
	return err == nil
}

func (n *notification) number(argument int) int { return int(int32(n.arguments[argument])) }

func (n *notification) process() int {
	return int(procfs.ReadTable(procfs.Path(int(n.thread), "status")).Value("Tgid"))
}

// memory returns as much of the program's memory as can be read there. It does without
// process_vm_readv, which the filters of some containers forbid.
func (n *notification) memory(pointer uint64, size int) []byte {
	memory, err := unix.Open(procfs.Path(int(n.thread), "mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(memory)
	content := make([]byte, size)
	size, _ = unix.Pread(memory, content, int64(pointer))
	return content[:max(size, 0)]
}

func (n *notification) text(pointer uint64) string {
	text, _, _ := bytes.Cut(n.memory(pointer, unix.PathMax), []byte{0})
	return string(text)
}

// openFile names a file that the program has open.
func (n *notification) openFile(fd int) string {
	if fd == unix.AT_FDCWD {
		return procfs.Path(int(n.thread), "cwd")
	}
	return procfs.Path(int(n.thread), "fd/"+strconv.Itoa(fd))
}

// path returns what the broker must open to find what the program means by a name in a folder.
func (n *notification) path(folder int, name string) string {
	if rest, ok := strings.CutPrefix(name, "/proc/self/"); ok {
		return procfs.Path(int(n.thread), rest)
	}
	if name == "" || name[0] == '/' {
		return name
	}
	return n.openFile(folder) + "/" + name
}
