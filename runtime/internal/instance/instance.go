// Package instance runs one of gitfn's own runtimes as a child process: it starts
// the runtime, warms it up, loads one function into it, and stops it. For a Function
// with a command, it runs that in the runtime's place.
//
// Both backends use it, the one of `gitfn up` for each of its instances, and a pod's
// runtime container for its only one. An Instance is safe for concurrent use.
package instance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/toolchain"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// These are causes for which an instance ends.
var (
	ErrStopped = errors.New("stopped")
	ErrExited  = errors.New("exit status 0")
)

// Config describes an instance before it has a function.
type Config struct {
	Language v1.Language
	// Tool is the interpreter, if the language has one.
	Tool     toolchain.Tool
	Runtimes *Runtimes
	// Sandbox runs its processes. The caller closes it once the instance is done.
	Sandbox *child.Sandbox
	// Parent, if set, is forked in place of starting the interpreter.
	Parent *sandbox.Parent
	// Dir is a folder of its own, which has the Folders in it. Socket is where it listens.
	Dir, Socket string
	// Variables add to those that every function gets.
	Variables map[string]string
	// ReadOnly says that the sandbox refuses writes to the function's code.
	ReadOnly bool
	// Exposure matters only where a server can have no private port.
	Exposure Exposure

	// BodyDir is where a binary function's large bodies are kept, on disk.
	BodyDir string
	// AdmitProgram, if set, is asked before each request to a binary function starts its program.
	AdmitProgram func(context.Context) (release func(), err error)
	// ExplainExit, if set, can add to why the runtime's process has ended.
	ExplainExit func(error) error
}

// Runtimes is what the instances of one machine share.
type Runtimes struct {
	Scripts languages.Scripts
	// AllSamples makes each instance warm up with the optional sample too. It is for a pod,
	// where no earlier load can have shown whether that sample is needed.
	AllSamples bool
	// samples holds, by interpreter, the optional sample that an earlier load turned out to
	// need.
	samples sync.Map
}

// Folders makes the folders in dir that become an instance's $HOME and $TMPDIR.
func Folders(dir string) (folders []string, err error) {
	folders = []string{filepath.Join(dir, "home"), filepath.Join(dir, "tmp")}
	return folders, errors.Join(os.MkdirAll(folders[0], 0o700), os.Mkdir(folders[1], 0o700))
}

// IsInterpreted reports whether a language's instances have a process before they have a function.
func IsInterpreted(language v1.Language) bool { return language == v1.Node || language == v1.Python }

// Instance is a socket, and the processes behind it.
type Instance struct {
	config  Config
	control *http.Transport
	output  output

	// life ends, with the cause, when the instance is to go. All its processes are then killed.
	life context.Context
	kill context.CancelCauseFunc
	done chan struct{}

	stopping atomic.Bool
	// process is nil for a binary handler and for a task, and for Go before the load.
	process atomic.Pointer[process]
	// server is set once a server has been loaded.
	server atomic.Pointer[protocol.Instance]

	mu sync.Mutex
	// work counts the processes and the load, which must end before the instance is done.
	work sync.WaitGroup
}

// Start returns an instance that is ready for its load. ctx bounds the start, and life the
// instance.
func Start(ctx, life context.Context, config Config) (*Instance, error) {
	i := &Instance{config: config, done: make(chan struct{})}
	i.life, i.kill = context.WithCancelCause(life)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", config.Socket)
	}
	i.control = &http.Transport{DisableCompression: true, DialContext: dial}
	go i.awaitEnd()
	if !IsInterpreted(config.Language) {
		return i, nil
	}
	err := i.startRuntime(child.Command{
		Args: i.interpreterCommand(), Dir: i.path("home"), Env: asList(i.config.baseVariables()),
		Parent: config.Parent,
	})
	if err == nil {
		err = i.awaitRuntime(ctx)
	}
	if err != nil {
		return nil, i.failStart(err)
	}
	return i, nil
}

// Prime makes the load of an interpreted function faster, at a higher cost in all. So it is for an
// instance that will wait in a pool. After an error the instance is done.
func (i *Instance) Prime(ctx context.Context) error {
	if !IsInterpreted(i.config.Language) {
		return nil
	}
	if err := i.warmUp(ctx); err != nil {
		return i.failStart(err)
	}
	return nil
}

func (i *Instance) failStart(cause error) error {
	i.Kill(cause)
	<-i.done
	return fmt.Errorf("start a %s instance: %w", i.config.Language, cause)
}

func (i *Instance) path(name string) string { return filepath.Join(i.config.Dir, name) }

// Hold keeps the instance from being done until release is called. It fails if the instance has
// ended. The context ends when the instance does, or when ctx does.
func (i *Instance) Hold(ctx context.Context) (_ context.Context, release func(), err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.life.Err() != nil {
		return nil, nil, i.Err()
	}
	i.work.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(i.life, func() { cancel(i.Err()) })
	return ctx, func() {
		stop()
		cancel(nil)
		i.work.Done()
	}, nil
}

func (i *Instance) awaitEnd() {
	select {
	case <-i.life.Done():
	case <-i.config.Sandbox.Broken():
		i.endedBy(&child.ExitError{Status: syscall.WaitStatus(syscall.SIGKILL)})
	}
	// This Hold fails. Taking its lock waits for any Hold that still saw the instance alive, so
	// none adds to work after the Wait below has begun.
	_, _, _ = i.Hold(i.life)
	i.work.Wait()
	i.control.CloseIdleConnections()
	close(i.done)
}

// endedBy ends the instance because its runtime's process has.
func (i *Instance) endedBy(exit error) {
	if explain := i.config.ExplainExit; explain != nil && i.life.Err() == nil {
		exit = explain(exit)
	}
	i.kill(exit)
}

// spawn starts a process, which is killed when ctx or the instance ends. The caller must call wait.
func (i *Instance) spawn(ctx context.Context, command child.Command) (wait func() error, err error) {
	ctx, release, err := i.Hold(ctx)
	if err != nil {
		return nil, err
	}
	process, err := i.config.Sandbox.Start(command)
	if err != nil {
		release()
		return nil, err
	}
	if i.stopping.Load() { // Stop may have sent its signal just before this process started.
		process.Signal(syscall.SIGTERM)
	}
	return func() error {
		defer release()
		defer i.output.flush()
		return process.Wait(ctx)
	}, nil
}

// Drain returns once the instance has no request open, or has died, or ctx ends.
func (i *Instance) Drain(ctx context.Context) {
	if server := i.Server(); server != nil {
		i.awaitDisconnect(ctx, server.Address)
		return
	}
	// Whatever fails the call has ended the requests too.
	_, _, _ = i.call(ctx, http.MethodPost, "/drain", nil, nil)
}

// AwaitBackground returns once the work that was handed to waitUntil so far has ended, or ctx has.
// Unlike a drain, it ends even though the instance goes on taking requests.
func (i *Instance) AwaitBackground(ctx context.Context) {
	if IsInterpreted(i.config.Language) && i.Server() == nil { // Only their runtimes keep track of such work.
		_, _, _ = i.call(ctx, http.MethodPost, "/background", nil, nil)
	}
}

// Stop sends SIGTERM, waits for the exit until ctx ends, and then kills the instance.
func (i *Instance) Stop(ctx context.Context) {
	i.stopping.Store(true)
	i.config.Sandbox.Signal(syscall.SIGTERM)
	if i.process.Load() == nil {
		i.Drain(ctx) // Each of a binary instance's processes is a request.
	} else {
		select {
		case <-i.life.Done():
		case <-ctx.Done():
		}
	}
	i.Kill(ErrStopped)
	<-i.done
}

// Kill ends the instance for a cause, unless it has ended. It does not wait.
func (i *Instance) Kill(cause error) { i.kill(cause) }

// Done is closed once the instance's processes have ended, and all their output is written.
func (i *Instance) Done() <-chan struct{} { return i.done }

// Err returns why the instance has ended, or nil.
func (i *Instance) Err() error { return context.Cause(i.life) }
