package process

import (
	"context"
	"errors"

	"gitfn.dev/gitfn/runtime/internal/child"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// FindTool returns the interpreter or compiler that a Backend would use for a runtime, or why there is none.
func FindTool(ctx context.Context, runtime v1.Runtime) (path, version string, err error) {
	b := &Backend{where: "the PATH"}
	if b.children, err = child.NewSupervisor(); err != nil {
		return "", "", err
	}
	found, err := b.tool(ctx, runtime)
	return found.path, found.version, errors.Join(err, b.children.Close())
}
