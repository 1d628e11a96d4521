package tree

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// openFile tells its Tree of a read that fails, so that the failure cannot be
// taken for a fault of the content, whoever was reading.
type openFile struct {
	tree   *Tree
	name   string
	file   fs.File
	buffer *bufio.Reader
}

func (t *Tree) open(name string) (*openFile, error) {
	file, err := t.fsys.Open(name)
	if err != nil {
		return nil, t.fail(name, err)
	}
	return &openFile{tree: t, name: name, file: file, buffer: bufio.NewReaderSize(file, 64)}, nil
}

func (f *openFile) Read(p []byte) (int, error) {
	n, err := f.buffer.Read(p)
	return n, f.note(err)
}

func (f *openFile) Close() error { return f.file.Close() }

func (f *openFile) note(err error) error {
	if err != nil && !errors.Is(err, io.EOF) {
		return f.tree.fail(f.name, err)
	}
	return err
}

func (f *openFile) size() (int64, error) {
	info, err := f.file.Stat()
	if err != nil {
		return 0, f.tree.fail(f.name, err)
	}
	return info.Size(), nil
}

func (f *openFile) isLFSPointer() bool {
	const start = "version https://git-lfs.github.com/spec/v1"
	head, err := f.buffer.Peek(len(start))
	return f.note(err) == nil && bytes.Equal(head, []byte(start))
}

func lfsError(name string) error {
	return fmt.Errorf(
		"%s is a Git LFS pointer, and gitfn does not fetch LFS content; commit the file itself, or download it in the build",
		name)
}
