package follow

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/reconciler/internal/forge"
	"gitfn.dev/gitfn/reconciler/internal/history"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// A branch that was reset and a stale replica of the git server look alike: both name
// an ancestor of the live commit. But a replica catches up, and sends no webhook.

// ResetDelay is how long a remote source must name such a commit before it is deployed.
// Tests shorten it.
var ResetDelay = time.Minute

// sighting is the time for which the source has named one head, and no other.
type sighting struct {
	revision string
	since    time.Time
	// intended is set once that has lasted for ResetDelay, or somebody has named the commit.
	intended atomic.Bool
}

// sight notes the head from a fetch that began at a time.
func (f *Follower) sight(revision string, at time.Time) *sighting {
	if last := f.sighting; last == nil || last.revision != revision {
		f.sighting = &sighting{revision: revision, since: at}
	} else if at.Sub(last.since) >= ResetDelay && !last.intended.Swap(true) {
		f.recheck.Raise()
	}
	return f.sighting
}

// Waiters holds the commits that `gitfn wait` is waiting for. The zero value is ready.
type Waiters struct{ all sync.Map }

type waiter struct {
	repository types.NamespacedName
	hashPrefix string
}

// Add notes that somebody waits for a revision, until ctx ends.
func (w *Waiters) Add(ctx context.Context, repository types.NamespacedName, revision string) {
	const shortestHash = 4
	if len(revision) >= shortestHash {
		added := &waiter{repository, strings.ToLower(revision)}
		w.all.Store(added, true)
		context.AfterFunc(ctx, func() { w.all.Delete(added) })
	}
}

type push struct {
	hashes []string
	at     time.Time
}

// NotePush takes in what a webhook has said.
func (f *Follower) NotePush(told forge.Push) {
	// If the followed ref is not known by name, the commit alone must do.
	ref := f.following().Ref
	if told.Ref == "" || told.Ref == ref || !strings.HasPrefix(ref, "refs/") {
		f.pushed.Store(&push{told.Hashes, time.Now()})
		f.recheck.Raise()
	}
}

// ForgetPush is called after a flip, so that an earlier webhook cannot vouch for a stale replica.
func (f *Follower) ForgetPush() { f.pushed.Store(nil) }

// WentBack reports whether a head is an ancestor of the commit that a Channel serves.
func (f *Follower) WentBack(ctx context.Context, head Head, channel *v1.ChannelSpec) bool {
	var known source.Ancestry
	switch saved := channel.Ancestry; {
	case len(channel.Serving) == 0:
		return false
	case saved != nil && saved.Setting != f.refSetting():
		return false // Somebody has chosen another branch or tag.
	case saved != nil:
		known.Commits, known.Horizon = saved.Commits, cmp.Or(saved.Horizon, &metav1.Time{}).Time
	case channel.Since != nil:
		known.Horizon = channel.Since.Time // An earlier gitfn stored the Channel, with no ancestry.
	}
	return f.Source().Precedes(ctx, head.Revision, history.Serving(channel).Revision, known)
}

// IsIntended reports whether a head that went back comes from a reset, and not from a replica.
func (f *Follower) IsIntended(head Head) bool {
	pushed := f.pushed.Load()
	named := pushed != nil && slices.Contains(pushed.hashes, head.Revision) &&
		head.sighting.since.Sub(pushed.at) < ResetDelay
	for key := range f.waiters.all.Range {
		w := key.(*waiter)
		named = named || w.repository == f.target.Key && strings.HasPrefix(head.Revision, w.hashPrefix)
	}
	if named {
		head.sighting.intended.Store(true)
	}
	return f.Source().Local() || head.sighting.intended.Load()
}

// AwaitIntended returns once IsIntended is true. Meanwhile it consumes the recheck signal.
func (f *Follower) AwaitIntended(ctx context.Context, head Head) error {
	due := time.After(time.Until(head.sighting.since.Add(ResetDelay)))
	for !f.IsIntended(head) {
		select {
		case <-due:
			f.FetchNow.Raise() // Time alone proves nothing: the server may have been away.
		case <-f.recheck:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Ancestry returns what a Channel is to hold once a head is live. If saved fits, it returns that.
func (f *Follower) Ancestry(head Head, saved *v1.Ancestry) *v1.Ancestry {
	if saved != nil && saved.Setting == f.refSetting() && len(saved.Commits) > 0 &&
		strings.HasPrefix(api.CommitOf(head.Revision), saved.Commits[0]) {
		return saved
	}
	found := f.Source().AncestryOf(head.Revision)
	ancestry := &v1.Ancestry{Setting: f.refSetting(), Commits: found.Commits}
	if !found.Horizon.IsZero() {
		ancestry.Horizon = &metav1.Time{Time: found.Horizon}
	}
	return ancestry
}

func (f *Follower) refSetting() string {
	return cmp.Or(f.target.Repository.Spec.Branch, f.target.Repository.Spec.Tag)
}
