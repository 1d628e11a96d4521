// Package backend says what poolmgr and the builder need from the place where
// code runs.
//
// A failure of a user's code or specs is a wire.Reject. Everything here is safe
// for concurrent use.
package backend

import (
	"context"
	"io"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/languages"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Instances starts instances.
type Instances interface {
	// Start returns a generic instance that is ready for a load. ctx bounds only
	// the start. A runtime that cannot run here, such as a missing interpreter or
	// one of another version, is a rejection.
	Start(ctx context.Context, template Template) (Instance, error)
	// Warnings names the settings of a version that will not be honoured here.
	Warnings(version *v1.FunctionVersionSpec) []string
}

// Template is what the generic instances of one pool have in common.
type Template struct {
	Namespace string
	Runtime   v1.Runtime
	// Shape is the rest of what a Remote needs to start one, in that Remote's own encoding.
	Shape string
	// Stamp equals Load.Stamp if instances get values from Secrets or ConfigMaps as they start.
	// A change in those values then gives another Template.
	Stamp string
}

// Instance is a runtime that serves one version for life.
type Instance interface {
	// Endpoint is where a router reaches it.
	Endpoint() protocol.Instance
	// Load fetches a version's code and loads it. It works once; after an error
	// the instance can only be stopped.
	Load(ctx context.Context, load Load) error
	// Drain returns once the instance has no request open, or has died, or ctx ends.
	Drain(ctx context.Context)
	// AwaitBackground returns once the work that was handed to waitUntil so far has ended, or
	// ctx has.
	AwaitBackground(ctx context.Context)
	// Stop sends SIGTERM, waits for the exit until ctx ends, and then kills the
	// instance with all that it started.
	Stop(ctx context.Context)
	// Done is closed once the instance has gone, for whatever reason, and all its output is
	// written.
	Done() <-chan struct{}
	// Err says how it ended, such as "exit status 1" or "out of memory: ...". It is set once
	// Done is closed.
	Err() error
}

// Primer is an Instance that can use the time before its load to make that load faster.
type Primer interface {
	// Prime costs more than it saves, so it is not for an instance that a load waits for. After
	// an error the instance has ended.
	Prime(ctx context.Context) error
}

// Timekeeper is an Instance that can say how its requests spend their time.
type Timekeeper interface {
	// Timesheet covers the time since the last call.
	Timesheet(ctx context.Context) (languages.Timesheet, error)
}

// Meter is an Instance that shares this machine's cores.
type Meter interface {
	// CoreUse watches the instance for a period.
	CoreUse(ctx context.Context, period time.Duration) CoreUse
}

// CoreUse is counted in cores: a thread that never waits uses 1.
type CoreUse struct {
	// Busiest is what the instance's busiest thread used, and All what all of them did.
	Busiest, All float64
	// Idle is what nothing on the machine used.
	Idle float64
}

// Load is a version with everything that it refers to looked up.
type Load struct {
	// Version has an artifact.
	Version *v1.FunctionVersion
	// Trial says that a commit waits for this load, and no caller does.
	Trial bool
	// Env holds the function's own variables.
	Env map[string]string
	// Secret names those of them that came from a Secret.
	Secret map[string]bool
	// Stamp is a hash of the variables and files. So it is as secret as they are,
	// and is kept nowhere but in memory.
	Stamp string
	// Secrets and ConfigMaps hold the files to write: by name, then by key.
	Secrets, ConfigMaps map[string]map[string][]byte
	// Output gets the function's output. It never blocks.
	Output io.Writer
	// Fetched, if set, is called before the load returns, with the time that fetching the code
	// took.
	Fetched func(time.Duration)
	// Loaded, if set, may be called before a successful load returns, with the runtime's answer.
	Loaded func(languages.Loaded)
}

// Builds runs builds.
type Builds interface {
	// Toolchain identifies the tools that would build for a runtime, such as
	// "node 20.11.1 linux/amd64". It is part of each cache key.
	Toolchain(ctx context.Context, runtime v1.Runtime) (string, error)
	// Build builds source, and puts the result in storage. If there is nothing to
	// build, the artifact is the source.
	Build(ctx context.Context, build Build) (v1.Artifact, error)
}

// Build is one build to run.
type Build struct {
	// Version has a Build, and its code is in storage.
	Version *v1.FunctionVersionSpec
	// Env holds the build's variables, looked up. Secret names those that came
	// from a Secret, which must stay out of archives, logs and cache keys.
	Env    map[string]string
	Secret map[string]bool
	// Output gets the tools' output.
	Output io.Writer
	// Admit runs work under the time limit, once a slot for a build is free. Every step that
	// runs a tool goes through it, and other steps never wait. Calls must not nest.
	Admit func(ctx context.Context, work func(context.Context) error) error
}
