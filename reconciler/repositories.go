package reconciler

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// followRepositories keeps one follower per Repository, and sees to the Channels
// of deleted ones, until ctx ends.
func (r *reconciler) followRepositories(ctx context.Context) error {
	deleted, err := r.watchDeletions(ctx)
	if err != nil {
		return err
	}
	dirty := kube.NewSignal()
	if err := r.Cluster.OnChange(ctx, &v1.Repository{}, func(_, _ client.Object) { dirty.Raise() }); err != nil {
		return err
	}
	// No status changes before recordEvents has seen it, as no follower runs yet.
	if err := errors.Join(r.forwardEvents(ctx), r.recordEvents(ctx), r.Metrics.Register(gauges{r.Cluster})); err != nil {
		return err
	}
	defer kube.Background(ctx, deleted.run)()

	// Followers stop in the background: one that is stuck must not hold up another Repository.
	var stopping sync.WaitGroup
	defer stopping.Wait()
	replace := func(repositories []v1.Repository) {
		for _, f := range r.replaceFollowers(ctx, repositories) {
			stopping.Go(func() {
				r.awaitStop(f)
				deleted.dirty.Raise()
			})
		}
		deleted.dirty.Raise()
	}
	defer replace(nil)

	var backoff kube.Backoff
	for {
		var retry <-chan time.Time
		var repositories v1.RepositoryList
		if err := r.Cluster.Cache.List(ctx, &repositories); err == nil {
			replace(repositories.Items)
		} else if ctx.Err() == nil {
			r.Log.Warn("cannot list the Repositories; trying again", "error", err)
			retry = time.After(backoff.Next(time.Minute))
		}
		select {
		case <-dirty:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}

// forwardEvents tells the followers of what can change the outcome of their commit.
func (r *reconciler) forwardEvents(ctx context.Context) error {
	tell := func(what func(*follower)) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, f := range r.followers {
			for _, each := range f.withPreviews() {
				what(each)
			}
		}
	}
	go r.View.Follow(ctx, func(*live.State) { tell(func(f *follower) { f.recheck.Raise() }) })
	noteLoss := func(_, after client.Object) {
		if after == nil {
			tell(func(f *follower) {
				f.lost.Store(true)
				f.recheck.Raise()
			})
		}
	}
	return errors.Join(
		r.Cluster.OnChange(ctx, kube.SecretMetadata(), func(before, after client.Object) {
			tell(func(f *follower) {
				key := client.ObjectKeyFromObject(cmp.Or(after, before))
				if f.leadsToSource(key) {
					f.fetchNow.Raise()
				}
				if changed := f.changedSecrets.Load(); changed != nil {
					changed.Store(key, true)
					f.recheck.Raise()
				}
			})
		}),
		r.Cluster.OnChange(ctx, &v1.FunctionVersion{}, noteLoss),
		r.Cluster.OnChange(ctx, releaseMetadata(), noteLoss),
	)
}

func releaseMetadata() client.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "Release"}}
}

// replaceFollowers leaves one follower for each Repository. A follower knows one
// generation of the spec, so an edit starts a new one. It returns those that it has told to stop.
func (r *reconciler) replaceFollowers(ctx context.Context, repositories []v1.Repository) (replaced []*follower) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, after := r.followers, map[types.NamespacedName]*follower{}
	var fresh []*follower
	for i := range repositories {
		repository := &repositories[i]
		key := client.ObjectKeyFromObject(repository)
		f := before[key]
		if f == nil || f.repository.UID != repository.UID || f.repository.Generation != repository.Generation {
			f = r.newFollower(repository)
			fresh = append(fresh, f)
		}
		f.ask(requestsOf(repository.Annotations))
		after[key] = f
	}
	for key, f := range before {
		if after[key] != f {
			f.cancel()
			r.leaving[key], replaced = f, append(replaced, f)
		}
	}
	for _, f := range fresh {
		f.start(ctx, r.leaving[f.key])
	}
	r.followers = after
	return replaced
}

// awaitStop returns once a follower that was replaced has stopped, and forgets it.
func (r *reconciler) awaitStop(f *follower) {
	f.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leaving[f.key] == f {
		delete(r.leaving, f.key)
	}
}

// isFollowed reports whether any follower, even one that is stopping, can write a Repository's Channels.
func (r *reconciler) isFollowed(repository types.NamespacedName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.followers[repository] != nil || r.leaving[repository] != nil
}

func (r *reconciler) cacheDir(repository types.NamespacedName) string {
	return filepath.Join(r.Dir, "git", repository.Namespace, repository.Name)
}
