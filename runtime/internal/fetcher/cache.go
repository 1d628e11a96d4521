package fetcher

import (
	"container/list"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"

	"gitfn.dev/gitfn/runtime/internal/flight"
)

// keepUnused bounds the bytes on disk of the trees that are not in use.
const keepUnused = 1 << 30

// tree is one unpacked archive.
type tree struct {
	key string
	// dir is the tree's own folder, whose name is never used again. It holds root.
	dir, root string
	zipped    bool
	size      int64
	// escaped holds the folders that contain a symbolic link to somewhere outside them.
	escaped map[string]bool

	holders int
	unused  *list.Element
}

// cache lists its trees only in memory, so one that a crash left half unpacked is never used.
type cache struct {
	dir       string
	keep      int64
	unpacking flight.Group[struct{}]

	mu         sync.Mutex
	trees      map[string]*tree
	unused     list.List // The longest unused is first.
	unusedSize int64
}

func newCache(dir string) (*cache, error) {
	dir, err := FreshFolder(dir)
	if err != nil {
		return nil, err
	}
	return &cache{dir: dir, keep: keepUnused, trees: map[string]*tree{}}, nil
}

// hold returns the tree for key, which fill makes if there is none.
func (c *cache) hold(
	ctx context.Context, key string, fill func(context.Context, *tree) error,
) (*tree, error) {
	for {
		if t := c.take(key); t != nil {
			return t, nil
		}
		_, err := c.unpacking.Do(ctx, key, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.add(ctx, key, fill)
		})
		if err != nil {
			return nil, err
		}
	}
}

func (c *cache) take(key string) *tree {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.trees[key]
	if t == nil {
		return nil
	}
	if t.holders++; t.holders == 1 {
		c.unused.Remove(t.unused)
		c.unusedSize -= t.size
	}
	return t
}

func (c *cache) add(ctx context.Context, key string, fill func(context.Context, *tree) error) error {
	c.mu.Lock()
	finished := c.trees[key] != nil // Another run may have ended just before this one began.
	c.mu.Unlock()
	if finished {
		return nil
	}
	t := &tree{key: key, dir: filepath.Join(c.dir, rand.Text()[:12])}
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	if err := fill(ctx, t); err != nil {
		_ = os.RemoveAll(t.dir) // Else the next start removes it.
		return err
	}
	c.mu.Lock()
	// A run that was cancelled too late can still finish, so two may have unpacked the same key.
	duplicate := c.trees[key] != nil
	if !duplicate {
		c.trees[key] = t
		c.markUnused(t)
	}
	c.mu.Unlock()
	if duplicate {
		return os.RemoveAll(t.dir)
	}
	return nil
}

func (c *cache) markUnused(t *tree) {
	t.unused = c.unused.PushBack(t)
	c.unusedSize += t.size
}

func (c *cache) release(trees ...*tree) {
	var evicted []*tree
	c.mu.Lock()
	for _, t := range trees {
		if t.holders--; t.holders == 0 {
			c.markUnused(t)
		}
	}
	for c.unusedSize > c.keep {
		oldest := c.unused.Remove(c.unused.Front()).(*tree)
		c.unusedSize -= oldest.size
		delete(c.trees, oldest.key)
		evicted = append(evicted, oldest)
	}
	c.mu.Unlock()
	for _, t := range evicted {
		_ = os.RemoveAll(t.dir) // Else the next start removes it.
	}
}
