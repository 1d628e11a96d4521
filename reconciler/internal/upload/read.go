package upload

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

const (
	maxEntries = 200_000
	// maxText bounds the paths and link targets together, and also the messages.
	maxText = 32 << 20
)

var errUnread = errors.New("the client did not send this file; " +
	"use the same version of gitfn as the server")

// Tree is the files of an upload. Like a commit's tree it follows no link, and its entries
// are specs.Identified, so that no ignore rule is applied a second time.
type Tree struct {
	// content holds the files one after the other. No path of the upload reaches the disk.
	content  *os.File
	entries  map[string]*entry
	children map[string][]fs.DirEntry
}

// Read reads an upload whose files have at most maxBytes, and keeps them in spool.
func Read(r io.Reader, spool *os.File, maxBytes int64) (*Tree, Commit, error) {
	var commit Commit
	plain, err := gzip.NewReader(r)
	if err != nil {
		return nil, commit, err
	}
	in := tar.NewReader(plain)
	if _, err := in.Next(); err != nil {
		return nil, commit, err
	}
	if err := json.NewDecoder(io.LimitReader(in, maxText)).Decode(&commit); err != nil {
		return nil, commit, err
	}
	t := &Tree{content: spool, entries: map[string]*entry{}, children: map[string][]fs.DirEntry{}}
	for offset, text := int64(0), 0; ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			// Only gzip's checksum tells a whole upload from one that broke off between two files.
			if _, err = io.CopyN(io.Discard, plain, 1<<20); errors.Is(err, io.EOF) {
				return t, commit, nil
			}
			return nil, commit, errors.Join(errors.New("it does not end where it should"), err)
		} else if err != nil {
			return nil, commit, err
		}
		name := strings.Clone(header.Name) // It could keep a large header in memory.
		switch text += len(name) + len(header.Linkname); {
		case len(t.entries) == maxEntries || text > maxText:
			return nil, commit, fmt.Errorf("it is past the limit of %d files and folders, "+
				"or of %d MiB of paths", maxEntries, maxText>>20)
		case header.Size > maxBytes-offset:
			return nil, commit, fmt.Errorf("the specs and their code are past the limit of %d bytes", maxBytes)
		case name == "." || !fs.ValidPath(strings.ToValidUTF8(name, "_")) || t.entries[name] != nil:
			return nil, commit, fmt.Errorf("%.200q is no path within a repository, or comes twice", name)
		}
		e := &entry{
			path: name, kind: header.Typeflag, perm: fs.FileMode(header.Mode).Perm(),
			target: strings.Clone(header.Linkname), offset: offset,
		}
		if e.size, err = io.Copy(spool, in); err != nil {
			return nil, commit, err
		}
		offset += e.size
		t.entries[name], t.children[path.Dir(name)] = e, append(t.children[path.Dir(name)], e)
	}
}

// Open implements fs.FS, for files.
func (t *Tree) Open(name string) (fs.File, error) {
	if e := t.entries[name]; e != nil && e.kind == tar.TypeReg {
		return file{io.NewSectionReader(t.content, e.offset, e.size), e}, nil
	}
	return nil, errUnread
}

// ReadDir implements fs.ReadDirFS.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) { return t.children[name], nil }

// ReadLink implements fs.ReadLinkFS.
func (t *Tree) ReadLink(name string) (string, error) {
	if e := t.entries[name]; e != nil && e.kind == tar.TypeSymlink {
		return e.target, nil
	}
	return "", fs.ErrInvalid
}

// Lstat implements fs.ReadLinkFS.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	if e := t.entries[name]; e != nil {
		return e, nil
	}
	return nil, fs.ErrNotExist
}

type entry struct {
	path, target string
	kind         byte
	perm         fs.FileMode
	offset, size int64
}

func (e *entry) Name() string               { return path.Base(e.path) }
func (e *entry) ContentID() string          { return e.path }
func (e *entry) IsDir() bool                { return e.kind == tar.TypeDir }
func (e *entry) Mode() fs.FileMode          { return e.Type() | e.perm }
func (e *entry) Size() int64                { return e.size }
func (e *entry) ModTime() time.Time         { return time.Time{} }
func (e *entry) Sys() any                   { return nil }
func (e *entry) Info() (fs.FileInfo, error) { return e, nil }

func (e *entry) Type() fs.FileMode {
	switch e.kind {
	case tar.TypeDir:
		return fs.ModeDir
	case tar.TypeSymlink:
		return fs.ModeSymlink
	case typeSubmodule:
		return fs.ModeIrregular
	}
	return 0
}

type file struct {
	io.Reader
	entry *entry
}

func (f file) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (f file) Close() error               { return nil }
