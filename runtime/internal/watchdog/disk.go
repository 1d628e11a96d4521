package watchdog

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// blockSize is the unit of a file's Blocks.
	blockSize = 512
	// entrySize is what a file counts for at least, so that a flood of empty ones shows too.
	entrySize = 4 << 10
	// leastOffence spares a function that holds too little to have filled the disk.
	leastOffence = 16 << 20
)

// disk is a file system that functions write to.
type disk struct {
	folder string
	device uint64
	// free is how much was left when the functions were last measured, and measured when that was.
	free     int64
	measured time.Time
}

func deviceOf(file *syscall.Stat_t) uint64 { return uint64(file.Dev) } //nolint:unconvert // macOS has another type.

func disksOf(folders []string) (disks []*disk) {
	for _, folder := range folders {
		var info syscall.Stat_t
		if syscall.Stat(folder, &info) == nil && !slices.ContainsFunc(disks, func(d *disk) bool { return d.device == deviceOf(&info) }) {
			disks = append(disks, &disk{folder: folder, device: deviceOf(&info)})
		}
	}
	return disks
}

// space returns the free bytes of a folder's disk, and whether that is too little: under a fifth, and under 2 GiB.
func space(folder string) (free int64, short bool) {
	var info syscall.Statfs_t
	if syscall.Statfs(folder, &info) != nil {
		return 0, false
	}
	size := int64(info.Blocks) * int64(info.Bsize) //nolint:unconvert // macOS has another type.
	free = int64(info.Bavail) * int64(info.Bsize)  //nolint:unconvert // Likewise.
	if info.Files > 0 && info.Ffree < info.Files/10 {
		free = min(free, int64(info.Ffree)*entrySize)
	}
	return free, free < min(size/5, 2<<30)
}

func (d *disk) guard(subjects []*subject, leaving bool) {
	free, short := space(d.folder)
	// Measuring walks every folder, so a disk that is merely full is not measured each time.
	if !short || leaving || free > d.free-leastOffence && time.Since(d.measured) < 2*time.Second {
		return
	}
	d.free, d.measured = free, time.Now()
	onThisDisk := func(_ string, device uint64) bool { return device == d.device }
	counted := map[string]bool{}
	o := findOffender(subjects, func(s *subject) int64 {
		size := s.namelessFiles(onThisDisk)
		for _, folder := range s.Folders {
			size += d.sizeOf(folder)
		}
		// Stopping a function frees none of its data, so that counts only while it grows.
		before := s.dataSize
		if data := d.sizeOf(s.Data); data > before && !counted[s.Data] {
			s.dataSize, counted[s.Data] = data, true
			size += data
		}
		return size
	})
	if o.largest != nil && o.uses > max(free, leastOffence) {
		o.largest.stop(fmt.Errorf("%w: the disk had %d MiB left, and this function's files took the most, %d MiB; make it delete what it has finished with",
			ErrDisk, free>>20, o.uses>>20))
	}
}

// sizeOf returns what a folder takes on this disk.
func (d *disk) sizeOf(folder string) (bytes int64) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return 0
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil //nolint:nilerr // It has just been deleted.
		}
		file := info.Sys().(*syscall.Stat_t)
		if deviceOf(file) != d.device {
			return filepath.SkipDir
		}
		// A function must not be able to hide its files by closing their folder.
		if entry.IsDir() && info.Mode()&0o500 != 0o500 {
			_ = root.Chmod(name, info.Mode()|0o500)
		}
		bytes += max(file.Blocks*blockSize, entrySize)
		return nil
	})
	return bytes
}

// FillsDisk reports whether a folder's disk is short of space, and the folder holds more than is left.
func FillsDisk(folder string) bool {
	free, short := space(folder)
	return short && slices.ContainsFunc(disksOf([]string{folder}), func(d *disk) bool { return d.sizeOf(folder) > max(free, leastOffence) })
}
