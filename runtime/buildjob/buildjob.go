// Package buildjob carries one build from the builder to the pod that runs it.
//
// The build's variables and its token for storage come over the pod's Port, so
// that they are in no object of the API server:
//
//	GET  /healthz  200; needs no token
//	POST /build    takes a Job, and answers with a stream of events; 409 after the first
//
// The build stops if the builder leaves, and the pod exits after it. The pod
// runs users' code, so the builder trusts nothing in its answer.
package buildjob

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"gitfn.dev/gitfn/internal/mask"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	"gitfn.dev/gitfn/runtime/internal/recipe"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Port is where a build's pod listens. An instance's sidecar uses the same.
const Port = podapi.Port

// maxAnswer bounds what the builder reads from a pod, and maxError the text of an error.
const maxAnswer, maxError = 16 << 20, 16 << 10

// Job is a build with everything that it refers to looked up.
type Job struct {
	Version *v1.FunctionVersionSpec `json:"version"`
	Env     map[string]string       `json:"env,omitempty"`
	Secret  map[string]bool         `json:"secret,omitempty"`
	// Tool has no Path: the pod finds its own.
	Tool   recipe.Tool    `json:"tool"`
	Limits archive.Limits `json:"limits"`
	// TimeLimit is how long the pod has. Zero means no limit.
	TimeLimit    time.Duration `json:"timeLimit,omitempty"`
	StorageURL   string        `json:"storageURL"`
	StorageToken string        `json:"storageToken"`
}

// event holds some output, or else how the build ended.
type event struct {
	Output   string       `json:"output,omitempty"`
	Artifact *v1.Artifact `json:"artifact,omitempty"`
	Error    string       `json:"error,omitempty"`
	Rejected bool         `json:"rejected,omitempty"`
}

// ErrCutOff is the error of a pod that did not say how its build ended.
var ErrCutOff = errors.New("the build's pod stopped answering")

// Send has a pod run a job, and writes the tools' output to output.
func Send(ctx context.Context, pod *wire.Client, job Job, output io.Writer) (v1.Artifact, error) {
	request, err := json.Marshal(job)
	if err != nil {
		return v1.Artifact{}, err
	}
	resp, err := pod.Do(ctx, http.MethodPost, "/build", bytes.NewReader(request))
	if err != nil {
		return v1.Artifact{}, fmt.Errorf("%w: %.200s", ErrCutOff, err.Error())
	}
	defer resp.Body.Close()
	for events := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)); ; {
		var e event
		switch err := events.Decode(&e); {
		case err != nil:
			return v1.Artifact{}, fmt.Errorf("%w: %w", ErrCutOff, err)
		case e.Artifact != nil:
			return *e.Artifact, nil
		case e.Error != "":
			masked := mask.NewLog(mask.NewSecrets(job.Env, job.Secret), maxError)
			fmt.Fprint(masked, e.Error)
			if e.Rejected {
				return v1.Artifact{}, wire.Reject("%s", masked)
			}
			return v1.Artifact{}, errors.New(masked.String())
		}
		fmt.Fprint(output, e.Output)
	}
}
