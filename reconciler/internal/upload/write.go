// Package upload carries a commit that the server may never have seen from a clone to
// the reconciler: the listings and the files that a load of it reads, and no others.
//
// An upload is a tar stream, compressed with gzip. Its first entry is the Commit.
package upload

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
)

// These tar types stand for what a commit can hold and tar cannot.
const (
	typeUnread    = tar.TypeChar
	typeSubmodule = tar.TypeFifo
)

// Commit is what an upload says beside its files.
type Commit struct {
	Revision string `json:"revision"`
	// Messages is those of the commits that are not live yet.
	Messages []string `json:"messages"`
	// Object is the commit as git stores it, for its signature. Working files have none.
	Object []byte `json:"object,omitempty"`
}

// Recorder is a commit's tree that notes what is read of it. It is not safe for concurrent use.
type Recorder struct {
	tree    fs.FS
	entries map[string]fs.DirEntry
	opened  map[string]bool
}

// Record returns a Recorder of a tree that follows no link.
func Record(tree fs.FS) *Recorder {
	return &Recorder{tree: tree, entries: map[string]fs.DirEntry{}, opened: map[string]bool{}}
}

// Open implements fs.FS.
func (r *Recorder) Open(name string) (fs.File, error) {
	r.opened[name] = true
	return r.tree.Open(name)
}

// ReadDir implements fs.ReadDirFS.
func (r *Recorder) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.tree, name)
	for _, entry := range entries {
		r.entries[path.Join(name, entry.Name())] = entry
	}
	return entries, err
}

// ReadLink implements fs.ReadLinkFS.
func (r *Recorder) ReadLink(name string) (string, error) { return fs.ReadLink(r.tree, name) }

// Lstat implements fs.ReadLinkFS.
func (r *Recorder) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(r.tree, name) }

// Write writes an upload of what has been read so far.
func (r *Recorder) Write(w io.Writer, commit Commit) error {
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	out := tar.NewWriter(compressed)
	encoded, _ := json.Marshal(commit) // Strings always encode.
	if err := out.WriteHeader(&tar.Header{Name: "commit", Size: int64(len(encoded))}); err != nil {
		return err
	}
	if _, err := out.Write(encoded); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		if err := r.writeEntry(out, name); err != nil {
			return err
		}
	}
	return errors.Join(out.Close(), compressed.Close())
}

func (r *Recorder) writeEntry(out *tar.Writer, name string) (err error) {
	header, entry := &tar.Header{Name: name, Typeflag: typeUnread}, r.entries[name]
	switch {
	case entry.IsDir():
		header.Typeflag = tar.TypeDir
	case entry.Type()&fs.ModeIrregular != 0:
		header.Typeflag = typeSubmodule
	case entry.Type()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = r.ReadLink(name); err != nil {
			return err
		}
	case r.opened[name]:
		return r.writeFile(out, name)
	}
	return out.WriteHeader(header)
}

func (r *Recorder) writeFile(out *tar.Writer, name string) error {
	file, err := r.tree.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := out.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: int64(info.Mode().Perm()), Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return err
}
