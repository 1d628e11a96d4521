package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Tree is the group of version 2 that holds a group for each sandbox. gitfn is in
// one beside it, so whatever the sandboxes do together, it keeps its own share.
type Tree struct{ folder string }

// defaultWeight is a group's usual share of the processors.
const defaultWeight = 100

// Delegate moves this process into a group below its own, and makes the Tree beside that, with
// the given bounds. It must come before any child is started. It returns nil if the group is not gitfn's to divide.
func Delegate(memory, tasks int64) (*Tree, error) {
	folder := own("")
	if !isDelegated(folder) {
		return nil, nil
	}
	self, sandboxes := filepath.Join(folder, "gitfn"), filepath.Join(folder, "sandboxes")
	if err := errors.Join(os.MkdirAll(self, 0o755), os.MkdirAll(sandboxes, 0o755)); err != nil {
		return nil, err
	}
	// Only a group with no process of its own can hand out controllers.
	if err := set(self, "cgroup.procs", os.Getpid()); err != nil {
		return nil, err
	}
	// A user's own systemd may hand over only some of them. The watchdog stands in for the rest.
	for _, parent := range []string{folder, sandboxes} {
		for _, controller := range []string{"+cpu", "+memory", "+pids"} {
			_ = set(parent, "cgroup.subtree_control", controller)
		}
	}
	_ = errors.Join(set(sandboxes, "memory.max", memory), set(sandboxes, "pids.max", tasks))
	return &Tree{sandboxes}, nil
}

func isDelegated(folder string) bool {
	processes, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
	alone := slices.Equal(strings.Fields(string(processes)), []string{strconv.Itoa(os.Getpid())})
	if !alone || unix.Access(filepath.Join(folder, "cgroup.subtree_control"), unix.W_OK) != nil {
		return false
	}
	// Root can write to any group, so it needs systemd's word.
	_, err := unix.Getxattr(folder, "user.delegate", nil)
	return err == nil || os.Geteuid() != 0
}

func set(folder, file string, value any) error {
	control, err := os.OpenFile(filepath.Join(folder, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(control, value)
	return errors.Join(err, control.Close())
}

// Group is the group of one sandbox.
type Group struct{ folder string }

// NewGroup makes a group for at most that many processes and threads.
func (t *Tree) NewGroup(tasks int) (*Group, error) {
	folder, err := os.MkdirTemp(t.folder, "")
	if err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	// A sandbox that has lost one of its processes to the kernel is better replaced whole.
	_ = errors.Join(set(folder, "pids.max", tasks), set(folder, "memory.oom.group", 1), os.Chmod(folder, 0o755))
	return &Group{folder}, nil
}

// Open returns the group's folder, by which a process is started in it.
func (g *Group) Open() (*os.File, error) { return os.Open(g.folder) }

// ShareWith gives the group its part of a usual share of the processors, as one of count.
// It fails without that controller.
func (g *Group) ShareWith(count int) error {
	return set(g.folder, "cpu.weight", max(1, defaultWeight/count))
}

// Remove removes a group whose processes have ended. One that stays goes with gitfn's own.
func (g *Group) Remove() { _ = os.Remove(g.folder) }
