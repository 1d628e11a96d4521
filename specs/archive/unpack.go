package archive

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// maxPath bounds a path and a link's target.
const maxPath = 1024

// Limits bounds an archive, unpacked.
type Limits struct {
	Bytes int64
	// Files bounds the files and links, and apart from them the folders.
	Files int
}

// OrDefault returns the limits with the default in place of each zero.
func (l Limits) OrDefault() Limits {
	return Limits{Bytes: cmp.Or(l.Bytes, 512<<20), Files: cmp.Or(l.Files, 100_000)}
}

// Check returns an *Error if so many files or bytes are past the limits.
func (l Limits) Check(files int, size int64) error {
	if files > l.Files {
		return invalid(
			"the archive has more than the limit of %d files; leave some out, or have the operator raise the limit",
			l.Files)
	}
	if size > l.Bytes {
		return invalid(
			"the archive unpacks to more than the limit of %d bytes; leave something out, or have the operator raise the limit",
			l.Bytes)
	}
	return nil
}

// IsZip reports whether content that starts with head, four bytes or more, is a zip.
func IsZip(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06"))
}

// IsZipFile is IsZip for the start of a file. If that cannot be read, the next read reports it.
func IsZipFile(file io.ReaderAt) bool {
	head := make([]byte, 4)
	n, _ := file.ReadAt(head, 0)
	return IsZip(head[:n])
}

// Zip is an archive whose table of contents has been checked. Its errors are
// *Error where the archive is at fault.
type Zip struct {
	// Files holds the files and links.
	Files []File
	// Folders holds every folder but the root, each after its parent.
	Folders []string
	// Bytes is the size of all files, unpacked.
	Bytes int64
}

// Open reads a zip's table of contents. It refuses one that is past the limits,
// or has a path or a link that leads out of it.
func Open(r io.ReaderAt, size int64, limits Limits) (*Zip, error) {
	reader, err := NewReader(faultless{r}, size, limits)
	if _, refused := errors.AsType[*Error](err); refused {
		return nil, err
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, blame(err)
	}
	z, isFolder := &Zip{}, map[string]bool{".": true}
	for _, entry := range reader.File {
		// Some Windows tools write backslashes, against the format.
		name := entry.Name
		if entry.CreatorVersion>>8 == 0 {
			name = strings.ReplaceAll(name, `\`, "/")
		}
		folder := entry.Mode().IsDir() || strings.HasSuffix(name, "/")
		name = path.Clean(name)
		if !fs.ValidPath(name) || len(name) > maxPath || strings.ContainsRune(name, 0) {
			return nil, invalid(
				"%.200q cannot be a path in an archive; use relative paths in UTF-8 that stay inside it, of at most %d bytes",
				entry.Name, maxPath)
		}
		if err := z.claim(isFolder, name, folder); err != nil {
			return nil, err
		}
		if !folder {
			file, err := fileOf(name, entry)
			if err != nil {
				return nil, err
			}
			// archive/zip fails a read that goes past the declared size.
			z.Files, z.Bytes = append(z.Files, file), z.Bytes+int64(min(entry.UncompressedSize64, 1<<62))
		}
		if err := limits.Check(max(len(z.Files), len(z.Folders)), z.Bytes); err != nil {
			return nil, err
		}
	}
	return z, nil
}

// claim records a path and the folders above it, and refuses a clash, so that no
// entry lies below a link.
func (z *Zip) claim(isFolder map[string]bool, name string, folder bool) error {
	if was, seen := isFolder[name]; seen {
		if was && folder {
			return nil
		}
		return invalid("%q is in the archive twice; remove one", name)
	}
	if err := z.claim(isFolder, path.Dir(name), true); err != nil {
		return err
	}
	if isFolder[name] = folder; folder {
		z.Folders = append(z.Folders, name)
	}
	return nil
}

func fileOf(name string, entry *zip.File) (File, error) {
	open := func() (io.ReadCloser, error) {
		content, err := entry.Open()
		if err != nil {
			return nil, blame(err)
		}
		return blaming{content}, nil
	}
	switch mode := entry.Mode(); mode.Type() {
	case 0:
		return File{Path: name, Executable: mode&0o111 != 0, Open: open}, nil
	case fs.ModeSymlink:
		content, err := open()
		if err != nil {
			return File{}, err
		}
		defer content.Close()
		written, err := io.ReadAll(io.LimitReader(content, maxPath+1))
		if err != nil {
			return File{}, err
		}
		target, err := linkTarget(name, string(written))
		return File{Path: name, Link: target}, err
	default:
		return File{}, invalid("%q is not a file, a folder or a link; leave it out of the archive", name)
	}
}

// linkTarget returns a target whose every ".." comes first. Those climb through
// real folders, so no chain of such links can lead out.
func linkTarget(name, target string) (string, error) {
	if target == "" || len(target) > maxPath || strings.ContainsRune(target, 0) ||
		path.IsAbs(target) || !fs.ValidPath(path.Join(path.Dir(name), target)) {
		return "", invalid(
			"the link %q leads out of the archive, to %.200q; copy its target in instead", name,
			target)
	}
	return path.Clean(target), nil
}

// Unpack writes the archive into dir, which must be empty or missing. After an
// error, dir holds a part of it.
func (z *Zip) Unpack(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Folders are made first. On a file system that ignores case, a link could
	// otherwise take a folder's place.
	for _, folder := range z.Folders {
		if err := os.Mkdir(filepath.Join(dir, folder), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return unpackError(folder, err)
		}
	}
	buffer := make([]byte, 128<<10)
	for _, file := range z.Files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := create(filepath.Join(dir, file.Path), file, buffer); err != nil {
			return unpackError(file.Path, err)
		}
	}
	return nil
}

func create(name string, file File, buffer []byte) error {
	if file.Link != "" {
		return os.Symlink(file.Link, name)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	mode := fs.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	if file.Executable && runtime.GOOS == "linux" {
		// A child forked now would hold the file open for a moment, and running it
		// would fail with ETXTBSY.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{out}, content, buffer)
	return errors.Join(err, out.Close())
}

func unpackError(name string, err error) error {
	switch {
	case errors.Is(err, fs.ErrExist):
		return invalid("%q and another path in the archive are the same on this file system; rename one", name)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return invalid("%.200q is too long a name for this file system; rename it", name)
	}
	return fmt.Errorf("unpack %s: %w", name, err)
}

// readFailure is an error of the reader under a zip, which says nothing about the zip.
type readFailure struct{ error }

func (f readFailure) Unwrap() error { return f.error }

type faultless struct{ io.ReaderAt }

func (r faultless) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, zip.ErrFormat
	}
	n, err := r.ReaderAt.ReadAt(p, offset)
	if err != nil && err != io.EOF {
		err = readFailure{err}
	}
	return n, err
}

type blaming struct{ io.ReadCloser }

func (r blaming) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is the end.
		err = blame(err)
	}
	return n, err
}

func blame(err error) error {
	if _, ok := errors.AsType[readFailure](err); ok {
		return err
	}
	return invalid("the zip cannot be read (%v); make it again", err)
}
