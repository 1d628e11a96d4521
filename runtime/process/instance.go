package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var errStopped = errors.New("stopped")

// instance is a private folder, a socket in it, and the processes behind that socket.
type instance struct {
	backend         *Backend
	id, dir, socket string
	language        v1.Language
	tool            foundTool
	control         *http.Transport
	output          output
	// sandbox holds all its processes.
	sandbox enclosure
	// function is set by the load, but for a pod's.
	function string

	// life ends, with the cause, when the instance is to go. All its processes are then killed.
	life context.Context
	kill context.CancelCauseFunc
	done chan struct{}

	spent, stopping atomic.Bool
	// server is the runtime's process. A binary instance has none, nor has a Go instance before its load.
	server atomic.Pointer[server]

	// work counts the processes and the load, which must end before cleanups run.
	work     sync.WaitGroup
	mu       sync.Mutex
	cleanups []func()
}

// Start returns a generic instance. Those of Node and Python are running and primed.
func (b *Backend) Start(ctx context.Context, template backend.Template) (backend.Instance, error) {
	language, err := ownLanguage(template.Runtime)
	if err != nil {
		return nil, err
	}
	i := &instance{
		backend:  b,
		id:       strings.ToLower(rand.Text()[:12]),
		dir:      b.newTempDir(),
		language: language,
		done:     make(chan struct{}),
	}
	i.socket = cmp.Or(b.socket, i.path("socket"))
	if i.interpreted() {
		if i.tool, err = b.tool(ctx, template.Runtime); err != nil {
			return nil, err
		}
	}
	i.control = &http.Transport{DisableCompression: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", i.socket)
	}}
	if !b.admit(i) {
		return nil, errors.New("gitfn is shutting down")
	}
	if err := i.prepare(ctx); err != nil {
		i.kill(err)
		<-i.done
		return nil, fmt.Errorf("start a %s instance: %w", language, err)
	}
	return i, nil
}

// admit begins an instance's life, unless the Backend is closed.
func (b *Backend) admit(i *instance) bool {
	b.closing.RLock()
	defer b.closing.RUnlock()
	if b.life.Err() != nil {
		return false
	}
	i.life, i.kill = context.WithCancelCause(b.life)
	b.instances.Go(i.cleanUp)
	return true
}

func (i *instance) prepare(ctx context.Context) error {
	if !i.beginWork() {
		return context.Cause(i.life)
	}
	defer i.work.Done()
	for _, name := range []string{"home", "tmp", "secrets", "configs"} {
		if err := os.MkdirAll(i.path(name), 0o700); err != nil {
			return err
		}
	}
	if err := i.enclose(); err != nil || !i.interpreted() {
		return err
	}
	if err := i.startServer(i.interpreterCommand(), i.path("home"), i.baseVariables()); err != nil {
		return err
	}
	return i.prime(ctx)
}

func (i *instance) interpreted() bool { return i.language == v1.Node || i.language == v1.Python }

func (i *instance) path(name string) string { return filepath.Join(i.dir, name) }

// diskPath names a file in a second folder of the instance's. That one is on the disk of the
// code, where the first can be in memory, and is made only when it is needed.
func (i *instance) diskPath(name string) string {
	return filepath.Join(i.backend.instanceDir, i.id, name)
}

// beginWork reports whether the instance still lives, and if so adds to work.
func (i *instance) beginWork() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.life.Err() != nil {
		return false
	}
	i.work.Add(1)
	return true
}

// atEnd registers a cleanup. The caller must be within work.
func (i *instance) atEnd(cleanup func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.cleanups = append(i.cleanups, cleanup)
}

func (i *instance) cleanUp() {
	<-i.life.Done()
	i.beginWork() // Fails, and so waits for a call that saw the instance alive.
	i.work.Wait()
	i.sandbox.close()
	for _, cleanup := range slices.Backward(i.cleanups) {
		cleanup()
	}
	i.control.CloseIdleConnections()
	fetcher.Remove(i.dir)
	fetcher.Remove(i.diskPath("."))
	close(i.done)
}

// spawn starts a process of the instance's. The caller must call wait.
func (i *instance) spawn(command child.Command) (wait func(context.Context) error, err error) {
	if !i.beginWork() {
		return nil, context.Cause(i.life)
	}
	process, err := i.sandbox.Start(command)
	if err != nil {
		i.work.Done()
		return nil, err
	}
	if i.stopping.Load() { // Stop can have looked just before it was listed.
		process.Signal(syscall.SIGTERM)
	}
	return func(ctx context.Context) error {
		defer i.work.Done()
		defer context.AfterFunc(i.life, func() { process.Signal(syscall.SIGKILL) })()
		return process.Wait(ctx)
	}, nil
}

func (i *instance) Endpoint() protocol.Instance {
	return protocol.Instance{ID: i.id, Network: "unix", Address: i.socket}
}

func (i *instance) Drain(ctx context.Context) {
	// Whatever fails the call has ended the requests too.
	_, _, _ = i.call(ctx, http.MethodPost, "/drain", nil, nil)
}

func (i *instance) Stop(ctx context.Context) {
	i.stopping.Store(true)
	i.sandbox.Signal(syscall.SIGTERM)
	if i.server.Load() == nil {
		i.Drain(ctx) // Each of a binary instance's processes is a request.
	} else {
		select {
		case <-i.life.Done():
		case <-ctx.Done():
		}
	}
	i.kill(errStopped)
	<-i.done
}

func (i *instance) Done() <-chan struct{} { return i.done }

func (i *instance) Err() error { return context.Cause(i.life) }
