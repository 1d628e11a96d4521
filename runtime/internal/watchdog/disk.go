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
	// inMemory says that its files take memory, as those in /tmp often do.
	inMemory bool
	// free is how much was left when the functions were last measured, and measured when that was.
	free     int64
	measured time.Time
}

func deviceOf(file *syscall.Stat_t) uint64 { return uint64(file.Dev) } //nolint:unconvert // macOS has another type.

func disksOf(folders []string) (disks []*disk) {
	for _, folder := range folders {
		var info syscall.Stat_t
		known := func(d *disk) bool { return d.device == deviceOf(&info) }
		if syscall.Stat(folder, &info) == nil && !slices.ContainsFunc(disks, known) {
			disks = append(disks, &disk{folder: folder, device: deviceOf(&info), inMemory: isInMemory(folder)})
		}
	}
	return disks
}

func isInMemory(folder string) bool {
	const tmpfs = 0x01021994
	var info syscall.Statfs_t
	return syscall.Statfs(folder, &info) == nil && info.Type == tmpfs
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

// dataFolders holds what each lasting folder took when its disk was last seen to have room.
// Stopping a function frees none of that, so only what the folder has grown by since counts against it.
type dataFolders map[string]baseline

type baseline struct {
	size     int64
	measured time.Time
}

// guard stops the largest offender if the disk is short. It returns that one's Data, if that was the cause.
func (d *disk) guard(subjects []*subject, data dataFolders, leaving bool) (full string) {
	free, short := space(d.folder)
	for _, s := range subjects {
		known, ok := data[d.folder+s.Data]
		if s.Data != "" && (!ok || !short && time.Since(known.measured) > time.Minute) {
			data[d.folder+s.Data] = baseline{d.sizeOf(s.Data), time.Now()}
		}
	}
	// Measuring walks every folder, so a disk that is merely full is not measured each time.
	if !short || leaving || free > d.free-leastOffence && time.Since(d.measured) < 2*time.Second {
		return ""
	}
	d.free, d.measured = free, time.Now()

	onThisDisk := func(_ string, device uint64) bool { return device == d.device }
	sizes := map[string]int64{}
	// Instances share some folders, and each of those counts once.
	once := func(folder string) int64 {
		if _, counted := sizes[folder]; counted {
			return 0
		}
		sizes[folder] = max(0, d.sizeOf(folder)-data[d.folder+folder].size)
		return sizes[folder]
	}
	o := findOffender(subjects, func(s *subject) int64 {
		size := s.namelessFiles(onThisDisk) + once(s.Data)
		for _, folder := range s.Folders {
			size += once(folder)
		}
		return size
	})
	if o.largest == nil || o.uses <= max(free, leastOffence) {
		return ""
	}
	if sizes[o.largest.Data] > o.uses/2 {
		full = o.largest.Data
	}
	o.largest.stop(fmt.Errorf("%w: the disk had %d MiB left, and this function had written the most, %d MiB; "+
		"make it delete what it has finished with", ErrDisk, free>>20, o.uses>>20))
	return full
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

// IsShort reports whether a folder's disk is short of space.
func IsShort(folder string) bool {
	_, short := space(folder)
	return short
}

// HasFilledDisk reports whether a subject was stopped for the growth of this Data folder, and its disk is still short.
func (w *Watchdog) HasFilledDisk(data string) bool {
	if _, full := w.full.Load(data); full && IsShort(data) {
		return true
	}
	w.full.Delete(data)
	return false
}
