// Package cgroup reads the limits that Linux's control groups put on gitfn, and
// divides gitfn's own group among sandboxes where systemd has delegated it.
package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

const root = "/sys/fs/cgroup"

// own returns the folder of this process's group for a controller, in version 1 or else in version 2.
func own(controller string) (folder string) {
	content, _ := os.ReadFile("/proc/self/cgroup") // Without it there are no groups.
	for line := range strings.Lines(string(content)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if controllers == "" {
			folder = filepath.Join(root, path)
		} else if slices.Contains(strings.Split(controllers, ","), controller) {
			return filepath.Join(root, controller, path)
		}
	}
	return folder
}

// Limit is the tightest limit on a resource, in this process's group or one above it.
type Limit struct {
	// Max is 0 if there is none.
	Max    int64
	folder string
}

func tightest(controller string, files ...string) (limit Limit) {
	for folder := own(controller); strings.HasPrefix(folder, root); folder = filepath.Dir(folder) {
		for _, file := range files {
			most := procfs.ReadNumber(filepath.Join(folder, file))
			if most > 0 && (limit.Max == 0 || most < limit.Max) {
				limit = Limit{most, folder}
			}
		}
	}
	return limit
}

// MemoryLimit is in bytes.
func MemoryLimit() Limit { return tightest("memory", "memory.max", "memory.limit_in_bytes") }

// TaskLimit counts processes and threads.
func TaskLimit() Limit { return tightest("pids", "pids.max") }

// FreeMemory returns what is left of a MemoryLimit. Cached files count as free, as the kernel can drop them.
func (l Limit) FreeMemory() int64 {
	stat := procfs.ReadTable(filepath.Join(l.folder, "memory.stat"))
	if used := procfs.ReadNumber(filepath.Join(l.folder, "memory.current")); used > 0 {
		return l.Max - used + stat.Value("active_file") + stat.Value("inactive_file")
	}
	used := procfs.ReadNumber(filepath.Join(l.folder, "memory.usage_in_bytes"))
	return l.Max - used + stat.Value("total_active_file") + stat.Value("total_inactive_file")
}

// FreeTasks returns what is left of a TaskLimit.
func (l Limit) FreeTasks() int64 {
	return l.Max - procfs.ReadNumber(filepath.Join(l.folder, "pids.current"))
}
