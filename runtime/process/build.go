package process

import (
	"context"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/recipe"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var _ backend.Builds = (*Backend)(nil)

// Toolchain identifies the tools that would build for a runtime. It is a
// rejection if this machine has none of the wanted version.
func (b *Backend) Toolchain(ctx context.Context, runtime v1.Runtime) (string, error) {
	tool, err := b.buildTool(ctx, runtime)
	return tool.Toolchain, err
}

// Build builds source, and puts the result in storage.
func (b *Backend) Build(ctx context.Context, build backend.Build) (v1.Artifact, error) {
	tool, err := b.buildTool(ctx, build.Version.Runtime)
	if err != nil {
		return v1.Artifact{}, err
	}
	return b.recipes.Build(ctx, tool, build)
}

func (b *Backend) buildTool(ctx context.Context, runtime v1.Runtime) (recipe.Tool, error) {
	found, err := b.tools.Find(ctx, runtime)
	if err != nil {
		return recipe.Tool{}, err
	}
	toolchain := fmt.Sprintf("%s %s %s/%s", runtime.OwnLanguage(), found.Version, goruntime.GOOS, goruntime.GOARCH)
	if runtime.OwnLanguage() == v1.Go {
		toolchain += " runtime " + languages.GoMainDigest()
	}
	return recipe.Tool{Path: found.Path, Installation: b.installationOf(found), Toolchain: toolchain}, nil
}

// runBuildStep runs a command in a sandbox of its own, so that nothing it starts is left when gitfn reads its files.
func (b *Backend) runBuildStep(ctx context.Context, version *v1.FunctionVersionSpec, command child.Command) error {
	dir := b.newTempDir()
	defer fetcher.Remove(dir)
	written := []string{dir}
	for _, path := range command.Write {
		if strings.HasPrefix(path, b.dir+string(filepath.Separator)) {
			written = append(written, path)
		}
	}
	paths := sandbox.Paths{Read: command.Read, Write: slices.Concat(command.Write, b.allowedWrites(version))}
	enclosure, err := b.enclose(dir, paths)
	if err != nil {
		return err
	}
	defer enclosure.close()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer b.watchdog.Watch(watchdog.Subject{
		Owner: "the builds of " + ownerOf(version),
		Roots: enclosure.Roots, Cgroup: enclosure.cgroup, Folders: written, Stop: stop,
	})()
	command.Read, command.Write = nil, nil
	err = enclosure.Run(ctx, command)
	if cause := context.Cause(ctx); err != nil && watchdog.HasStopped(cause) {
		return wire.Reject("%v", cause) // A retry would only do the same again.
	}
	return err
}
