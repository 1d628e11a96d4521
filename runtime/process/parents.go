package process

// This file keeps the warm Python processes that instances are forked from.

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gitfn.dev/gitfn/runtime/internal/instance"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
	"gitfn.dev/gitfn/runtime/internal/toolchain"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// parentLifetime is how long one parent is used. So an idle machine has none, and instances
	// soon get a new hash seed, and the packages that the operator has upgraded.
	parentLifetime = 5 * time.Minute
	// maxParents bounds their memory. Past it, an instance starts its own interpreter.
	maxParents = 8
)

// parentKey is what the forks of one parent have in common.
type parentKey struct {
	// namespace keeps tenants apart, as forks share their hash seed and their memory's layout.
	namespace            string
	interpreter, version string
	// sample is the optional one that the parent has loaded, if any.
	sample string
}

// parents is safe for concurrent use.
type parents struct {
	log *slog.Logger

	mu sync.Mutex
	// current has nil where forks have turned out not to work.
	current map[parentKey]*sandbox.Parent
	closing sync.WaitGroup
}

// canFork reports whether an instance can be a fork. That needs a PID namespace, since only there
// can a process from outside become a child of the sandbox's init. And a parent is not confined,
// so functions must not be able to change its interpreter, or any folder that it imports from.
func (b *Backend) canFork(language v1.Language, tool toolchain.Tool) bool {
	if language != v1.Python || b.policy == nil || !b.policy.Support().Namespaces {
		return false
	}
	writable := realPaths(b.allowWrite)
	if len(writable) == 0 {
		return true
	}
	parts := realPaths(slices.Concat(b.installationOf(tool), tool.ImportPath))
	return !slices.ContainsFunc(parts, func(part string) bool {
		return slices.ContainsFunc(writable, func(path string) bool {
			return initproc.Within(path, part) || initproc.Within(part, path)
		})
	})
}

func realPaths(paths []string) (resolved []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			resolved = append(resolved, path)
		}
	}
	return resolved
}

// errForkFailed says that an instance may yet start the usual way.
var errForkFailed = errors.New("the fork failed")

// fork starts an instance as a fork, or the usual way if it can have no parent just now.
func (b *Backend) fork(ctx context.Context, namespace string, config instance.Config) (*instance.Instance, error) {
	key := parentKey{namespace, config.Tool.Path, config.Tool.Version, b.runtimes.Sample(config.Tool)}
	config.Parent = b.parents.get(key, func() (*sandbox.Parent, error) {
		own := config
		own.Dir = filepath.Join(b.children.TempDir(), "parent")
		return instance.StartParent(own, key.sample)
	})
	if config.Parent == nil {
		return b.startAfresh(ctx, config)
	}
	started, err := instance.Start(ctx, b.life, config)
	if err != nil && ctx.Err() == nil && b.life.Err() == nil {
		b.parents.failed(key, config.Parent, err)
		return nil, errForkFailed
	}
	return started, err
}

// get returns the parent for a key, and starts one if need be. It returns nil if there can be none.
func (p *parents) get(key parentKey, start func() (*sandbox.Parent, error)) *sandbox.Parent {
	p.mu.Lock()
	defer p.mu.Unlock()
	parent, known := p.current[key]
	if known || len(p.current) >= maxParents {
		return parent
	}
	parent, err := start()
	if err != nil {
		p.warn(key, err, "")
	}
	p.set(key, parent)
	return parent
}

// set notes a key's parent, or that it has none, for the parentLifetime. The caller holds the lock.
func (p *parents) set(key parentKey, parent *sandbox.Parent) {
	p.current[key] = parent
	time.AfterFunc(parentLifetime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.current[key] == parent {
			p.remove(key)
		}
	})
}

// remove ends a key's parent in the background. The caller holds the lock.
func (p *parents) remove(key parentKey) {
	if parent := p.current[key]; parent != nil {
		p.closing.Go(func() { parent.Close() })
	}
	delete(p.current, key)
}

// failed drops a parent whose fork has failed. One that has worked before is replaced at the
// next start. If it never has, another would most likely fail too, so none is tried for a while.
func (p *parents) failed(key parentKey, parent *sandbox.Parent, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.current[key] != parent: // Another start has seen to it.
	case parent.HasForked():
		p.remove(key)
	default:
		p.set(key, nil)
		p.closing.Go(func() { p.warn(key, cause, parent.Close()) })
	}
}

func (p *parents) warn(key parentKey, cause error, output string) {
	p.log.Warn("cannot fork Python instances, so each starts an interpreter of its own, which is slower",
		"interpreter", key.interpreter, "error", cause, "output", output)
}

// close ends all parents. No instance may be starting.
func (p *parents) close() {
	p.mu.Lock()
	for key := range p.current {
		p.remove(key)
	}
	p.mu.Unlock()
	p.closing.Wait()
}
