package process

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
	"gitfn.dev/gitfn/runtime/internal/languages/binary"
	"gitfn.dev/gitfn/runtime/internal/languages/host"
)

// inherited is the address of a runtime's socket. gitfn listens on it before
// the process starts, so the first call waits for the runtime with no polling.
const inherited = "fd:3"

var errExited = errors.New("exit status 0")

// server is a runtime's process.
type server struct {
	kill   context.CancelFunc
	exited chan struct{}
}

func (i *instance) interpreterCommand() []string {
	return append([]string{i.tool.path}, i.backend.scripts.Arguments(i.language, i.tool.version, inherited)...)
}

// listen leaves it to the socket's folder to keep strangers out, since the two
// containers of a pod can have different users.
func listen(path string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// startServer starts the runtime's process, in place of any before it. The
// instance ends when that process does.
func (i *instance) startServer(command []string, dir string, variables map[string]string) error {
	if old := i.server.Swap(nil); old != nil {
		old.kill()
		<-old.exited
		i.control.CloseIdleConnections()
	}
	listener, err := listen(i.socket)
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

	cmd := child.Command{Args: command, Dir: dir, Stdout: &i.output, Files: []*os.File{socket}}
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	wait, err := i.spawn(cmd)
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(context.Background())
	s := &server{kill, make(chan struct{})}
	i.server.Store(s)
	go func() {
		defer close(s.exited)
		defer kill()
		err := wait(ctx)
		if i.server.Load() == s {
			i.kill(cmp.Or(i.blameKernel(err), errExited))
		} else {
			_ = os.Remove(i.socket) // A failure shows when the next one listens.
		}
	}()
	return nil
}

// serveBinary runs the binary runtime, within gitfn.
func (i *instance) serveBinary() error {
	bodies := i.diskPath("bodies")
	if err := os.MkdirAll(bodies, 0o700); err != nil {
		return err
	}
	listener, err := listen(i.socket)
	if err != nil {
		return err
	}
	runtime := binary.Runtime{Dir: bodies, Output: &i.output, Run: func(ctx context.Context, command child.Command) error {
		if bounds := i.backend.bounds; bounds != nil {
			release, err := bounds.admitProgram(ctx, i.function)
			if err != nil {
				return err
			}
			defer release()
		}
		wait, err := i.spawn(command)
		if err == nil {
			err = wait(ctx)
		}
		if i.life.Err() != nil {
			panic(http.ErrAbortHandler) // Callers see a dead instance, as with any other runtime.
		}
		return err
	}}
	server := host.NewServer(runtime.Load)
	i.atEnd(func() { _ = server.Close() })
	go func() { i.kill(server.Serve(listener)) }()
	return nil
}

// prime makes a generic instance load and serve samples, so that the code of a
// cold start is compiled before it counts.
func (i *instance) prime(ctx context.Context) error {
	extra, _ := i.backend.samples.LoadOrStore(i.tool.path, i.backend.firstSample)
	name, _ := extra.(string)
	asRouter := http.Header{protocol.VersionHeader: {"sample"}, protocol.LimitHeader: {"1"}, "Content-Type": {"application/json"}}
	for _, sample := range i.backend.scripts.Rehearsals(i.language, name) {
		// A sample that does not load only leaves the instance slower.
		_, _, err := i.specialize(ctx, host.FunctionLoadRequest{FilePath: sample, Rehearsal: true, ReadOnly: i.backend.policy != nil, Env: i.baseVariables()})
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

func (i *instance) specialize(ctx context.Context, request host.FunctionLoadRequest) (status int, answer []byte, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return 0, nil, err
	}
	return i.call(ctx, http.MethodPost, "/v2/specialize", http.Header{"Content-Type": {"application/json"}}, body)
}

func (i *instance) call(ctx context.Context, method, path string, header http.Header, body []byte) (status int, answer []byte, err error) {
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
func (i *instance) explain(ctx context.Context, err error) error {
	select {
	case <-i.life.Done():
	case <-ctx.Done():
	case <-time.After(5 * time.Second):
	}
	return cmp.Or(context.Cause(i.life), context.Cause(ctx), err)
}
