// Package process is the backend of `gitfn up`. It runs instances and builds as child
// processes, each in a sandbox, and keeps them within the machine's bounds.
//
// No child outlives gitfn. A Backend is safe for concurrent use.
package process

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/cgroup"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/internal/instance"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/recipe"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/toolchain"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Config configures a Backend.
type Config struct {
	// Dir holds unpacked code and build caches.
	Dir string
	// DataDir holds the folders of functions with `data: true`.
	DataDir string
	// Sandbox is nil for none: functions and builds can then do all that gitfn can.
	Sandbox *Sandbox
	// OpenPorts lets a server listen on every address where its port cannot be kept private.
	OpenPorts bool
	// MaxPrograms bounds how many requests to binary functions run at once. Default: DefaultMaxInstances.
	MaxPrograms int
	Storage     protocol.Storage
	// Router gets the calls that functions make to $GITFN_URL.
	Router protocol.Router
	// Limits bounds archives. A zero means the default.
	Limits archive.Limits
	Log    *slog.Logger
}

// Backend starts instances and builds on this machine.
type Backend struct {
	dir, dataDir string
	children     *child.Supervisor
	storage      protocol.Storage
	fetcher      *fetcher.Fetcher
	recipes      *recipe.Runner
	router       protocol.Router
	log          *slog.Logger

	// policy is nil with no sandbox, and cgroups unless systemd has delegated one.
	policy     *sandbox.Policy
	allowWrite []string
	exposure   instance.Exposure
	cgroups    *cgroup.Tree
	bounds     *bounds
	watchdog   *watchdog.Watchdog
	// instanceDir has a folder on disk for each instance that needs one.
	instanceDir string

	tools    toolchain.Finder
	runtimes instance.Runtimes
	parents  parents
	// compiled is the set of Pythons that have bytecode for gitfn's runtime.
	compiled  sync.Map
	started   atomic.Int64
	instances sync.WaitGroup
	// dataUsers has a *dataUsers for each data folder.
	dataUsers sync.Map
	// life ends at Close, and every instance's with it.
	life    context.Context
	end     context.CancelFunc
	closing sync.RWMutex
}

// New returns a Backend, which the caller must close.
func New(config Config) (*Backend, error) {
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Interpreters report real paths, and errors are shortened by them.
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	b := &Backend{
		dir: dir, dataDir: config.DataDir, storage: config.Storage, router: config.Router,
		bounds: newBounds(config.MaxPrograms),
		log:    cmp.Or(config.Log, slog.Default()),
	}
	b.bounds.reserveThreads()
	b.parents.log, b.parents.current = b.log, map[parentKey]*sandbox.Parent{}
	if config.OpenPorts {
		b.exposure = instance.ToAnyone
	} else if config.Sandbox == nil { // Functions can do all that gitfn can, but other machines cannot.
		b.exposure = instance.ToLoopback
	}
	if b.fetcher, err = fetcher.New(filepath.Join(dir, "code"), config.Storage, config.Limits); err != nil {
		return nil, err
	}
	if b.instanceDir, err = fetcher.FreshFolder(filepath.Join(dir, "instances")); err != nil {
		return nil, err
	}
	if b.runtimes.Scripts, err = languages.WriteScripts(filepath.Join(dir, "runtimes")); err != nil {
		return nil, err
	}
	// Node looks upwards for a package.json, and must not find a stranger's.
	manifest := filepath.Join(dir, "package.json")
	if err := os.WriteFile(manifest, []byte("{}\n"), 0o600); err != nil {
		return nil, err
	}
	if config.Sandbox != nil {
		if b.cgroups, err = b.bounds.delegate(); err != nil {
			b.log.Warn("cannot divide gitfn's cgroup among the functions, so only the watchdog bounds them",
				"error", err)
		}
	}
	if b.children, err = child.NewSupervisor(); err != nil {
		return nil, err
	}
	b.tools.Children, b.tools.Where = b.children, "the PATH of `gitfn up`"
	if config.Sandbox != nil {
		b.confine(*config.Sandbox, []string{string(b.runtimes.Scripts), manifest})
	}
	b.watchdog = watchdog.New(b.bounds.machine, dir, b.children.TempDir())
	b.recipes, err = recipe.New(recipe.Config{
		Dir: filepath.Join(dir, "builds"), Storage: config.Storage, Limits: config.Limits,
		Sandbox: b.policy, Run: b.runBuildStep,
	})
	if err != nil {
		return nil, errors.Join(err, b.children.Close())
	}
	b.life, b.end = context.WithCancel(context.Background())
	return b, nil
}

// newTempDir names a private folder for an instance, or for a step of a build.
func (b *Backend) newTempDir() string {
	return filepath.Join(b.children.TempDir(), strconv.FormatInt(b.started.Add(1), 10))
}

// Close kills whatever still runs.
func (b *Backend) Close() error {
	b.closing.Lock()
	b.end()
	b.closing.Unlock()
	b.instances.Wait()
	b.parents.close()
	if b.policy != nil {
		b.policy.Close()
	}
	return b.children.Close()
}

// FindTool returns the interpreter or compiler that a Backend would use for a runtime, or why there is none.
func FindTool(ctx context.Context, runtime v1.Runtime) (path, version string, err error) {
	children, err := child.NewSupervisor()
	if err != nil {
		return "", "", err
	}
	tool, err := (&toolchain.Finder{Children: children, Where: "the PATH"}).Find(ctx, runtime)
	return tool.Path, tool.Version, errors.Join(err, children.Close())
}
