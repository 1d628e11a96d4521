// Package process runs instances and builds as child processes of gitfn: all
// those of `gitfn up`, or the one instance of a pod.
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
	"gitfn.dev/gitfn/runtime/internal/flight"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/recipe"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	"gitfn.dev/gitfn/specs/archive"
)

// Config configures a Backend.
type Config struct {
	// Dir holds unpacked code and build caches.
	Dir string
	// DataDir holds the folders of functions with `data: true`.
	DataDir string
	// Sandbox is nil for none: functions and builds can then do all that gitfn can.
	Sandbox *Sandbox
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
	cgroups    *cgroup.Tree
	bounds     *bounds
	// watchdog is nil in a pod, which the kubelet watches.
	watchdog *watchdog.Watchdog
	// instanceDir has a folder on disk for each instance that needs one.
	instanceDir string

	// where names the place that tools are sought, for errors.
	where string
	// These are set only in a pod: the socket of its one instance, the container's
	// variables, and the extra rehearsal that no earlier load can have asked for.
	socket      string
	inherited   map[string]string
	firstSample string

	scripts languages.Scripts
	// samples holds, by interpreter, the extra rehearsal that a load has asked for.
	samples   sync.Map
	started   atomic.Int64
	instances sync.WaitGroup
	// life ends at Close, and every instance's with it.
	life    context.Context
	end     context.CancelFunc
	closing sync.RWMutex

	// tools holds a foundTool for each command, and identifying those that are being asked.
	tools       sync.Map
	identifying flight.Group[foundTool]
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
		dir: dir, dataDir: config.DataDir, storage: config.Storage, router: config.Router, bounds: newBounds(config.MaxPrograms),
		log: cmp.Or(config.Log, slog.Default()), where: "the PATH of `gitfn up`",
	}
	if b.fetcher, err = fetcher.New(filepath.Join(dir, "code"), config.Storage, config.Limits); err != nil {
		return nil, err
	}
	if b.instanceDir, err = fetcher.FreshFolder(filepath.Join(dir, "instances")); err != nil {
		return nil, err
	}
	if b.scripts, err = languages.WriteScripts(filepath.Join(dir, "runtimes")); err != nil {
		return nil, err
	}
	// Node looks upwards for a package.json, and must not find a stranger's.
	manifest := filepath.Join(dir, "package.json")
	if err := os.WriteFile(manifest, []byte("{}\n"), 0o600); err != nil {
		return nil, err
	}
	if config.Sandbox != nil {
		if b.cgroups, err = b.bounds.delegate(); err != nil {
			b.log.Warn("cannot divide gitfn's cgroup among the functions, so only the watchdog bounds them", "error", err)
		}
	}
	if b.children, err = child.NewSupervisor(); err != nil {
		return nil, err
	}
	if config.Sandbox != nil {
		b.confine(*config.Sandbox, []string{string(b.scripts), manifest})
	}
	b.watchdog = watchdog.New(b.bounds.machine, dir, b.children.TempDir())
	b.recipes, err = recipe.New(recipe.Config{
		Dir: filepath.Join(dir, "builds"), Storage: config.Storage, Limits: config.Limits, Sandbox: b.policy, Run: b.runBuildStep,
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
	return b.children.Close()
}
