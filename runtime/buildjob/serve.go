package buildjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"sync/atomic"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	"gitfn.dev/gitfn/runtime/internal/recipe"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Serve runs one job in dir, for the caller whose token has this podapi.Hash.
// It returns once that has ended, or ctx has.
func Serve(ctx context.Context, listener net.Listener, dir, tokenHash string) error {
	var taken atomic.Bool
	done := make(chan error, 2)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /build", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !podapi.HasToken(r, tokenHash):
			wire.Fail(w, wire.Errorf(http.StatusUnauthorized, "missing or wrong token"))
		case taken.Swap(true):
			wire.Fail(w, wire.Errorf(http.StatusConflict, "this pod has had its build"))
		default:
			answer(w, r, dir)
			done <- nil
		}
	})
	serving, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		// If a build has begun, leave it to the handler to end Serve. Returning sooner could
		// leave the build's tools running.
		if err := wire.Serve(serving, listener, mux); !taken.Swap(true) {
			done <- err
		}
	}()
	return <-done
}

func answer(w http.ResponseWriter, r *http.Request, dir string) {
	var job Job
	// The server notices a caller that leaves only once the body is read to its end.
	request, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(request, &job)
	}
	var artifact v1.Artifact
	if err == nil {
		artifact, err = run(r.Context(), job, dir, stream{w})
	}
	last := event{Artifact: &artifact}
	if err != nil {
		last = event{Error: err.Error(), Rejected: wire.IsRejection(err)}
	}
	_ = stream{w}.send(last) // It fails only if the builder has left.
}

// stream sends what is written to it as events.
type stream struct{ to http.ResponseWriter }

func (s stream) Write(output []byte) (int, error) {
	return len(output), s.send(event{Output: string(output)})
}

func (s stream) send(e event) error {
	return errors.Join(json.NewEncoder(s.to).Encode(e), http.NewResponseController(s.to).Flush())
}

var errOutOfTime = errors.New("the build ran past its time limit; " +
	"check that it ends by itself, or deploy code that is already built")

func run(ctx context.Context, job Job, dir string, output io.Writer) (none v1.Artifact, err error) {
	if job.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, job.TimeLimit, errOutOfTime)
		defer cancel()
	}
	if job.Tool.Path, err = findTool(job); err != nil {
		return none, err
	}
	children, err := child.NewSupervisor()
	if err != nil {
		return none, fmt.Errorf("a build's image needs /bin/sh and a writable /tmp: %w", err)
	}
	defer children.Close()
	runner, err := recipe.New(recipe.Config{
		Dir: dir, InPod: true, Limits: job.Limits,
		Storage: protocol.Storage{Client: wire.Dial(job.StorageURL, job.StorageToken)},
		Run: func(ctx context.Context, _ *v1.FunctionVersionSpec, command child.Command) error {
			return children.Run(ctx, command)
		},
	})
	if err != nil {
		return none, err
	}
	return runner.Build(ctx, job.Tool, backend.Build{
		Version: job.Version, Env: job.Env, Secret: job.Secret, Output: output,
		// The builder took a slot for this build before it made the pod.
		Admit: func(ctx context.Context, work func(context.Context) error) error { return work(ctx) },
	})
}

var tools = map[v1.Language][]string{
	v1.Node: {"node", "nodejs"}, v1.Python: {"python3", "python"}, v1.Go: {"go"},
}

func findTool(job Job) (string, error) {
	commands := tools[job.Version.Runtime.Language]
	if job.Tool.Foreign || len(commands) == 0 {
		return "/bin/sh", nil
	}
	for _, command := range commands {
		if path, err := exec.LookPath(command); err == nil {
			return path, nil
		}
	}
	return "", wire.Reject("the runtime's image has no %s on its PATH; add it, or set builder.image",
		commands[0])
}
