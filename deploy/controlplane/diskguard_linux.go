package controlplane

import (
	"os"

	"golang.org/x/sys/unix"
)

// reserve allocates a file's blocks up to size, without changing its length. It does nothing on
// a file system that cannot do that.
func reserve(name string, size int64) {
	if file, err := os.OpenFile(name, os.O_WRONLY, 0); err == nil {
		_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
		_ = file.Close()
	}
}
