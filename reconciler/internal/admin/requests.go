package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const verdictTimeout = 5 * time.Second

func (s server) approve(r *http.Request, _ wire.None) (status api.RepositoryStatus, err error) {
	repository, err := s.repository(r)
	if err != nil {
		return status, err
	}
	awaitsApproval := func(status api.RepositoryStatus) bool { return status.State == v1.Held || status.Canary != nil }
	// Right after a push, the verdict on it may be a moment away.
	if !awaitsApproval(s.statusOf(r, repository)) {
		ctx, cancel := context.WithTimeout(r.Context(), verdictTimeout)
		defer cancel()
		_ = s.nudge(ctx, repository.DeepCopy(), map[string]string{}, func(now *v1.Repository, handled bool) bool { // The state says enough.
			repository, status = now.DeepCopy(), s.statusOf(r, now)
			return handled && (status.State != v1.Pending || awaitsApproval(status))
		})
	}
	if status = s.statusOf(r, repository); !awaitsApproval(status) {
		return status, wire.Errorf(http.StatusConflict, "no commit is held or a canary: the Repository is %s", status.State)
	}
	approval := api.Approval(repository, status.Latest)
	if status.Canary != nil { // A commit that was only held has yet to prove itself.
		approval += api.AndPromotion
	}
	return s.ask(r, repository, map[string]string{v1.ApproveAnnotation: approval})
}

// retry does no harm to a commit that is live already, which a change of a Secret may have seen to.
func (s server) retry(r *http.Request, _ wire.None) (status api.RepositoryStatus, err error) {
	repository, err := s.repository(r)
	if err != nil {
		return status, err
	}
	switch status = s.statusOf(r, repository); {
	case slices.ContainsFunc(status.Previews, func(preview v1.PreviewStatus) bool { return preview.State == v1.Rejected }):
	case status.State == v1.Live:
		return status, nil
	case status.State == v1.Held || status.State == v1.Suspended:
		return status, wire.Errorf(http.StatusConflict, "a retry would change nothing: the Repository is %s", status.State)
	}
	return s.ask(r, repository, map[string]string{v1.RetryAnnotation: rand.Text()})
}

// ask sets annotations. It returns once the reconciler has acted on them, so that
// no later command sees the old state.
func (s server) ask(r *http.Request, repository *v1.Repository, annotations map[string]string) (status api.RepositoryStatus, err error) {
	err = s.nudge(r.Context(), repository, annotations, func(now *v1.Repository, handled bool) bool {
		status = s.statusOf(r, now)
		return handled
	})
	return status, err
}

// edit changes the request's Repository, and starts over if another writer came between.
func (s server) edit(r *http.Request, change func(*v1.Repository) error) (repository *v1.Repository, err error) {
	err = retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 2 * time.Millisecond, Factor: 1.3, Jitter: 1}, func() error {
		if repository, err = s.repository(r); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(repository.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if repository.Annotations == nil {
			repository.Annotations = map[string]string{}
		}
		if err := change(repository); err != nil {
			return err
		}
		return s.Cluster.Patch(r.Context(), repository, patch)
	})
	return repository, err
}

// nudge asks for a fetch, with more annotations if given, and then calls done on
// each change of the Repository until it returns true. handled tells done
// whether the status is from after that fetch.
func (s server) nudge(ctx context.Context, repository *v1.Repository, annotations map[string]string, done func(now *v1.Repository, handled bool) bool) error {
	annotations[v1.SyncAnnotation] = rand.Text()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err != nil {
		return err
	}
	if err := s.Cluster.Patch(ctx, repository, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("ask for a sync: %w", err)
	}
	return s.followSync(ctx, repository, done)
}

// followSync is the second half of nudge, for a Repository whose sync annotation has just been set.
func (s server) followSync(ctx context.Context, repository *v1.Repository, done func(now *v1.Repository, handled bool) bool) error {
	handled := false
	return s.follow(ctx, repository, func(now *v1.Repository) bool {
		// Another command may have replaced the value since. The fetch for that one will do too.
		handled = handled || now.Status.HandledSync == now.Annotations[v1.SyncAnnotation]
		return done(now, handled)
	})
}

// follow calls done with each version of a Repository from the given one on, until it returns true.
func (s server) follow(ctx context.Context, from *v1.Repository, done func(*v1.Repository) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := loop.NewSignal()
	if err := s.Cluster.OnChange(ctx, &v1.Repository{}, func(_, _ client.Object) { changed.Raise() }); err != nil {
		return err
	}
	for now := from; kube.OlderThan(now, from) || !done(now); {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
		now = &v1.Repository{}
		err := s.Cluster.Cache.Get(ctx, client.ObjectKeyFromObject(from), now)
		if apierrors.IsNotFound(err) {
			// The cache may just be behind.
			err = s.Cluster.Get(ctx, client.ObjectKeyFromObject(from), now)
		}
		if apierrors.IsNotFound(err) {
			return wire.Errorf(http.StatusNotFound, "the Repository was deleted")
		} else if err != nil {
			return err
		}
	}
	return nil
}
