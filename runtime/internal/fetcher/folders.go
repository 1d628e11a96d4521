package fetcher

import (
	"io/fs"
	"os"
	"path/filepath"
)

// FreshFolder returns the real path of a new folder in dir. All else in dir is
// removed in the background, as that can take longer than a start should.
func FreshFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	leftovers, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	go func() {
		for _, leftover := range leftovers {
			Remove(filepath.Join(dir, leftover.Name()))
		}
	}()
	return os.MkdirTemp(dir, "")
}

// Remove removes a folder, even if a program has made parts of it read-only. What stays goes at
// the next start.
func Remove(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
