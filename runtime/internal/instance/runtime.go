package instance

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/languages/binary"
	"gitfn.dev/gitfn/runtime/internal/languages/host"
)

// socketAddress tells a Go program where its socket is. Only the programs that an earlier gitfn
// built read it, but storage may still hold those.
const socketAddress = "fd:3"

// process is the one that an instance lives and dies with: its runtime, or a server's shell.
type process struct {
	kill   context.CancelFunc
	exited chan struct{}
}

func (i *Instance) interpreterCommand() []string {
	arguments := i.config.Runtimes.Scripts.Arguments(i.config.Language, i.config.Tool.Version)
	return append([]string{i.config.Tool.Path}, arguments...)
}

// Listen makes a socket that any user can connect to, because the two containers of a pod can
// have different users. The socket's folder must keep others out.
func Listen(path string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// startRuntime starts the runtime's process, in place of any before it. Its socket listens
// already, so the first call waits for it with no polling.
func (i *Instance) startRuntime(command child.Command) error {
	<-i.killProcess()
	i.control.CloseIdleConnections()
	listener, err := Listen(i.config.Socket)
	if err != nil {
		return err
	}
	// With our copies closed, connections are refused as soon as the process dies.
	listener.SetUnlinkOnClose(false)
	socket, err := listener.File()
	_ = listener.Close()
	if err != nil {
		return err
	}
	defer socket.Close()

	command.Stdout, command.Files = &i.output, []*os.File{socket}
	return i.startProcess(command, func() {})
}

// startProcess starts the process whose end is the instance's. exited is called just before that.
func (i *Instance) startProcess(command child.Command, exited func()) error {
	ctx, kill := context.WithCancel(context.Background())
	wait, err := i.spawn(ctx, command)
	if err != nil {
		kill()
		return err
	}
	p := &process{kill, make(chan struct{})}
	i.process.Store(p)
	go func() {
		defer close(p.exited)
		defer kill()
		err := wait()
		exited()
		if i.process.Load() == p {
			i.endedBy(cmp.Or(err, ErrExited))
		} else {
			_ = os.Remove(i.config.Socket) // A failure shows when the next one listens.
		}
	}()
	return nil
}

// killProcess kills an interpreter that waits for a load, and leaves the instance alive. The
// channel is closed once it has gone.
func (i *Instance) killProcess() <-chan struct{} {
	old := i.process.Swap(nil)
	if old == nil {
		old = &process{kill: func() {}, exited: make(chan struct{})}
		close(old.exited)
	}
	old.kill()
	return old.exited
}

// serveBinary runs the binary runtime, within this process.
func (i *Instance) serveBinary() error {
	if err := os.MkdirAll(i.config.BodyDir, 0o700); err != nil {
		return err
	}
	listener, err := Listen(i.config.Socket)
	if err != nil {
		return err
	}
	ended, release, err := i.Hold(context.Background())
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	runtime := binary.Runtime{Dir: i.config.BodyDir, Output: &i.output, Run: i.runProgram}
	server := host.NewServer(runtime.Load)
	context.AfterFunc(ended, func() { _ = server.Close() })
	go func() {
		defer release()
		i.kill(server.Serve(listener))
	}()
	return nil
}

// runProgram runs a binary function for one request.
func (i *Instance) runProgram(ctx context.Context, command child.Command) error {
	if admit := i.config.AdmitProgram; admit != nil {
		release, err := admit(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	wait, err := i.spawn(ctx, command)
	if err == nil {
		err = wait()
	}
	if i.life.Err() != nil {
		panic(http.ErrAbortHandler) // Callers see a dead instance, as with any other runtime.
	}
	return err
}

// awaitRuntime returns once the runtime answers. If it cannot start, no function is then blamed.
func (i *Instance) awaitRuntime(ctx context.Context) error {
	if _, _, err := i.call(ctx, http.MethodPost, "/drain", nil, nil); err != nil {
		return fmt.Errorf("%w\n%s", i.explain(ctx, err), i.output.end())
	}
	return nil
}

// warmUp has a generic instance load and serve sample functions. The interpreter then has the
// code of a load compiled before a request waits for it.
func (i *Instance) warmUp(ctx context.Context) error {
	name := i.config.Runtimes.Sample(i.config.Tool)
	if i.config.Runtimes.AllSamples {
		name = languages.ExtraSample(i.config.Language)
	}
	asRouter := http.Header{
		protocol.VersionHeader: {"sample"}, protocol.LimitHeader: {"1"},
		"Content-Type": {"application/json"},
	}
	for _, sample := range i.config.Runtimes.Scripts.Rehearsals(i.config.Language, name) {
		// A sample that does not load only leaves the instance slower.
		_, _, err := i.specialize(ctx, host.FunctionLoadRequest{
			FilePath: sample, Rehearsal: true, ReadOnly: i.config.ReadOnly, Env: i.config.baseVariables(),
		})
		if err == nil {
			_, _, err = i.call(ctx, http.MethodGet, "/sample?a=1", asRouter, nil)
		}
		if err == nil {
			_, _, err = i.call(ctx, http.MethodPost, "/sample", asRouter, []byte(`{"a": 1}`))
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", i.explain(ctx, err), i.output.end())
		}
	}
	return nil
}

func (i *Instance) specialize(
	ctx context.Context, request host.FunctionLoadRequest,
) (status int, answer []byte, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return 0, nil, err
	}
	return i.call(ctx, http.MethodPost, "/v2/specialize",
		http.Header{"Content-Type": {"application/json"}}, body)
}

func (i *Instance) call(
	ctx context.Context, method, path string, header http.Header, body []byte,
) (status int, answer []byte, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.life, cancel)()
	req, err := http.NewRequestWithContext(ctx, method, "http://instance"+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := i.control.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, maxErrorText))
	return resp.StatusCode, answer, err
}

// explain replaces the error of a broken call by how the instance has ended,
// which is known a moment later.
func (i *Instance) explain(ctx context.Context, err error) error {
	select {
	case <-i.life.Done():
	case <-ctx.Done():
	case <-time.After(5 * time.Second):
	}
	return cmp.Or(context.Cause(i.life), context.Cause(ctx), err)
}
