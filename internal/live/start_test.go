package live

import (
	"context"
	"log/slog"
	"testing"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/loop"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestReadHasTheLooseObjectsAtOnceAndMissesNoChange(t *testing.T) {
	f := start(t)
	f.serve("a")
	loose, mirrored := trigger("loose", "/loose", "hello"), trigger("mirrored", "/mirrored", "hello")
	loose.Labels, mirrored.Labels = map[string]string{"team": "shop"}, map[string]string{v1.RepositoryLabel: "main"}
	f.create(loose, mirrored)

	view, follow, err := Read(t.Context(), f.cluster, grants.All(), slog.New(slog.DiscardHandler))
	f.must(err)
	state := view.State()
	if helloVersion(state) != "a" || len(state.Loose.HTTPTriggers) != 1 ||
		state.Loose.HTTPTriggers[0].Spec.Path != "/loose" {
		t.Fatalf("the first State has the version %q, and the loose routes %v",
			helloVersion(state), state.Loose.HTTPTriggers)
	}

	f.must(f.cluster.Delete(t.Context(), loose))
	f.await(func(s *State) bool { return len(s.Loose.HTTPTriggers) == 0 })
	f.view = view
	defer loop.Background(t.Context(), func(ctx context.Context) { _ = follow(ctx) })()
	f.await(func(s *State) bool { return len(s.Loose.HTTPTriggers) == 0 })
	f.create(trigger("later", "/later", "hello"))
	f.await(func(s *State) bool { return len(s.Loose.HTTPTriggers) == 1 })
}
