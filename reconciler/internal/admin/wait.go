package admin

import (
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func (s server) wait(r *http.Request, wait api.Wait) (waited api.Waited, err error) {
	repository, err := s.repository(r)
	if err != nil {
		return waited, err
	}
	key := client.ObjectKeyFromObject(repository)
	s.Syncs.Awaiting(r.Context(), key, wait.Revision)
	w := waiter{revision: wait.Revision, worktree: repository.Spec.Worktree}
	if repository.Spec.Suspend && repository.Spec.Previews != nil {
		w.suspendedHead = s.Syncs.SyncPreviews(r.Context(), key)
	}
	err = s.nudge(r.Context(), repository, map[string]string{}, func(now *v1.Repository, handled bool) (ended bool) {
		waited.Repository = s.statusOf(r, now)
		waited.Live, ended = w.judge(waited.Repository, handled, s.Syncs.History(key))
		return ended
	})
	if waited.Preview = w.preview; err == nil && waited.Live && w.preview == nil {
		err = s.Syncs.Settle(r.Context(), key)
	}
	return waited, err
}

// waiter decides when a wait for one commit is over.
type waiter struct {
	// revision is as the user wrote it, until it has been resolved.
	revision string
	worktree bool
	// suspendedHead is production's head, if previews go on during a suspension.
	suspendedHead string
	// preview is set if the wait has ended with one.
	preview *v1.PreviewStatus
}

// judge looks at one status. fresh says that the source was fetched after the
// wait began. history can be nil.
func (w *waiter) judge(status api.RepositoryStatus, fresh bool, history History) (live, ended bool) {
	if status.State == v1.Live && status.Live == w.revision && !w.worktree {
		return true, true // No need to wait for a slow source.
	}
	if !fresh {
		return false, false
	}
	suspended := status.State == v1.Suspended
	if suspended {
		if w.suspendedHead == "" {
			return false, true
		}
		status.Latest = w.suspendedHead
	}
	reachable := status.State != v1.Unreachable
	if w.revision == "" && reachable {
		w.revision = api.CommitOf(status.Latest)
	}
	if history != nil && w.revision != "" {
		if hash, ok := history.Resolve(w.revision); ok {
			w.revision = hash
		}
	}
	includes := func(commit string) bool {
		commit = api.CommitOf(commit)
		return commit != "" && w.revision != "" && (commit == w.revision || history != nil && history.Descends(commit, w.revision))
	}
	// If the commit is the head, nothing else will do: a descendant that serves
	// is about to be replaced, and the commit itself may serve with other settings.
	if reachable && api.CommitOf(status.Latest) == w.revision {
		live = status.State == v1.Live
	} else if preview := w.previewOf(status, includes); preview != nil && reachable {
		live = preview.State == v1.Live
		if ended = live || preview.State == v1.Rejected || preview.State == v1.Held; ended {
			w.preview = preview
		}
		return live, ended
	} else {
		live = !suspended && includes(status.Live) && (status.Canary == nil || includes(status.Latest))
	}
	refused := suspended || (status.State == v1.Rejected || status.State == v1.Held) && includes(status.Latest)
	return live, live || refused
}

// previewOf returns the preview whose head the commit is. Failing that, a preview that
// has moved on from the commit will do, unless production has the commit too.
func (w *waiter) previewOf(status api.RepositoryStatus, includes func(commit string) bool) *v1.PreviewStatus {
	i := slices.IndexFunc(status.Previews, func(preview v1.PreviewStatus) bool { return w.revision != "" && preview.Latest == w.revision })
	if i < 0 && !includes(status.Latest) {
		i = slices.IndexFunc(status.Previews, func(preview v1.PreviewStatus) bool { return includes(preview.Latest) })
	}
	if i < 0 {
		return nil
	}
	return &status.Previews[i]
}
