package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	// maxPacks is how many fetches the cache takes before it is cloned again.
	maxPacks = 50
	// maxPackBytes is the most that one fetch downloads.
	maxPackBytes = 2 << 30
)

// errCache marks a failure that a fresh clone may not have.
var errCache = errors.New("the cache does not fit the source")

func (s *Source) cachedObjects() string { return filepath.Join(s.config.CacheDir, "objects") }
func (s *Source) packDir() string       { return filepath.Join(s.cachedObjects(), "pack") }

func (s *Source) remoteHead(ctx context.Context) (*Commit, error) {
	commit, err := s.fetch(ctx, s.state.Head == "")
	if errors.Is(err, errCache) {
		s.store.forget()
		return s.fetch(ctx, true)
	}
	return commit, err
}

// fetch brings the followed ref into the cache. With clone, it relies on
// nothing that is there.
//
// A pack is moved into place whole, and the state names its commit only once
// that has been read. So the process can be killed at any point.
func (s *Source) fetch(ctx context.Context, clone bool) (*Commit, error) {
	session, err := s.remote.Load().connect(ctx)
	if err != nil {
		return nil, err
	}
	defer session.close()
	s.refs.Store(session.refs)
	want, err := s.choose(session.refs, true)
	if err != nil {
		return nil, err
	}

	shallow := s.state.Shallow
	if clone || want.String() != s.state.Head {
		// If the folder cannot be listed, writing to it fails too, and says why.
		files, _ := os.ReadDir(s.packDir())
		if clone = clone || len(files) >= 2*maxPacks; clone {
			shallow, err = s.clone(session, want)
		} else if _, shallow, err = s.download(session, want, s.state.stateData); err != nil &&
			session.ctx.Err() == nil {
			return nil, errCache
		}
		if err != nil {
			return nil, session.explain(err)
		}
	}

	commit, err := s.load(want)
	if err != nil && !errors.Is(err, errNoCommit) {
		if !clone {
			return nil, errCache
		}
		return nil, fmt.Errorf("%s sent an incomplete commit: %w; check the repository with git fsck",
			s.address.name, err)
	}
	// A tag on something else than a commit is not downloaded at each poll either.
	if err := s.state.update(func(next *stateData) { next.Head, next.Shallow = want.String(), shallow }); err != nil {
		return nil, err
	}
	return commit, err
}

// clone replaces the cache's packs. The old ones serve until the new one is there.
func (s *Source) clone(session *session, want plumbing.Hash) (shallow []string, err error) {
	pack, shallow, err := s.download(session, want, stateData{})
	if err != nil {
		return nil, err
	}
	if err := s.state.distrust(); err != nil {
		return nil, err
	}
	if err := s.dropEarlier(maxPackBytes); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(s.packDir())
	for _, file := range files {
		if path := filepath.Join(s.packDir(), file.Name()); path != pack && path != indexPath(pack) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	// A damaged pack among the earlier ones must not fail every clone.
	// If the new one is, its commit fails to load.
	_ = s.store.rescan()
	return shallow, cacheError(err)
}

// download stores what have lacks of want. It returns the new pack's path, and
// the commits where history now ends.
func (s *Source) download(
	session *session, want plumbing.Hash, have stateData,
) (pack string, shallow []string, err error) {
	content, shallow, err := session.request(want, depth, have.Head, have.Shallow)
	if err != nil {
		return "", nil, err
	}
	pack, err = receivePack(session.ctx, content, s.packDir())
	return pack, shallow, err
}

// receivePack stores a pack in dir, and returns its path.
func receivePack(ctx context.Context, pack io.Reader, dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", cacheError(err)
	}
	// The name is fixed, so that what a killed fetch leaves is overwritten.
	incoming := filepath.Join(filepath.Dir(dir), "incoming.pack")
	file, err := os.Create(incoming)
	if err != nil {
		return "", cacheError(err)
	}
	defer os.Remove(incoming)
	defer file.Close()
	// A small pack can take minutes to index. Without its file, that ends at once.
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	if n, err := io.Copy(file, io.LimitReader(pack, maxPackBytes+1)); err != nil {
		return "", err
	} else if n > maxPackBytes {
		return "", advise("the last %d commits are over the limit of %d GiB; keep large files out of git",
			depth, maxPackBytes>>30)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	sum, err := indexPack(file, defaultPackLimits)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "pack-"+sum.String()+".pack")
	if err := os.Rename(indexPath(incoming), indexPath(path)); err != nil {
		return "", cacheError(err)
	}
	return path, cacheError(os.Rename(incoming, path))
}
