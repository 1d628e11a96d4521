package reconciler

import (
	"context"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// rest takes the place of deployments while the Repository is suspended. It
// has the Channel serve the Release that a rollback names, until ctx ends.
func (f *follower) rest(ctx context.Context) {
	for ctx.Err() == nil {
		asked := *f.requests.Load()
		// A new request must not wait for a router that has yet to confirm the last.
		stop := kube.Background(ctx, func(ctx context.Context) { f.answer(ctx, asked) })
		select {
		case <-f.retryNow:
		case <-ctx.Done():
		}
		stop()
	}
}

// answer does what has been asked of a suspended Repository, and runs until ctx ends.
func (f *follower) answer(ctx context.Context, asked requests) {
	name, _, _ := strings.Cut(asked.rollback, " ")
	for backoff := (kube.Backoff{}); ; {
		var problems []v1.Problem
		var err error
		if asked.rollback == api.Rollback(name, f.repository.Generation) {
			problems, err = f.rollBack(ctx, name)
		}
		if ctx.Err() != nil {
			return
		} else if err != nil {
			problems = []v1.Problem{{Message: "the rollback is not done yet: " + err.Error()}}
		}
		f.report.end(outcome{state: v1.Suspended, problems: problems})
		f.report.fetched(asked, nil)
		if err == nil || !kube.Sleep(ctx, backoff.Next(prepare.MaxBackoff)) {
			break
		}
	}
	// Fetches go on for the previews, and can find that another branch is followed.
	for ctx.Err() == nil {
		var again <-chan time.Time
		if err := f.saveFollowed(ctx); err != nil && ctx.Err() == nil {
			f.log.Warn("cannot save which branch is followed; trying again", "error", err)
			again = time.After(prepare.MaxBackoff)
		}
		select {
		case <-f.recheck:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// rollBack returns once every router serves a kept Release, or with the problems that forbid it.
func (f *follower) rollBack(ctx context.Context, name string) ([]v1.Problem, error) {
	if err := f.reopenChannel(ctx); err != nil {
		return nil, err
	}
	if serving := f.channel.Spec.Serving; len(serving) == 0 || serving[0].Name != name {
		if problems, err := f.flipBack(ctx, name); len(problems) > 0 || err != nil {
			return problems, err
		}
		f.report.flipped()
		f.log.Info("rolled back to " + short(f.servingRevision()) + "; no commit goes live until `gitfn resume`")
	}
	f.report.serving(f.servingRevision())
	defer f.checkStorage.Raise()
	return nil, f.confirm(ctx)
}

// flipBack repeats the quick ones of the checks that `gitfn rollback` has made with CheckRollback.
func (f *follower) flipBack(ctx context.Context, name string) ([]v1.Problem, error) {
	kept, problems, err := f.findKept(ctx, f.channel, name)
	if len(problems) > 0 || err != nil {
		return problems, err
	}
	return f.flipAlone(ctx, plan.Recorded(kept.content), func(spec *v1.ChannelSpec) { flipBack(spec, kept.index, time.Now()) })
}
