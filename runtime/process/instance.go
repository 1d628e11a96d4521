package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/internal/gateway"
	"gitfn.dev/gitfn/runtime/internal/instance"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/peers"
	"gitfn.dev/gitfn/runtime/internal/toolchain"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// localInstance is a runtime with what this machine gives it: folders, a sandbox, its code and a gateway.
type localInstance struct {
	*instance.Instance
	backend *Backend
	id, dir string
	sandbox enclosure

	spent atomic.Bool
	// owner, dataUsers and cleanups are written only by the load.
	owner     string
	dataUsers *dataUsers
	cleanups  []func()
	done      chan struct{}
}

// Start returns a generic instance. Those of Node and Python are running.
func (b *Backend) Start(ctx context.Context, template backend.Template) (backend.Instance, error) {
	language, err := toolchain.LanguageOf(template.Runtime)
	if err != nil {
		return nil, err
	}
	var tool toolchain.Tool
	if instance.IsInterpreted(language) {
		if tool, err = b.tools.Find(ctx, template.Runtime); err != nil {
			return nil, err
		}
	}
	if b.canFork(language, tool) {
		started, err := b.startInstance(language, tool, func(config instance.Config) (*instance.Instance, error) {
			return b.fork(ctx, template.Namespace, config)
		})
		// A failed fork takes its sandbox with it, and no request must fail for that.
		if !errors.Is(err, errForkFailed) {
			return started, err
		}
	}
	return b.startInstance(language, tool, func(config instance.Config) (*instance.Instance, error) {
		return b.startAfresh(ctx, config)
	})
}

// startAfresh starts an instance that is no fork.
func (b *Backend) startAfresh(ctx context.Context, config instance.Config) (*instance.Instance, error) {
	if config.Language == v1.Python && b.policy != nil {
		b.compileRuntime(ctx, config.Tool)
	}
	return instance.Start(ctx, b.life, config)
}

// startInstance makes an instance's folders and its sandbox, in which launch starts its runtime.
func (b *Backend) startInstance(
	language v1.Language, tool toolchain.Tool, launch func(instance.Config) (*instance.Instance, error),
) (backend.Instance, error) {
	if !b.admit() {
		return nil, errors.New("gitfn is shutting down")
	}
	i := &localInstance{
		backend: b, id: strings.ToLower(rand.Text()[:12]),
		dir: b.newTempDir(), done: make(chan struct{}),
	}
	err := i.enclose(language, tool)
	if err == nil {
		i.Instance, err = launch(instance.Config{
			Language: language, Tool: tool, Runtimes: &b.runtimes,
			Sandbox: i.sandbox.Sandbox, ReadOnly: b.policy != nil, Exposure: b.exposure,
			Dir: i.dir, Socket: i.path("socket"), BodyDir: i.diskPath("bodies"),
			AdmitProgram: func(ctx context.Context) (func(), error) {
				defer i.awaitResume()
				return b.bounds.admitProgram(ctx, i.owner)
			},
			ExplainExit: b.blameKernel,
		})
	}
	if err != nil {
		i.cleanUp()
		return nil, err
	}
	go func() {
		<-i.Instance.Done()
		i.cleanUp()
	}()
	return i, nil
}

// admit counts a new instance, unless the Backend is closed.
func (b *Backend) admit() bool {
	b.closing.RLock()
	defer b.closing.RUnlock()
	if b.life.Err() != nil {
		return false
	}
	b.instances.Add(1)
	return true
}

func (i *localInstance) path(name string) string { return filepath.Join(i.dir, name) }

// diskPath names a file in a second folder of the instance's. That one is on the disk
// of the code, where the first can be in memory, and is made only when it is needed.
func (i *localInstance) diskPath(name string) string {
	return filepath.Join(i.backend.instanceDir, i.id, name)
}

func (i *localInstance) cleanUp() {
	defer i.backend.instances.Done()
	i.sandbox.close()
	fetcher.Remove(i.dir)
	fetcher.Remove(i.diskPath("."))
	for _, cleanup := range slices.Backward(i.cleanups) {
		cleanup()
	}
	close(i.done)
}

func (i *localInstance) Load(ctx context.Context, load backend.Load) error {
	if i.spent.Swap(true) {
		return wire.Errorf(http.StatusConflict, "instance %s has had its load", i.id)
	}
	ctx, release, err := i.Hold(ctx)
	if err != nil {
		return fmt.Errorf("the instance had ended before its load: %w", err)
	}
	defer release()

	began := time.Now()
	code, err := i.backend.fetcher.Fetch(ctx, *load.Version.Status.Artifact)
	if err != nil {
		return err
	}
	i.cleanups = append(i.cleanups, code.Release)
	if load.Fetched != nil {
		load.Fetched(time.Since(began))
	}
	variables, err := i.provide(load)
	if err != nil {
		return err
	}
	request := code.Request(load.Entry(), variables)
	options := instance.LoadOptions{
		Output: load.Output, Loaded: load.Loaded, Untrusted: load.Version.Spec.Preview != nil,
	}
	if err := i.admitFunction(&load.Version.Spec, &request, &options); err != nil {
		return err
	}
	return i.Instance.Load(ctx, request, options)
}

// provide writes a function's files and opens its gateway. It returns the
// function's variables, with those that lead to both.
func (i *localInstance) provide(load backend.Load) (map[string]string, error) {
	spec := &load.Version.Spec
	if err := fetcher.WriteFiles(i.path("secrets"), spec.Namespace, load.Secrets); err != nil {
		return nil, err
	}
	if err := fetcher.WriteFiles(i.path("configs"), spec.Namespace, load.ConfigMaps); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if i.backend.policy != nil {
		listener = peers.Only(listener, i.sandbox.Roots)
	}
	closeGateway, err := gateway.Open(listener, i.backend.router, spec.Key(), load.Version.Name, i.backend.log)
	if err != nil {
		return nil, err
	}
	i.cleanups = append(i.cleanups, closeGateway)
	return languages.Variables(load.Env, i.path("secrets"), i.path("configs"), "http://"+listener.Addr().String()), nil
}

func (i *localInstance) Endpoint() protocol.Instance {
	if server := i.Server(); server != nil {
		endpoint := *server
		endpoint.ID = i.id
		return endpoint
	}
	return protocol.Instance{ID: i.id, Network: "unix", Address: i.path("socket")}
}

func (i *localInstance) Stop(ctx context.Context) {
	i.Instance.Stop(ctx)
	<-i.done
}

func (i *localInstance) Done() <-chan struct{} { return i.done }
