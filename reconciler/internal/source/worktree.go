package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
)

const (
	// snapshotLife is how long a snapshot stays readable once it is replaced.
	snapshotLife = 10 * time.Minute
	// maxScans bounds the wait for files that keep changing.
	maxScans = 4
)

// errMoved means that a file changed while it was being read.
var errMoved = errors.New("files keep changing")

// worktree takes snapshots of working files. A snapshot is an ordinary tree
// object. What the repository lacks of it is kept in the cache, so that later
// edits cannot touch it, and the repository is never written to.
type worktree struct {
	store *store
	// dir is the object folder in the cache.
	dir   string
	index *tracked
	// hashes is from the last scan, by path.
	hashes map[string]fileHash
	// used says when each object was last part of a snapshot.
	used map[plumbing.Hash]time.Time
	root plumbing.Hash
}

func (s *Source) snapshotObjects() string { return filepath.Join(s.config.CacheDir, "snapshots") }

func (s *Source) worktreeHead(ctx context.Context, repo *repository) (*Commit, error) {
	if repo.workDir == "" {
		return nil, fmt.Errorf("%s is a bare repository, with no working files; "+
			"give a work tree, or turn worktree off", s.address.name)
	}
	if s.worktree == nil {
		if err := os.RemoveAll(s.snapshotObjects()); err != nil {
			return nil, cacheError(err)
		}
		s.worktree = &worktree{store: s.store, dir: s.snapshotObjects(), used: map[plumbing.Hash]time.Time{}}
	}
	root, err := s.worktree.snapshot(ctx, repo, s.config.CacheDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the working files of %s: %w; "+
			"correct that, or list the file in .gitignore", s.address.name, err)
	}
	_, head, err := repo.resolve(headRef)
	if err != nil {
		return nil, err
	}
	if !head.IsZero() {
		commit, err := s.store.peel(head)
		if err != nil {
			return nil, s.unreadable(err)
		}
		if commit.TreeHash == root {
			return s.commitOf(commit), nil
		}
	} else if root == plumbing.ComputeHash(plumbing.TreeObject, nil) {
		return nil, fmt.Errorf("%w: %s has no commit and no file yet; write one with gitfn init",
			ErrEmpty, s.address.name)
	}
	// HEAD's message is left out: its trailers do not speak for these edits.
	return &Commit{Revision: head.String() + "+" + root.String()[:12], Message: "Uncommitted changes", Tree: &tree{s.store, root}}, nil
}

// snapshot scans until two scans agree, so that it does not catch a checkout or
// a save half done. A file that never rests is taken as the last scan saw it.
func (w *worktree) snapshot(
	ctx context.Context, repo *repository, cacheDir string,
) (plumbing.Hash, error) {
	var err error
	for range maxScans {
		var root plumbing.Hash
		if root, err = w.scan(ctx, repo, cacheDir); errors.Is(err, errMoved) {
			continue
		} else if err != nil {
			return root, err
		}
		if root == w.root {
			break
		}
		w.root = root
	}
	if err == nil {
		w.prune()
	}
	return w.root, err
}

func (w *worktree) prune() {
	oldest := time.Now().Add(-snapshotLife)
	for id, last := range w.used {
		if last.Before(oldest) {
			// Most are the repository's, and were never here.
			_ = os.Remove(loosePath(w.dir, id))
			delete(w.used, id)
		}
	}
}

// keep makes content readable from the store, and returns its hash.
func (w *worktree) keep(kind plumbing.ObjectType, content io.ReaderAt, size int64) (plumbing.Hash, error) {
	sum := newHash(kind, size)
	if n, err := io.CopyBuffer(sum, io.NewSectionReader(content, 0, size), make([]byte, min(size+1, 64<<10))); err != nil {
		return plumbing.ZeroHash, err
	} else if n != size {
		return plumbing.ZeroHash, errMoved
	}
	id := plumbing.Hash(sum.Sum(nil))
	if _, known := w.used[id]; !known {
		if _, err := w.store.size(id); err != nil {
			if err := w.write(id, kind, io.NewSectionReader(content, 0, size)); err != nil {
				return id, err
			}
		}
	}
	w.used[id] = time.Now()
	return id, nil
}

func (w *worktree) write(id plumbing.Hash, kind plumbing.ObjectType, content *io.SectionReader) error {
	path := loosePath(w.dir, id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(w.dir, "incoming"))
	if err != nil {
		return err
	}
	out := objfile.NewWriter(file)
	if err = out.WriteHeader(kind, content.Size()); err == nil {
		_, err = io.Copy(out, content)
	}
	if err := errors.Join(err, out.Close(), file.Close()); err != nil {
		return err
	}
	if out.Hash() != id {
		return errMoved
	}
	return os.Rename(file.Name(), path)
}
