package reconciler

import (
	"context"
	"sync"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// flipGate keeps two Channels from taking one name or route at the same time. A flip waits
// only for one that it would conflict with, so a write that hangs holds up no other.
// The zero value is ready for use.
type flipGate struct {
	mu sync.Mutex
	// underWay holds, by Channel, the flips that the view may not show yet.
	underWay map[string]flipUnderWay
}

type flipUnderWay struct {
	commit *specs.Commit
	ended  chan struct{}
}

// enter returns the conflicts of a commit. If there are none, its names and routes are
// reserved, and the caller must call leave once the view shows its flip.
func (g *flipGate) enter(ctx context.Context, view *live.View, channel string, commit *specs.Commit) ([]v1.Problem, error) {
	for {
		conflicts, rivalEnded := g.tryToEnter(view, channel, commit)
		if rivalEnded == nil {
			return conflicts, nil
		}
		select {
		case <-rivalEnded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (g *flipGate) tryToEnter(view *live.View, channel string, commit *specs.Commit) (conflicts []v1.Problem, rivalEnded <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := view.State()
	if state.Previews[channel] != nil {
		return nil, nil // A preview owns no name and no route.
	}
	if conflicts := plan.Conflicts(commit, channel, state); len(conflicts) > 0 {
		return conflicts, nil
	}
	for other, flip := range g.underWay {
		if len(plan.Conflicts(commit, channel, plan.AfterFlip(state, other, flip.commit))) > 0 {
			return nil, flip.ended
		}
	}
	if g.underWay == nil {
		g.underWay = map[string]flipUnderWay{}
	}
	g.underWay[channel] = flipUnderWay{commit, make(chan struct{})}
	return nil, nil
}

func (g *flipGate) leave(channel string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if flip, ok := g.underWay[channel]; ok {
		close(flip.ended)
		delete(g.underWay, channel)
	}
}
