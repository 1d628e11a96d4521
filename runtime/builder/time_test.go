package builder_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/builder"
	"gitfn.dev/gitfn/runtime/internal/backend"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

// slowBackend takes 20 s to start a builder, and then as long as the command says.
type slowBackend struct{}

func (slowBackend) Toolchain(context.Context, v1.Runtime) (string, error) { return "slow", nil }

func (slowBackend) Build(ctx context.Context, build backend.Build) (v1.Artifact, error) {
	return v1.Artifact{Code: build.Version.Code}, build.Admit(ctx, func(ctx context.Context) error {
		select {
		case <-time.After(20*time.Second + v1.Duration(build.Version.Build.Command).Or(0)):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func TestSlowBuilderIsWaitedForUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint, client := wire.InMemory()
		config := builder.Config{Backend: slowBackend{}, Storage: storagetest.Start(t, t.TempDir()), Endpoint: endpoint}
		go func() {
			if err := builder.Run(t.Context(), config); err != nil {
				t.Error(err)
			}
		}()
		build := func(takes string) error {
			_, err := protocol.Builder{Client: client}.Build(t.Context(), v1.FunctionVersionSpec{Build: &v1.Builder{Command: takes}})
			return err
		}

		// The last of these waits for longer than the limit, before its turn comes.
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() {
				if err := build(fmt.Sprintf("10m%ds", i)); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()

		if err := build("1h"); wire.IsRejection(err) || !strings.Contains(fmt.Sprint(err), "limit of 15m") {
			t.Errorf("an endless build gave %v, want a failure that names the limit", err)
		}
	})
}
