package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// PodConfig configures RunInPod.
type PodConfig struct {
	Language v1.Language
	// Root is the folder that holds the pod's volumes. Default: "/".
	Root string
	// Output gets the function's output.
	Output io.Writer
	Log    *slog.Logger
}

// ExitError says how a function's process has ended.
type ExitError = child.ExitError

// RunInPod is the first process of a pod's runtime container: one instance, which
// the fetcher beside it loads and stops. The end of ctx is only passed on to the
// fetcher, which knows when no more requests will come.
//
// If the function's process fails by itself, the error wraps an *ExitError.
func RunInPod(ctx context.Context, config PodConfig) error {
	run := filepath.Join(config.Root, podapi.RunDir)
	b, err := newPodBackend(config, filepath.Join(run, podapi.CallSocket))
	if err != nil {
		return err
	}
	defer b.Close()
	p := &pod{backend: b, config: config}
	// An image that lacks the language waits too, so that a load gets the reason.
	if err := p.start(ctx, ""); err != nil && !wire.IsRejection(err) && ctx.Err() == nil {
		return err
	}
	listener, err := listen(filepath.Join(run, podapi.LinkSocket))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	link, err := listener.Accept()
	_ = listener.Close()
	if err == nil {
		defer link.Close()
		return p.serve(ctx, link)
	}
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// newPodBackend returns a Backend that can start one instance, and neither fetch nor build.
func newPodBackend(config PodConfig, socket string) (_ *Backend, err error) {
	b := &Backend{
		log: cmp.Or(config.Log, slog.Default()), where: "the PATH of the Environment's image",
		socket: socket, inherited: containerVariables(), firstSample: languages.ExtraSample(config.Language),
	}
	if b.children, err = child.NewInit(); err != nil {
		return nil, err
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.dir, b.instanceDir = b.children.TempDir(), b.children.TempDir()
	if b.scripts, err = languages.WriteScripts(filepath.Join(b.dir, "runtimes")); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func containerVariables() map[string]string {
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		// A container always has a HOME, and mostly on its read-only root.
		if name != "HOME" || unix.Access(value, unix.W_OK) == nil {
			variables[name] = value
		}
	}
	return variables
}

// pod is the one instance of a container.
type pod struct {
	backend *Backend
	config  PodConfig
	// instance is nil if the image cannot run the language.
	instance *instance
}

// start makes sure of an instance that has the version. The one that was started
// ahead will do, unless the image has another interpreter for that version.
func (p *pod) start(ctx context.Context, version string) error {
	runtime := v1.Runtime{Language: p.config.Language, Version: version}
	if i := p.instance; i != nil {
		if version == "" || !i.interpreted() {
			return nil
		}
		if tool, err := p.backend.tool(ctx, runtime); err != nil || tool.path == i.tool.path {
			return err
		}
		p.instance = nil
		i.kill(errStopped)
		<-i.done
		_ = os.Remove(i.socket) // A failure shows when the next one listens.
	}
	started, err := p.backend.Start(ctx, backend.Template{Runtime: runtime})
	if err == nil {
		p.instance = started.(*instance)
	}
	return err
}

// serve follows the fetcher's word until the instance has ended.
func (p *pod) serve(ctx context.Context, link net.Conn) error {
	// A report goes out in one write. If that fails the fetcher has gone, which the reader sees.
	report := func(r podapi.Report) { _ = json.NewEncoder(link).Encode(r) }
	defer context.AfterFunc(ctx, func() { report(podapi.Report{Terminating: true}) })()

	wanted, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	orders := make(chan podapi.Order, 1)
	go func() {
		defer dismiss()
		var order podapi.Order
		if json.NewDecoder(link).Decode(&order) == nil {
			orders <- order
			_, _ = io.Copy(io.Discard, link)
		}
	}()

	for loaded := false; ; {
		var ended <-chan struct{}
		if p.instance != nil {
			ended = p.instance.done
		}
		select {
		case order := <-orders:
			switch err := p.load(wanted, order); {
			case err == nil:
				loaded = true
				report(podapi.Report{})
			case !wire.IsRejection(err) && p.instance != nil && p.instance.Err() != nil:
				// It was killed, and only the pod's status can say whether for its memory.
			default:
				report(podapi.Report{Failure: &wire.Error{Status: wire.StatusOf(err), Message: err.Error()}})
			}
		case <-wanted.Done():
			if loaded {
				p.instance.Stop(context.WithoutCancel(ctx)) // The kubelet bounds the wait.
			}
			return nil
		case <-ended:
			if err := p.instance.Err(); !errors.Is(err, errExited) {
				return err
			}
			return nil
		}
	}
}

func (p *pod) load(ctx context.Context, order podapi.Order) error {
	if err := p.start(ctx, order.Version); err != nil {
		return err
	}
	if !p.instance.beginWork() {
		return fmt.Errorf("the instance had ended before its load: %w", p.instance.Err())
	}
	defer p.instance.work.Done()
	return p.instance.loadCode(ctx, order, false, p.config.Output)
}
