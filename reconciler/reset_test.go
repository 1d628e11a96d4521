package reconciler

import (
	"testing"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/harness"
)

func TestResetGoesLiveOnceTheSourceHasNamedItForLongEnough(t *testing.T) {
	usual := resetDelay
	resetDelay = 2 * time.Second
	t.Cleanup(func() { resetDelay = usual })
	in := install(t, admitAll)
	repo := in.follow("shop", harness.Environment("node"))
	commits := in.deploy("shop", repo, "one", "two")

	repo.GitIn(repo.Bare, "update-ref", "refs/heads/main", commits[0])
	reset := time.Now()
	in.await("shop", v1.Live, "the branch went back from "+short(commits[1])+" to "+short(commits[0]))
	if waited := time.Since(reset); waited < resetDelay {
		t.Errorf("it went live after %v", waited)
	}
}

func TestAnotherHeadStartsTheWaitAnew(t *testing.T) {
	f, began := &follower{}, time.Now()
	seen := f.sight(nil, "old", began)
	for _, fetch := range []struct {
		head  string
		after time.Duration
		meant bool
	}{{"old", resetDelay / 2, false}, {"new", resetDelay / 2, false}, {"old", resetDelay, false}, {"old", 2 * resetDelay, true}} {
		if seen = f.sight(seen, fetch.head, began.Add(fetch.after)); seen.meant.Load() != fetch.meant {
			t.Errorf("wrong after %+v", fetch)
		}
	}
}
