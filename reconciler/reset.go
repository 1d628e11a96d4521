package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/reconciler/internal/forge"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// A branch that was reset and a stale replica of the git server look alike: both name
// an ancestor of the live commit. But a replica catches up, and sends no webhook.

// resetDelay is how long a remote source must name such a commit before it is deployed. Tests shorten it.
var resetDelay = time.Minute

// sighting is the time for which the source has named one head, and no other.
type sighting struct {
	revision string
	since    time.Time
	// meant is set once it has lasted for resetDelay, or somebody has named the commit.
	meant atomic.Bool
}

// hookedPush is a push that a webhook has told of.
type hookedPush struct {
	forge.Push
	at time.Time
}

// awaitedCommit is a commit that a `gitfn wait` is waiting for.
type awaitedCommit struct {
	repository types.NamespacedName
	// hash can be the start of one.
	hash string
}

// sight takes in the head from a fetch that began at a time.
func (f *follower) sight(before *sighting, revision string, at time.Time) *sighting {
	if before == nil || before.revision != revision {
		return &sighting{revision: revision, since: at}
	}
	if at.Sub(before.since) >= resetDelay && !before.meant.Swap(true) {
		f.recheck.Raise()
	}
	return before
}

// Awaiting notes that somebody waits for a revision, until ctx ends.
func (r *reconciler) Awaiting(ctx context.Context, repository types.NamespacedName, revision string) {
	const shortestHash = 4
	if len(revision) < shortestHash {
		return
	}
	awaited := &awaitedCommit{repository, strings.ToLower(revision)}
	r.awaited.Store(awaited, true)
	context.AfterFunc(ctx, func() { r.awaited.Delete(awaited) })
	for _, f := range r.follower(repository).withPreviews() {
		f.recheck.Raise()
	}
}

// notePush tells the follower of a ref what a webhook has said of it.
func (r *reconciler) notePush(repository types.NamespacedName, push forge.Push) {
	for _, f := range r.follower(repository).withPreviews() {
		// If the follower does not know its ref by name, the commit alone must do.
		if ref := f.following().Ref; push.Ref == "" || push.Ref == ref || !strings.HasPrefix(ref, "refs/") {
			f.hooked.Store(&hookedPush{push, time.Now()})
			f.recheck.Raise()
		}
	}
}

// noteDirection finds out, once, whether the commit is an ancestor of the live one.
func (d *deployment) noteDirection(ctx context.Context) {
	live := d.channel.Spec
	if d.story.noticed || len(live.Serving) == 0 {
		return
	}
	var known source.Ancestry
	if live.Ancestry == nil && live.Since != nil {
		known.Horizon = live.Since.Time // An earlier gitfn deployed it, and kept no more than that.
	} else if live.Ancestry != nil {
		if live.Ancestry.Setting != d.refSetting() {
			return // Somebody has chosen another branch or tag.
		}
		known = source.Ancestry{Commits: live.Ancestry.Commits, Horizon: cmp.Or(live.Ancestry.Horizon, &metav1.Time{}).Time}
	}
	if d.source.Load().Precedes(ctx, d.commit.Revision, d.servingRevision(), known) {
		d.wentBackFrom = d.servingRevision()
	}
}

// awaitMeant keeps a commit Pending if the source has gone back to it, until that seems to be meant.
func (d *deployment) awaitMeant(ctx context.Context) error {
	if d.wentBackFrom == "" || d.source.Load().Local() || d.isMeant() {
		return nil
	}
	why := fmt.Sprintf("%s, or the git server is a stale replica; it goes live if the source still names it after %.0f s, or at once with `gitfn wait %s`",
		d.wentBack(d.wentBackFrom), resetDelay.Seconds(), short(d.commit.Revision))
	d.log.Warn(short(d.commit.Revision) + " pending: " + why)
	d.story.attempt.Doing(why)
	d.report.end(outcome{state: v1.Pending, problems: []v1.Problem{{Message: why}}})

	for due := time.After(time.Until(d.sighting.since.Add(resetDelay))); !d.isMeant(); {
		select {
		case <-due:
			d.fetchNow.Raise() // Time alone proves nothing: the server may have been away.
		case <-d.recheck:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	d.noticed = time.Now() // The wait is no part of the time from push to live.
	d.story.attempt.Doing("")
	d.report.begin(d.commit.Revision)
	return nil
}

func (d *deployment) isMeant() bool {
	revision, hooked := d.commit.Revision, d.hooked.Load()
	named := hooked != nil && slices.Contains(hooked.Hashes, revision) && d.sighting.since.Sub(hooked.at) < resetDelay
	for key := range d.awaited.Range {
		awaited := key.(*awaitedCommit)
		named = named || awaited.repository == d.key && strings.HasPrefix(revision, awaited.hash)
	}
	if named {
		d.sighting.meant.Store(true)
	}
	return d.sighting.meant.Load()
}

// wentBack says that the source has gone back from a revision to the deployment's commit.
func (d *deployment) wentBack(from string) string {
	ref := "branch"
	if d.repository.Spec.Tag != "" {
		ref = "tag"
	}
	return fmt.Sprintf("the %s went back from %s to %s", ref, short(from), short(d.commit.Revision))
}

// ancestry returns what the Channel is to hold once the commit is live. That is the
// Channel's own Ancestry if it fits.
func (d *deployment) ancestry() *v1.Ancestry {
	if has := d.channel.Spec.Ancestry; has != nil && has.Setting == d.refSetting() &&
		len(has.Commits) > 0 && strings.HasPrefix(api.CommitOf(d.commit.Revision), has.Commits[0]) {
		return has
	}
	found := d.source.Load().AncestryOf(d.commit.Revision)
	ancestry := &v1.Ancestry{Setting: d.refSetting(), Commits: found.Commits}
	if !found.Horizon.IsZero() {
		ancestry.Horizon = &metav1.Time{Time: found.Horizon}
	}
	return ancestry
}

func (f *follower) refSetting() string {
	return cmp.Or(f.repository.Spec.Branch, f.repository.Spec.Tag)
}
