package reconciler

import (
	"context"
	"slices"
	"time"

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
		if d.secretChanged(o.state) || d.plan != nil && d.stale(ctx, o, d.View.State()) {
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
	return d.plan.Outdated(d.loaded, d.channel.Name, state, o.state == v1.Live)
}

// awaitRetry returns true once a Pending commit is due for another attempt: after the pause,
// or sooner if somebody asks or a Secret that it needs has changed.
func (d *deployment) awaitRetry(ctx context.Context, pause time.Duration) bool {
	for due := time.After(pause); !d.secretChanged(v1.Pending); {
		select {
		case <-d.recheck:
		case <-d.retryNow:
			return true
		case <-due:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// secretChanged takes the Secrets that have changed, and reports whether an outcome may rest on one of them.
func (d *deployment) secretChanged(state v1.State) (matters bool) {
	changed := d.changedSecrets.Load()
	for key := range changed.Range {
		changed.Delete(key)
		matters = matters || d.restsOn(state, key.(client.ObjectKey))
	}
	return matters
}

func (d *deployment) restsOn(state v1.State, secret client.ObjectKey) bool {
	if d.plan != nil && slices.Contains(d.plan.Watched, secret) {
		return true
	}
	if state != v1.Rejected && state != v1.Pending {
		return false
	}
	if keys := d.repository.Spec.Verify; keys != nil && d.refersTo(&keys.SecretRef, secret) {
		return true
	}
	if state == v1.Pending && (d.leadsToSource(secret) || slices.Contains(d.decryptionKeys(), secret)) {
		return true
	}
	// Code that did not build or load may have failed on a value that has been corrected since.
	return d.plan != nil && slices.ContainsFunc(d.plan.Jobs, func(job prepare.Job) bool {
		return secret.Namespace == job.Version.Spec.Namespace && job.Version.Spec.ReadsSecret(secret.Name)
	})
}
