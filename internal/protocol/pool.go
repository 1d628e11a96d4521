package protocol

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/portkey"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Pool is the client of poolmgr.
type Pool struct{ *wire.Client }

// Instance is a loaded instance that takes requests.
type Instance struct {
	// ID is unique for all time, whereas an address can be reused.
	ID string `json:"id"`
	// Network is "unix" or "tcp".
	Network string `json:"network"`
	Address string `json:"address"`
	// Token, if set, must be on each request, in wire.TokenHeader.
	Token string `json:"token,omitempty"`
	// Concurrency, if set, is how many requests its code takes at once. See v1.Limits.Requests.
	Concurrency int `json:"concurrency,omitempty"`
	// TakesAhead says that it can be sent requests beyond a limit of 1, over a Unix socket. It leaves
	// each unread until its turn, and then reads it in one piece. If the router has closed its side
	// of the connection by then, it refuses the request with 429 and UndeliveredHeader.
	TakesAhead bool `json:"takesAhead,omitempty"`
	// Key, if set, is needed to connect to Address.
	Key portkey.Key `json:"key,omitempty"`
	// Startup is zero in a Full update, and for an instance that poolmgr has adopted.
	Startup Startup `json:"startup,omitzero"`
}

// Startup is how long each step of an instance's start took, in their order. It is for traces.
type Startup struct {
	// Claim is the wait for a generic instance, which is long if the pool was empty.
	Claim time.Duration `json:"claim"`
	Fetch time.Duration `json:"fetch"`
	Load  time.Duration `json:"load"`
}

// Instances lists the instances that serve one version now.
type Instances struct {
	Version string     `json:"version"`
	Ready   []Instance `json:"ready,omitempty"`
	// Failure is set when a load has failed and no instance is ready or loading. It is sent only
	// once. Requests that wait for the version then get 503.
	Failure string `json:"failure,omitempty"`
}

// PoolUpdate is one message of the stream from poolmgr to a router.
type PoolUpdate struct {
	// Full is set on a stream's first message: a version that it leaves out has no instance.
	Full     bool        `json:"full,omitempty"`
	Versions []Instances `json:"versions"`
}

// Watch calls apply with each update, until the stream breaks or ctx ends.
func (p Pool) Watch(ctx context.Context, apply func(PoolUpdate)) error {
	return wire.Stream(ctx, p.Client, "/instances", apply)
}

// Tap is a router's report to poolmgr of which instances it uses, and how many requests it has.
// While it has any, it sends a Tap every 250 ms, and one at once when a request has to wait or
// an instance is lost. poolmgr forgets a report after 3 s.
type Tap struct {
	// Router tells the routers apart.
	Router string `json:"router"`
	// Versions replaces this router's last report: a version that it leaves out has no demand.
	Versions []Use `json:"versions,omitempty"`
	// Dead holds the IDs of instances that refused a connection.
	Dead []string `json:"dead,omitempty"`
	// Overdue holds the IDs of instances that let a request run past its timeout.
	Overdue []string `json:"overdue,omitempty"`
}

// Use is one router's load on one version.
type Use struct {
	Version string `json:"version"`
	// Demand counts the requests that are in flight or waiting now.
	Demand int `json:"demand"`
	// Waiting counts those of them that have no instance yet. With it, poolmgr can tell whether
	// a replaced version still needs new instances, or is only finishing long calls.
	Waiting int `json:"waiting,omitempty"`
	// Streaming counts those of them whose answer has begun, such as WebSockets. They may be quiet.
	Streaming int `json:"streaming,omitempty"`
	// Used holds the IDs of the instances that have had a request in flight since the last tap.
	Used []string `json:"used,omitempty"`
}

// Tap sends a report.
func (p Pool) Tap(ctx context.Context, tap Tap) error {
	return p.Call(ctx, http.MethodPost, "/tap", tap, nil)
}

// Preparation asks poolmgr to get a version ready to take over a function.
type Preparation struct {
	// Version is built. It need not be in the API server yet.
	Version *v1.FunctionVersion `json:"version"`
	Limits  v1.Limits           `json:"limits"`
	// Environment tells whether the version can use its pool. It can be nil.
	Environment *v1.EnvironmentSpec `json:"environment,omitempty"`
	// Replaces names the version that serves the function now, if there is one.
	Replaces string `json:"replaces,omitempty"`
	// Try asks to load the version once, as a test, even if no instance is to be kept.
	Try bool `json:"try,omitempty"`
	// OnlyCheck asks whether the limits can be met, and loads nothing.
	OnlyCheck bool `json:"onlyCheck,omitempty"`
}

// Prepared is the answer to a Preparation.
type Prepared struct {
	// Loaded says that an instance has loaded the version.
	Loaded bool `json:"loaded"`
	// Warnings names settings that the backend cannot honour.
	Warnings []string `json:"warnings,omitempty"`
	// LoadWarnings says what the runtime found doubtful about the code, if it was Loaded.
	LoadWarnings []string `json:"loadWarnings,omitempty"`
}

// Prepare loads the version's minimum of instances, and warms it up if the version that it
// replaces is warm. Otherwise it loads the version once if Try is set. If the code does not
// load, the error is a wire.Reject with the language runtime's own text.
func (p Pool) Prepare(ctx context.Context, preparation Preparation) (prepared Prepared, err error) {
	err = p.Call(ctx, http.MethodPost, "/prepare", preparation, &prepared)
	return prepared, err
}

// AwaitBackground returns once the work that functions have handed to waitUntil so far has
// ended, or has used up their timeouts. It is for instances on poolmgr's own machine.
func (p Pool) AwaitBackground(ctx context.Context) error {
	return p.Call(ctx, http.MethodPost, "/background", nil, nil)
}

// LoadFailure says why a function that is live gets no new instance.
type LoadFailure struct {
	Function types.NamespacedName `json:"function"`
	Message  string               `json:"message"`
}

// Failures returns the functions whose last load failed, for example after a Secret was changed
// to a wrong value.
func (p Pool) Failures(ctx context.Context) (failures []LoadFailure, err error) {
	err = p.Call(ctx, http.MethodGet, "/failures", nil, &failures)
	return failures, err
}
