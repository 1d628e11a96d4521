package reconciler

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// awaitStale returns true once something outside the commit has changed that its outcome rests on.
func (d *deployment) awaitStale(ctx context.Context, o outcome) bool {
	for {
		if d.saveFollowed(ctx) != nil {
			return ctx.Err() == nil // The next attempt tries again, and reports the error.
		}
		if d.signersChanged(o) || d.plan != nil && d.stale(ctx, o, d.View.State()) {
			return true
		}
		select {
		case <-d.recheck:
		case <-ctx.Done():
			return false
		}
	}
}

func (d *deployment) stale(ctx context.Context, o outcome, state *live.State) bool {
	if seen := state.Channel(d.channel.Name); seen == nil || seen.Sequence > d.channel.Spec.Sequence {
		d.channel = nil // Somebody has deleted or changed it by hand.
		return true
	}
	if o.state == v1.Live && d.lost.Swap(false) {
		serving := d.Cluster.Key(d.channel.Spec.Serving[0].Name)
		if d.Cluster.Cache.Get(ctx, serving, releaseMetadata()) != nil ||
			slices.ContainsFunc(d.plan.Content.AllVersions(), func(version string) bool { return !d.preparer.Built(ctx, version) }) {
			return true
		}
	}
	// Code that did not build or load may have failed on a value that has been corrected since.
	if o.state == v1.Rejected && slices.ContainsFunc(d.plan.Jobs, d.usesChangedSecret) {
		return true
	}
	return d.planIsStale(o, state)
}

func (d *deployment) usesChangedSecret(job prepare.Job) (uses bool) {
	for key := range d.changedSecrets.Range {
		secret := key.(client.ObjectKey)
		uses = uses || secret.Namespace == job.Version.Spec.Namespace && job.Version.Spec.ReadsSecret(secret.Name)
	}
	return uses
}

// planIsStale reports whether something that the plan took from outside the commit has changed.
func (d *deployment) planIsStale(o outcome, state *live.State) bool {
	return d.plan.Outdated(d.loaded, d.channel.Name, state, o.state == v1.Live) || slices.ContainsFunc(d.plan.Watched, func(key client.ObjectKey) bool {
		_, changed := d.changedSecrets.Load(key)
		return changed
	})
}
