package instance

// This file runs a Function's command: a server, or a task.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/peers"
	"gitfn.dev/gitfn/runtime/internal/procfs"
	"gitfn.dev/gitfn/runtime/internal/ready"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	shell = "/bin/sh"
	// startLimit is how long a server has to get ready.
	startLimit = time.Minute
	// outliveServer goes before a server's command. When the shell ends, all that it has started
	// is killed, and SIGTERM would end it at once, as it does npm. With this, the shell closes
	// its output and stays. The end of the output then shows that the server itself has exited.
	outliveServer = `trap 'exec >&- 2>&-; sleep 30; exit 143' TERM; `
	portFix       = "have the server read its port from $PORT, or pass that in the command, as in `--port $PORT`"
)

// shellCommand describes the shell that runs a script in the function's folder.
func (i *Instance) shellCommand(script string, request backend.Request, options LoadOptions) child.Command {
	folder, variables := folderOf(request), i.config.baseVariables()
	var path []string
	for dir := folder; strings.HasPrefix(dir, request.Root); dir = filepath.Dir(dir) {
		path = append(path, filepath.Join(dir, "node_modules", ".bin"))
	}
	switch i.config.Language {
	case v1.Node:
		variables["npm_config_update_notifier"] = "false"
	case v1.Python:
		// These are the folders in which a handler's imports are sought.
		modules := slices.Compact([]string{folder, request.Root})
		if request.Dependencies != "" {
			modules = append(modules, request.Dependencies)
			path = append(path, filepath.Join(request.Dependencies, "bin"))
		}
		variables["PYTHONPATH"], variables["PYTHONUNBUFFERED"] = strings.Join(modules, ":"), "1"
	}
	if i.config.Tool.Path != "" {
		path = append(path, filepath.Dir(i.config.Tool.Path))
	}
	path = slices.DeleteFunc(append(path, options.Programs...), func(dir string) bool {
		_, err := os.Stat(dir)
		return err != nil
	})
	variables["PATH"] = strings.Join(append(path, variables["PATH"]), ":")
	if request.Kind == backend.Server {
		variables["HOST"] = "127.0.0.1"
	}
	maps.Copy(variables, request.Env)
	return child.Command{Args: []string{shell, "-c", script}, Dir: folder, Env: asList(variables), Stdout: &i.output}
}

// runTask returns once a command has ended.
func (i *Instance) runTask(ctx context.Context, request backend.Request, options LoadOptions) error {
	i.killProcess()
	wait, err := i.spawn(ctx, i.shellCommand(request.Command, request, options))
	if err != nil {
		return err
	}
	err = wait()
	switch cause := context.Cause(ctx); {
	case err == nil && !i.stopping.Load():
		return nil
	case watchdog.HasStopped(cause):
		err = cause
	case cause != nil || i.stopping.Load():
		return fmt.Errorf("the task was cut short: %w", cmp.Or(cause, ErrStopped))
	}
	return wire.Reject("the command ended with %v%s\n%s", err, i.exitHint(err), i.output.end())
}

// runServer starts a command, and returns once it can take requests.
func (i *Instance) runServer(ctx context.Context, request backend.Request, options LoadOptions) error {
	i.killProcess()
	port, err := i.openPort()
	if err != nil {
		return err
	}
	command := i.shellCommand(outliveServer+request.Command, request, options)
	command.Env, command.Port = append(command.Env, "PORT="+strconv.Itoa(port.number)), port.private
	command.OutputEnded = func() {
		if i.stopping.Load() {
			i.Kill(ErrStopped)
		}
	}
	if err := i.startProcess(command, port.close); err != nil {
		port.close()
		return err
	}

	address, err := ready.Server{
		Port: port.number, Addresses: port.addresses, Key: port.key, Path: request.ReadyPath, Limit: startLimit,
		Ports: func() []int { return peers.Ports(i.config.Sandbox.Roots()...) }, Fix: portFix,
	}.Await(ctx)
	if err == nil && request.Trial && request.ReadyPath == "" {
		err = i.awaitQuiet(ctx)
	}
	switch {
	case wire.IsRejection(err):
		return wire.Reject("%v\n%s", err, i.output.end())
	case err != nil && i.isOwnFault(err):
		return wire.Reject("the server ended before it was ready, with %v%s\n%s",
			err, i.exitHint(err), i.output.end())
	case err != nil:
		return fmt.Errorf("the load was cut short: %w", err)
	}
	if err := port.checkExposure(i.config.Exposure); err != nil {
		return err
	}
	i.server.Store(&protocol.Instance{Network: "tcp", Address: address, Key: port.key})
	return nil
}

// awaitQuiet returns once a server has finished starting, as far as its use of the processor
// shows. Next.js, for one, accepts connections before it has read its settings or its build.
func (i *Instance) awaitQuiet(ctx context.Context) error {
	const quiet, limit = 250 * time.Millisecond, 10 * time.Second
	began, busy, before := time.Now(), time.Now(), 0
	for time.Since(busy) < quiet && time.Since(began) < limit {
		if !loop.Sleep(ctx, quiet/10) {
			return context.Cause(ctx)
		}
		ticks, isRunnable := 0, false
		for pid := range procfs.Family(i.config.Sandbox.Roots()...) {
			stat := procfs.ReadStat(procfs.Path(pid, "stat"))
			ticks, isRunnable = ticks+stat.Ticks, isRunnable || stat.Runnable
		}
		if ticks != before || isRunnable {
			busy, before = time.Now(), ticks
		}
	}
	return nil
}

// exitHint gives the fix for the usual ways in which a command ends by mistake.
func (i *Instance) exitHint(err error) string {
	const notFound = 127
	exit, exited := errors.AsType[*child.ExitError](err)
	switch {
	case errors.Is(err, ErrExited):
		return "; keep the server in the foreground, or set beforeLive if the command is a task"
	case exited && exit.Code() == notFound:
		return "; add the program that is missing to the function's dependencies, or install it"
	case strings.Contains(strings.ToLower(i.output.end()), "already in use"):
		return "; " + portFix
	}
	return ""
}

// Server returns where a loaded server listens, or nil for any other kind of instance.
func (i *Instance) Server() *protocol.Instance { return i.server.Load() }

// awaitDisconnect is the drain of a server, which cannot be asked. A router closes each
// connection to an instance that has been withdrawn as soon as its request has ended.
func (i *Instance) awaitDisconnect(ctx context.Context, address string) {
	for peers.IsConnectedTo(address) && i.life.Err() == nil {
		if !loop.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
