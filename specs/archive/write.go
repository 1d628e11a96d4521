// Package archive writes and unpacks the zips that hold functions.
//
// The same files always give the same bytes, so a checksum names a version of
// the code. Unpacking trusts nothing in a zip: it writes only within its folder,
// and only up to its limits.
package archive

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// File is one file of an archive. Folders are implied.
type File struct {
	// Path is relative and separated by slashes.
	Path       string
	Executable bool
	// Link makes the file a symbolic link to this relative path. Only builds make links.
	Link string
	// Open reads the content. A link needs none.
	Open func() (io.ReadCloser, error)
}

// Error is a fault of an archive itself, as opposed to a failure to read or write it.
type Error struct{ Message string }

func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) error { return &Error{fmt.Sprintf(format, args...)} }

// Write writes a zip that depends on nothing but the files. It is sorted, has no
// times, and is not compressed, since a compressor's output changes between releases.
func Write(w io.Writer, files []File) error {
	files = slices.SortedFunc(slices.Values(files), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	out, buffer := zip.NewWriter(w), make([]byte, 32<<10)
	for i, file := range files {
		if !fs.ValidPath(file.Path) || file.Path == "." {
			return invalid("%q cannot be a path in an archive; use a relative path in UTF-8", file.Path)
		}
		if i > 0 && files[i-1].Path == file.Path {
			return invalid("%q is in the archive twice; remove one", file.Path)
		}
		if err := add(out, file, buffer); err != nil {
			return fmt.Errorf("pack %s: %w", file.Path, err)
		}
	}
	return out.Close()
}

func add(out *zip.Writer, file File, buffer []byte) error {
	const firstDOSDate = 1<<5 | 1 // 1 January 1980. Some tools refuse a zero.
	header := &zip.FileHeader{Name: file.Path, Method: zip.Store}
	header.ModifiedDate = firstDOSDate //nolint:staticcheck // Modified would add an extra field to each entry.
	switch {
	case file.Link != "":
		if _, err := linkTarget(file.Path, file.Link); err != nil {
			return err
		}
		header.SetMode(fs.ModeSymlink | 0o777)
	case file.Executable:
		header.SetMode(0o755)
	default:
		header.SetMode(0o644)
	}
	entry, err := out.CreateHeader(header)
	if err != nil {
		return err
	}
	if file.Link != "" {
		_, err := io.WriteString(entry, file.Link)
		return err
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	// The wrapper hides WriteTo, with which a file would allocate a buffer of its own.
	_, err = io.CopyBuffer(entry, struct{ io.Reader }{content}, buffer)
	return err
}

// AddFiles appends a file on disk, or all files in a folder except .git, under a
// name. A link within a folder stays a link.
func AddFiles(files []File, given, name string) ([]File, error) {
	root, err := filepath.EvalSymlinks(given)
	if err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(at string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := File{
			Path:       path.Join(name, filepath.ToSlash(strings.TrimPrefix(at, root))),
			Executable: info.Mode()&0o100 != 0,
			Open:       func() (io.ReadCloser, error) { return os.Open(at) },
		}
		if entry.Type() == fs.ModeSymlink {
			file.Link, err = os.Readlink(at)
		} else if !entry.Type().IsRegular() {
			err = fmt.Errorf("%s is not a plain file; move it out of the code", at)
		}
		files = append(files, file)
		return err
	})
	return files, err
}
