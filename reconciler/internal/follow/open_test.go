package follow

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func previewFollower(previews v1.Previews) *Follower {
	repository := &v1.Repository{}
	repository.Namespace, repository.Name = "default", "shop"
	repository.Spec.URL, repository.Spec.Previews = "https://git.invalid/shop", &previews
	production := target.Settings{}.Production(repository, slog.New(slog.DiscardHandler))
	preview := production.ForPreview("try", "try.example.com")
	return New(preview, &kube.Cluster{}, &Waiters{}, loop.NewSignal())
}

func TestAPreviewChecksTheSettingsOfPreviews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := previewFollower(v1.Previews{Branches: "*", Domain: "example.com", Vars: "../x"})
		defer f.Close()
		if _, err := f.Open(t.Context()); err == nil || !strings.Contains(err.Error(), "previews.vars") {
			t.Errorf("got %v, want a fault in previews.vars", err)
		}
	})
}

func TestOpenStopsWaitingOnceTheFollowerIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := previewFollower(v1.Previews{Branches: "*", Domain: "example.com"})
		ctx, cancel := context.WithCancel(t.Context())
		f.EndWith(ctx)
		cancel()
		// Nothing calls Restore or Close, so only the cancellation can end the wait.
		if _, err := f.Open(t.Context()); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want it cancelled", err)
		}
	})
}
