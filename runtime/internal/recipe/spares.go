package recipe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/fetcher"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const maxSpares = 4

// spares holds unpacked layers for build scripts. No instance runs from one, and
// one build at a time borrows it, by renaming. So a script costs no copy, and
// what it writes can reach nobody else.
type spares struct {
	mu   sync.Mutex
	idle []spare // The longest idle is first.
}

type spare struct {
	key spareKey
	dir string
}

// spareKey keeps what a preview's scripts have had in their hands away from production.
type spareKey struct {
	sum   v1.Checksum
	scope string
}

func (w *workspace) spareKey(layer v1.Layer) spareKey { return spareKey{layer.Checksum, w.scope()} }

func (s *spares) take(key spareKey) (dir string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.idle, func(idle spare) bool { return idle.key == key })
	if i < 0 {
		return "", false
	}
	dir = s.idle[i].dir
	s.idle = slices.Delete(s.idle, i, i+1)
	return dir, true
}

func (s *spares) put(key spareKey, dir string) {
	s.mu.Lock()
	s.idle = append(s.idle, spare{key, dir})
	evicted := slices.Clone(s.idle[:max(0, len(s.idle)-maxSpares)])
	s.idle = s.idle[len(evicted):]
	s.mu.Unlock()
	for _, old := range evicted {
		fetcher.Remove(old.dir)
	}
}

// withLayer runs work with a layer's folders in the tree, and takes them out
// again. It returns the same layer, or a new one if work has changed its files.
func (w *workspace) withLayer(
	ctx context.Context, layer v1.Layer, folders []string, work func() error,
) (*v1.Layer, error) {
	root := w.at(layer.Path)
	if err := w.moveIn(ctx, layer, folders); err != nil {
		return nil, err
	}
	before, err := fingerprint(root, folders)
	if err != nil {
		return nil, err
	}
	failure := work()
	if err := w.dropCaches(root, folders); err != nil {
		return nil, cmp.Or(failure, err)
	}
	after, err := fingerprint(root, folders)
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	if after == before {
		dir, err := os.MkdirTemp(w.scratch, "spare-")
		if err != nil {
			return nil, cmp.Or(failure, err)
		}
		if err := move(root, dir, folders); err != nil {
			fetcher.Remove(dir)
			return nil, cmp.Or(failure, err)
		}
		w.spares.put(w.spareKey(layer), dir)
		return &layer, failure
	}
	if failure != nil {
		return nil, failure
	}
	fmt.Fprintln(w.output, "The build changed node_modules, so this version gets a copy of its own.")
	if layer.Checksum, err = w.storeFolder(ctx, root, folders, nil); err != nil {
		return nil, err
	}
	for _, folder := range folders {
		fetcher.Remove(filepath.Join(root, folder))
	}
	return &layer, nil
}

// moveIn puts a layer's folders in the tree, in place of any that were committed.
func (w *workspace) moveIn(ctx context.Context, layer v1.Layer, folders []string) error {
	dir, ok := w.spares.take(w.spareKey(layer))
	if ok {
		defer fetcher.Remove(dir)
	} else {
		contents, err := openSource(ctx, w.config.Storage, v1.Code{Checksum: layer.Checksum}, w.config.Limits)
		if err != nil {
			return err
		}
		dir = filepath.Join(w.dir, "layer")
		if err := contents.Unpack(ctx, dir); err != nil {
			return err
		}
	}
	return move(dir, w.at(layer.Path), folders)
}

// move replaces the folders below to with those below from, which need not exist.
func move(from, to string, folders []string) error {
	for _, folder := range folders {
		target := filepath.Join(to, folder)
		if err := errors.Join(os.RemoveAll(target), os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(from, folder), target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// fingerprint sums up the files in the folders without reading them. It rests on
// the time of the last change, which a program cannot set.
func fingerprint(root string, folders []string) (string, error) {
	hash := sha256.New()
	err := walk(root, folders, func(name string, _ fs.DirEntry) error {
		var stat unix.Stat_t
		err := unix.Lstat(filepath.Join(root, name), &stat)
		fmt.Fprintf(hash, "%q %d %d %d\n", name, stat.Ino, stat.Size, stat.Ctim.Nano())
		return err
	})
	return string(hash.Sum(nil)), err
}
