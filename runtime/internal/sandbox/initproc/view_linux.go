package initproc

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

// view is the file system of a sandbox that has namespaces. It starts empty, and
// gets each allowed path as a mount, at the same place as outside.
type view struct {
	// outside is the machine's own root. No program inherits it, so only the init can add to the view.
	outside int
}

const (
	// The folders that lead to mounts are in memory, and are not for programs to write in.
	scaffoldOptions = "mode=0555,size=256k,nr_inodes=4096"
	scaffoldMode    = 0o555
	// reservedPIDs is how many low process IDs the kernel uses only once.
	reservedPIDs = 300
)

// enterView makes an empty root with /proc and /dev, and moves this process into it.
func enterView(setup Setup) (*view, error) {
	outside, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open /", err)
	}
	if err := unix.Mount("gitfn", setup.Root, "tmpfs", unix.MS_NOSUID, scaffoldOptions); err != nil {
		return nil, os.NewSyscallError("mount a root", err)
	}
	// A mount of a folder above must not bring this one along.
	if err := unix.Mount("", setup.Root, "", unix.MS_UNBINDABLE, ""); err != nil {
		return nil, os.NewSyscallError("mount a root", err)
	}
	if err := errors.Join(unix.Chroot(setup.Root), unix.Chdir("/")); err != nil {
		return nil, os.NewSyscallError("chroot", err)
	}
	if err := mountNew("proc", "/proc", unix.MS_NODEV, ""); err != nil {
		return nil, err
	}
	numberProcesses(setup)
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, readOnly); err != nil {
		return nil, os.NewSyscallError("make /proc read-only", err)
	}
	return &view{outside}, mountNew("devpts", "/dev/pts", 0, "newinstance,ptmxmode=0666,max=64")
}

// numberProcesses sets the range of the PID namespace's IDs. Neither setting is essential.
func numberProcesses(setup Setup) {
	// This is the only bound that holds for root too. Before Linux 6.14 the file was the whole machine's.
	if kernelAtLeast(6, 14) {
		_ = os.WriteFile("/proc/sys/kernel/pid_max", []byte(strconv.Itoa(reservedPIDs+setup.Tasks)), 0)
	}
	// Programs put their ID in logs and in the names of lock files, so instances should not all have the same.
	_ = os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(reservedPIDs+setup.FirstPID%setup.Tasks)), 0)
}

func kernelAtLeast(wantMajor, wantMinor int) bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	}
	return major > wantMajor || major == wantMajor && minor >= wantMinor
}

func mountNew(kind, at string, flags uintptr, options string) error {
	if err := os.MkdirAll(at, scaffoldMode); err != nil {
		return os.NewSyscallError("make "+at, err)
	}
	return os.NewSyscallError("mount "+at, unix.Mount(kind, at, kind, flags|unix.MS_NOSUID, options))
}

// makeEntry calls create, which makes something at a path. Most folders above are there already,
// so it looks at those only after a failure.
func makeEntry(at string, create func() error) error {
	if err := create(); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return errors.Join(os.MkdirAll(path.Dir(at), scaffoldMode), create())
}

func (v *view) apply(rule Rule) error {
	var info unix.Stat_t
	if rule.Access != Link && unix.Fstatat(v.outside, "."+rule.Source, &info, 0) != nil {
		return nil //nolint:nilerr // It has been removed since, so there is nothing to show or to hide.
	}
	isFolder := info.Mode&unix.S_IFMT == unix.S_IFDIR
	switch {
	case rule.Access == Link:
		// It fails where a mount already shows the real link.
		_ = makeEntry(rule.Path, func() error { return unix.Symlink(rule.Source, rule.Path) })
		return nil
	case rule.Access == Hide && isFolder:
		return mountNew("tmpfs", rule.Path, 0, scaffoldOptions)
	case rule.Access == Hide:
		// A device that may not be opened gives "permission denied".
		return v.bind("/dev/null", rule.Path, false, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	case rule.Access == Read || info.Mode&unix.S_IFMT == unix.S_IFCHR:
		// A device can still be written to, but its mode cannot be changed.
		return v.bind(rule.Source, rule.Path, isFolder, unix.MOUNT_ATTR_RDONLY)
	default:
		return v.bind(rule.Source, rule.Path, isFolder, 0)
	}
}

// copyMounts returns a path of the machine, with all that is mounted below it, as a mount that is
// attached nowhere. The caller must close it.
func (v *view) copyMounts(source string, attributes uint64) (tree int, err error) {
	tree, err = unix.OpenTree(v.outside, "."+source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return -1, os.NewSyscallError("open "+source, err)
	}
	// Private, or what the machine mounts there later would appear, and be writable.
	settings := unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &settings); err != nil {
		unix.Close(tree)
		return -1, os.NewSyscallError("restrict "+source, err)
	}
	return tree, nil
}

// shareMounts answers Request.ShareMounts.
func (v *view) shareMounts() (files []int, err error) {
	tree, err := v.copyMounts("/", unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return nil, err
	}
	return []int{tree}, nil
}

// bind shows a path of the machine, with all that is mounted below it.
func (v *view) bind(source, at string, isFolder bool, attributes uint64) error {
	tree, err := v.copyMounts(source, attributes)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	// Should these fail, the mount says so.
	if isFolder {
		_ = makeEntry(at, func() error { return unix.Mkdir(at, scaffoldMode) })
	} else {
		_ = makeEntry(at, func() error { return unix.Mknod(at, unix.S_IFREG, 0) })
	}
	return os.NewSyscallError("mount "+at, unix.MoveMount(tree, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH))
}
