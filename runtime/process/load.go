package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/languages/host"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func (i *instance) Load(ctx context.Context, load backend.Load) error {
	if i.spent.Swap(true) {
		return wire.Errorf(http.StatusConflict, "instance %s has had its load", i.id)
	}
	if !i.beginWork() {
		return fmt.Errorf("the instance had ended before its load: %w", i.Err())
	}
	defer i.work.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(i.life, func() { cancel(i.Err()) })()

	artifact, began := *load.Version.Status.Artifact, time.Now()
	code, err := i.backend.fetcher.Fetch(ctx, artifact)
	if err != nil {
		return err
	}
	i.atEnd(code.Release)
	if load.Fetched != nil {
		load.Fetched(time.Since(began))
	}
	variables, err := i.provide(load)
	if err != nil {
		return err
	}
	order := podapi.Order{
		Root: code.Root, Main: code.Main, Dependencies: code.Dependencies, Layer: artifact.Dependencies,
		Entrypoint: load.Version.Spec.Entrypoint, Env: variables,
	}
	restart, err := i.admitFunction(&load.Version.Spec, &order, load.Output)
	if err != nil {
		return err
	}
	return i.loadCode(ctx, order, restart, load.Output)
}

// loadCode loads code that is on the disk. restart says that the interpreter which waits cannot reach it.
func (i *instance) loadCode(ctx context.Context, code podapi.Order, restart bool, output io.Writer) error {
	if err := checkVariables(code.Env); err != nil {
		return err
	}
	if i.life.Err() != nil {
		return fmt.Errorf("the instance had ended before its load: %w", i.Err())
	}
	i.output.sendTo(output)
	err := i.load(ctx, code, restart)
	if wire.IsRejection(err) {
		return wire.Reject("%s", i.output.withAdvice(shortenPaths(err.Error(), code)))
	}
	return err
}

func (i *instance) load(ctx context.Context, code podapi.Order, restart bool) error {
	request := host.FunctionLoadRequest{FilePath: code.Main, FunctionName: code.Entrypoint, Root: code.Root, Dependencies: code.Dependencies}
	request.ReadOnly = i.backend.policy != nil
	folder := code.Main
	if info, err := os.Stat(folder); err == nil && !info.IsDir() {
		folder = filepath.Dir(folder)
	}
	all := i.baseVariables()
	maps.Copy(all, code.Env)

	var err error
	switch {
	case i.language == v1.Binary:
		request.Env, err = all, i.serveBinary()
	case i.language == v1.Go:
		err = i.startServer([]string{code.Main, inherited}, folder, all)
		if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, fs.ErrPermission) {
			return wire.Reject("%s is no program that gitfn has built; give the Package the Go code as its source, not as its deployment", code.Main)
		}
	case restart || needsFreshProcess(code.Env):
		err = i.startServer(i.interpreterCommand(), folder, all)
	default:
		request.Env = code.Env
	}
	if errors.Is(err, syscall.E2BIG) {
		return wire.Reject("the function's variables are more than the system allows; pass large values as files, with secrets or configMaps")
	} else if err != nil {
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
	if json.Unmarshal(answer, &loaded) == nil && loaded.Sample != "" {
		i.backend.samples.Store(i.tool.path, loaded.Sample)
	}
	return nil
}

// loadFailure decides whose fault it is that a load got no answer.
func (i *instance) loadFailure(cause error) error {
	byItself := errors.Is(cause, errExited) || watchdog.HasStopped(cause)
	if exit, ok := errors.AsType[*child.ExitError](cause); ok {
		switch exit.Status.Signal() {
		case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		default:
			byItself = true
		}
	}
	if byItself && !i.stopping.Load() {
		return wire.Reject("the function ended while it was loading: %v\n%s", cause, i.output.end())
	}
	return fmt.Errorf("the load was cut short: %w", cause)
}

// shortenPaths makes the paths in a runtime's text count from the repository's root.
func shortenPaths(text string, code podapi.Order) string {
	var pairs []string
	shorten := func(long, short string) {
		for _, form := range []string{(&url.URL{Scheme: "file", Path: long}).String(), long} {
			pairs = append(pairs, form+"/", strings.TrimPrefix(short+"/", "./"), form, short)
		}
	}
	shorten(code.Root, ".")
	if code.Layer != nil {
		shorten(code.Dependencies, filepath.Clean(code.Layer.Path))
	}
	return strings.ToValidUTF8(strings.NewReplacer(pairs...).Replace(text), "?")
}
