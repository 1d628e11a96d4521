package initproc

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// changeMetadata makes a call that changes a file's mode, owner, times or size, if the file may be written.
func (b *broker) changeMetadata(n *notification) error {
	// The call names its file by a descriptor, by a path, or by both. Its other arguments start at rest.
	var path string
	var rest, flags int
	switch n.call {
	case unix.SYS_FCHMOD, unix.SYS_FCHOWN:
		path, rest = n.openFile(n.number(0)), 1
	case unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT:
		path, rest = n.path(n.number(0), n.text(n.arguments[1])), 2
	default:
		path, rest = n.path(unix.AT_FDCWD, n.text(n.arguments[0])), 1
	}
	switch n.call {
	case unix.SYS_FCHOWNAT:
		flags = n.number(4)
	case unix.SYS_UTIMENSAT:
		flags = n.number(3)
	case sysLchown:
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	openFlags := 0
	if path == "" && (flags&unix.AT_EMPTY_PATH != 0 || n.call == unix.SYS_UTIMENSAT && n.arguments[1] == 0) {
		path = n.openFile(n.number(0))
	} else if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		openFlags = unix.O_NOFOLLOW
	}

	return b.onFile(path, openFlags, Write, func(file string) error {
		switch n.call {
		case unix.SYS_FCHMOD, unix.SYS_FCHMODAT, sysChmod:
			return unix.Chmod(file, uint32(n.number(rest)))
		case unix.SYS_TRUNCATE:
			return unix.Truncate(file, int64(n.arguments[rest]))
		case unix.SYS_UTIMENSAT:
			return n.setTimes(file, n.arguments[rest])
		}
		// The broker may be root, and must give away no file on a program's word. Archivers expect a success.
		if user, group := n.number(rest), n.number(rest+1); os.Geteuid() != 0 {
			return unix.Chown(file, user, group)
		}
		return nil
	})
}

func (n *notification) setTimes(file string, pointer uint64) error {
	if pointer == 0 {
		return unix.UtimesNano(file, nil)
	}
	var times [2]unix.Timespec
	content := unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))
	if copy(content, n.memory(pointer, len(content))) < len(content) {
		return unix.EFAULT
	}
	return unix.UtimesNano(file, times[:])
}

// connect makes the call on a copy of the program's socket. A Unix socket must be at an allowed path.
func (b *broker) connect(n *notification, fd int, pointer uint64, size int) error {
	if size < 2 || size > unix.SizeofSockaddrAny+16 {
		return unix.EINVAL
	}
	address := n.memory(pointer, size)
	if len(address) < size {
		return unix.EFAULT
	}
	socket, err := borrowFile(n.process(), fd)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// Had the program died, its ID could have passed to a stranger.
	if err := b.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)); err != nil {
		return err
	}
	if *(*uint16)(unsafe.Pointer(&address[0])) != unix.AF_UNIX {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT,
			uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(size))
		if errno != 0 {
			return errno
		}
		return nil
	}
	name := unix.ByteSliceToString(address[2:])
	if name == "" {
		return unix.EPERM // An abstract socket, which can be anybody's.
	}
	return b.onFile(n.path(unix.AT_FDCWD, name), 0, Read, func(file string) error {
		return unix.Connect(socket, &unix.SockaddrUnix{Name: file})
	})
}

// onFile runs act if a rule gives that access to the file. It holds the file open
// meanwhile, and gives act a name for that very file, so no link can be swapped in.
func (b *broker) onFile(path string, flags int, access Access, act func(file string) error) error {
	fd, err := unix.Open(path, flags|unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	file := "/proc/self/fd/" + strconv.Itoa(fd)
	found, err := os.Readlink(file)
	if err != nil {
		return err
	}
	for _, rule := range b.rules {
		// A device is there to be written to, and not to have its mode changed.
		isDevice := access == Write && strings.HasPrefix(rule.Path, "/dev/")
		if rule.Access >= access && !isDevice && Within(rule.Path, found) {
			return act(file)
		}
	}
	return unix.EACCES
}
