package channel

import (
	"context"
	"errors"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/history"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// ErrConflict marks the rejection of a commit whose names or routes have gone to another
// Channel since it was planned.
var ErrConflict = errors.New("a name or a route is taken")

// Flip makes a commit's Release the one that serves. If it serves already, Flip only
// clears the candidate and stores the ancestry.
func (w *Writer) Flip(
	ctx context.Context, commit *specs.Commit, to v1.ReleaseReference,
	ancestry *v1.Ancestry, wentBackFrom string,
) error {
	switch has := &w.current.Spec; {
	case w.Serving() != to:
		return w.claimAndWrite(ctx, commit, func(spec *v1.ChannelSpec) {
			history.Flip(spec, to, time.Now())
			spec.Ancestry, spec.WentBackFrom = ancestry, wentBackFrom
		})
	case has.Candidate != nil || has.Ancestry != ancestry:
		return w.write(ctx, func(spec *v1.ChannelSpec) { spec.Candidate, spec.Ancestry = nil, ancestry })
	}
	return nil
}

// FlipBack makes a Release that the Channel has kept serve again.
func (w *Writer) FlipBack(ctx context.Context, name string, content *release.Content) error {
	return w.claimAndWrite(ctx, plan.Recorded(content), func(spec *v1.ChannelSpec) {
		history.FlipBack(spec, name, time.Now())
	})
}

// SetCanary gives a commit's Release a percentage of the traffic.
func (w *Writer) SetCanary(
	ctx context.Context, commit *specs.Commit, candidate v1.ReleaseReference, percent int32,
) error {
	return w.claimAndWrite(ctx, commit, func(spec *v1.ChannelSpec) {
		spec.Candidate, spec.CanaryWeight = &candidate, percent
		spec.Sequence++
	})
}

// Withdraw takes all traffic from the canary. It has failed, unless failure is empty.
func (w *Writer) Withdraw(ctx context.Context, failure string) error {
	return w.write(ctx, func(spec *v1.ChannelSpec) { history.Withdraw(spec, failure, time.Now()) })
}

// claimAndWrite makes a write that sends traffic to a commit.
func (w *Writer) claimAndWrite(
	ctx context.Context, commit *specs.Commit, change func(*v1.ChannelSpec),
) error {
	name, claims := w.current.Name, w.config.Claims
	if err := claims.claim(ctx, w.config.View, name, commit); err != nil {
		return err
	}
	defer claims.release(name)
	if err := w.write(ctx, change); err != nil {
		return err
	}
	_, err := w.AwaitView(context.WithoutCancel(ctx))
	return err
}

// Claims keeps two Channels from taking one name or route at the same time. A flip waits
// only for one that it would conflict with, so a write that hangs holds up no other.
// The zero value is ready for use.
type Claims struct {
	mu sync.Mutex
	// pending holds, by Channel, the flips that the view may not show yet.
	pending map[string]pendingFlip
}

type pendingFlip struct {
	commit *specs.Commit
	ended  chan struct{}
}

// claim reserves a commit's names and routes, until release is called.
func (c *Claims) claim(ctx context.Context, view *live.View, channel string, commit *specs.Commit) error {
	for {
		rivalEnded, err := c.tryClaim(view, channel, commit)
		if rivalEnded == nil {
			return err
		}
		select {
		case <-rivalEnded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Claims) tryClaim(
	view *live.View, channel string, commit *specs.Commit,
) (rivalEnded <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := view.State()
	if state.Previews[channel] != nil {
		return nil, nil // A preview owns no name and no route, so no flip need wait for it.
	}
	if err := problem.Reject(plan.Conflicts(commit, channel, state)...); err != nil {
		return nil, errors.Join(ErrConflict, err)
	}
	for other, flip := range c.pending {
		if len(plan.Conflicts(commit, channel, plan.AfterFlip(state, other, flip.commit))) > 0 {
			return flip.ended, nil
		}
	}
	if c.pending == nil {
		c.pending = map[string]pendingFlip{}
	}
	c.pending[channel] = pendingFlip{commit, make(chan struct{})}
	return nil, nil
}

func (c *Claims) release(channel string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if flip, ok := c.pending[channel]; ok {
		close(flip.ended)
		delete(c.pending, channel)
	}
}
