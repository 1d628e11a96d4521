package reconciler

import (
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/reconciler/internal/follow"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
)

func TestResetGoesLiveOnceTheSourceHasNamedItForLongEnough(t *testing.T) {
	usual := follow.ResetDelay
	follow.ResetDelay = 2 * time.Second
	t.Cleanup(func() { follow.ResetDelay = usual })
	in := install(t, admitAll)
	repo := in.follow("shop", harness.Environment("node"))
	commits := in.deploy("shop", repo, "one", "two")

	repo.GitIn(repo.Bare, "update-ref", "refs/heads/main", commits[0])
	reset := time.Now()
	in.await("shop", v1.Live, "the branch went back from "+api.ShortRevision(commits[1])+" to "+api.ShortRevision(commits[0]))
	if waited := time.Since(reset); waited < follow.ResetDelay {
		t.Errorf("it went live after %v", waited)
	}
}
