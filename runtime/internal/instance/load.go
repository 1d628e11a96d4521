package instance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// LoadOptions is what a load needs beside the request that the runtime gets.
type LoadOptions struct {
	// Output gets the function's output.
	Output io.Writer
	// Restart replaces the waiting interpreter by a new one. Set it if the one that waits cannot
	// reach the function's files.
	Restart bool
	// Untrusted replaces it too if it is a fork, which would show the code the hash seed and the
	// memory layout of the other forks.
	Untrusted bool
	// Programs are folders to add to a command's PATH.
	Programs []string
	// Advice, if set, is added to the output when the function is first refused a file.
	Advice string
	// Loaded, if set, gets the runtime's answer before a successful load returns.
	Loaded func(languages.Loaded)
}

// Load loads code that is on the disk. It works once; after an error the instance can only be
// stopped.
func (i *Instance) Load(ctx context.Context, request backend.Request, options LoadOptions) error {
	if err := checkVariables(request.Env); err != nil {
		return err
	}
	ctx, release, err := i.Hold(ctx)
	if err != nil {
		return fmt.Errorf("the instance had ended before its load: %w", err)
	}
	defer release()
	i.output.sendTo(options.Output, options.Advice, placesOf(request.FunctionLoadRequest))
	switch request.Kind {
	case backend.Server:
		err = i.runServer(ctx, request, options)
	case backend.Task:
		err = i.runTask(ctx, request, options)
	default:
		err = i.loadHandler(ctx, request, options)
	}
	if errors.Is(err, syscall.E2BIG) {
		return wire.Reject("the function's variables are more than the system allows; " +
			"pass large values as files, with secrets or configMaps")
	} else if wire.IsRejection(err) {
		return wire.Reject("%s", i.output.withAdvice(shortenPaths(err.Error(), request.FunctionLoadRequest)))
	}
	return err
}

// folderOf returns the function's folder.
func folderOf(request backend.Request) string {
	if info, err := os.Stat(request.FilePath); err == nil && !info.IsDir() {
		return filepath.Dir(request.FilePath)
	}
	return request.FilePath
}

func (i *Instance) loadHandler(ctx context.Context, load backend.Request, options LoadOptions) error {
	request, folder := load.FunctionLoadRequest, folderOf(load)
	// A process that starts now gets its variables as it starts, and one that waits gets them in
	// the request.
	own, all := load.Env, i.config.baseVariables()
	maps.Copy(all, own)
	request.ReadOnly = i.config.ReadOnly

	var err error
	switch {
	case i.config.Language == v1.Binary:
		request.Env, err = all, i.serveBinary()
	case i.config.Language == v1.Go:
		err = i.startRuntime(child.Command{
			Args: []string{request.FilePath, socketAddress}, Dir: folder, Env: asList(all),
		})
		if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, fs.ErrPermission) {
			return wire.Reject("%s is no program that gitfn has built; "+
				"give the Package the Go code as its source, not as its deployment",
				request.FilePath)
		}
	case options.Restart || needsFreshProcess(own) || options.Untrusted && i.config.Parent != nil:
		err = i.startRuntime(child.Command{Args: i.interpreterCommand(), Dir: folder, Env: asList(all)})
	default:
		request.Env = own
	}
	if err != nil {
		return err
	}

	status, answer, err := i.specialize(ctx, request)
	switch {
	case err != nil:
		return i.loadFailure(i.explain(ctx, err))
	case status == http.StatusInternalServerError:
		return wire.Reject("%s", answer)
	case status != http.StatusOK:
		return fmt.Errorf("the instance answered its load with %d: %s", status, answer)
	}
	var loaded languages.Loaded
	// A function can forge this answer, and must not choose what other instances and their parent load.
	known := languages.ExtraSample(i.config.Language)
	if json.Unmarshal(answer, &loaded) == nil && known != "" && loaded.Sample == known {
		i.config.Runtimes.samples.Store(i.config.Tool.Path, loaded.Sample)
	}
	for n, warning := range loaded.Warnings {
		loaded.Warnings[n] = shortenPaths(warning, request)
	}
	if i.config.Language == v1.Node {
		go i.refuseAfterCrash()
	}
	if options.Loaded != nil {
		options.Loaded(loaded)
	}
	return nil
}

// refuseAfterCrash has the instance take no new connection once its function has crashed. The
// runtime then finishes its open requests, and exits. Closing the socket itself would also reset
// the connections that it has not accepted yet.
func (i *Instance) refuseAfterCrash() {
	if status, _, _ := i.call(i.life, http.MethodPost, "/crash", nil, nil); status == http.StatusOK {
		_ = os.Remove(i.config.Socket) // If this fails, the runtime serves on until it is idle.
	}
}

// loadFailure decides whose fault it is that a load got no answer.
func (i *Instance) loadFailure(cause error) error {
	if i.isOwnFault(cause) {
		return wire.Reject("the function ended while it was loading: %v\n%s", cause, i.output.end())
	}
	return fmt.Errorf("the load was cut short: %w", cause)
}

// isOwnFault reports whether the function is to blame for the end of its instance.
func (i *Instance) isOwnFault(cause error) bool {
	byItself := errors.Is(cause, ErrExited) || watchdog.HasStopped(cause)
	if exit, ok := errors.AsType[*child.ExitError](cause); ok {
		switch exit.Status.Signal() {
		case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		default:
			byItself = true
		}
	}
	return byItself && !i.stopping.Load()
}
