package reconciler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"gitfn.dev/gitfn/internal/kube"
	typed "gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// positionLease names the Lease whose positionAnnotation holds a resourceVersion of the
	// Repositories. The deletions before that version have been dealt with.
	positionLease      = "gitfn-repositories"
	positionAnnotation = "gitfn.dev/position"
	// positionInterval is the time between two writes of it. API servers keep events for minutes.
	positionInterval = time.Minute
	// replaySeconds is how long the API server gets to send the events since then.
	replaySeconds = 2
)

// deletions deletes or orphans the Channels of deleted Repositories.
//
// The policy that counts is the one that a Repository had at its deletion, which can be
// newer than its Channel's copy. The event of the deletion has it, and the API server
// replays the events that the reconciler has missed. A finalizer would do too, but it
// would block the deletion of namespaces and CRDs whenever gitfn does not run.
type deletions struct {
	*reconciler
	repositories typed.Resource[v1.Repository, v1.RepositoryList]
	dirty        kube.Signal
	// policies holds the last DeletionPolicy of each Repository that was just deleted, by key.
	policies sync.Map
	saved    time.Time
}

// lastPolicies holds the policies that Repositories had when they were deleted.
type lastPolicies map[types.NamespacedName]v1.DeletionPolicy

// watchDeletions returns deletions that note each from now on, and act once they are run.
func (r *reconciler) watchDeletions(ctx context.Context) (*deletions, error) {
	clients, err := typed.New(r.REST)
	if err != nil {
		return nil, err
	}
	d := &deletions{reconciler: r, repositories: clients.Repositories(""), dirty: kube.NewSignal()}
	return d, r.Cluster.OnChange(ctx, &v1.Repository{}, func(before, after client.Object) {
		if after == nil {
			d.policies.Store(client.ObjectKeyFromObject(before), before.(*v1.Repository).Spec.DeletionPolicy)
		} else {
			d.policies.Delete(client.ObjectKeyFromObject(after))
		}
	})
}

func (d *deletions) run(ctx context.Context) {
	var backoff kube.Backoff
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-d.dirty:
		case <-again:
		case <-ctx.Done():
			return
		}
		if err := d.pass(ctx); err != nil && ctx.Err() == nil {
			d.Log.Warn("cannot see to the deleted Repositories; trying again", "error", err)
			again = time.After(backoff.Next(time.Minute))
		} else {
			again, backoff = time.After(positionInterval), kube.Backoff{}
		}
	}
}

// pass deals with each Channel whose Repository has gone.
func (d *deletions) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var position string
	if time.Since(d.saved) >= positionInterval {
		list, err := d.repositories.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		position = list.ResourceVersion
	}
	var channels v1.ChannelList
	if err := d.Cluster.Cache.List(ctx, &channels); err != nil {
		return err
	}
	missed := sync.OnceValues(func() (lastPolicies, error) { return d.replay(ctx) })
	var failure error
	for i := range channels.Items {
		channel := &channels.Items[i]
		if !channel.Spec.Repository.Deleted && !d.isFollowed(ownerOf(channel)) {
			failure = errors.Join(failure, d.settle(ctx, client.ObjectKeyFromObject(channel), missed))
		}
	}
	if failure != nil || position == "" {
		return failure
	}
	return d.savePosition(ctx, position)
}

// settle deletes or orphans a Channel, if its Repository has gone.
func (d *deletions) settle(ctx context.Context, name client.ObjectKey, missed func() (lastPolicies, error)) error {
	channel := &v1.Channel{}
	if err := d.Cluster.Get(ctx, name, channel); err != nil || channel.Spec.Repository.Deleted {
		return client.IgnoreNotFound(err)
	}
	key := ownerOf(channel)
	if gone, err := d.isGone(ctx, key); !gone {
		return err
	}
	policy := v1.Delete
	var err error
	if channel.Spec.Preview == nil {
		if policy, err = d.lastPolicy(channel, missed); err != nil {
			return err
		}
	}
	if policy == v1.Orphan {
		orphan(&channel.Spec)
		err = d.Cluster.Update(ctx, channel)
	} else {
		err = d.Cluster.Delete(ctx, channel, client.Preconditions{UID: &channel.UID, ResourceVersion: &channel.ResourceVersion})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("channel %s: %w", channel.Name, err)
	}
	if channel.Spec.Preview == nil {
		d.policies.Delete(key)
	}
	d.metrics.forget(key)
	return errors.Join(os.RemoveAll(d.cacheDir(key)), os.RemoveAll(d.previewsDir(key)))
}

// lastPolicy returns the policy that a Repository had when it was deleted. If nobody
// knows that any more, it returns Orphan, as only that can be undone.
func (d *deletions) lastPolicy(channel *v1.Channel, missed func() (lastPolicies, error)) (v1.DeletionPolicy, error) {
	key := ownerOf(channel)
	if policy, ok := d.policies.Load(key); ok {
		return policy.(v1.DeletionPolicy), nil
	}
	replayed, err := missed()
	// The cache shows a deletion a moment before its event is handled.
	if policy, ok := d.policies.Load(key); ok {
		return policy.(v1.DeletionPolicy), nil
	}
	if policy, ok := replayed[key]; ok || err != nil {
		return policy, err
	}
	if len(channel.Spec.Serving) == 0 {
		return v1.Delete, nil
	}
	if channel.Spec.Repository.DeletionPolicy != v1.Orphan {
		d.Log.Warn(fmt.Sprintf("the Repository was deleted while gitfn was away, and its last deletionPolicy is not known, so its functions serve on; "+
			"to stop them, run `kubectl delete channel %s --namespace %s`", channel.Name, channel.Namespace), "repository", key.String())
	}
	return v1.Orphan, nil
}

// orphan leaves a Channel serving its live Release alone.
func orphan(spec *v1.ChannelSpec) {
	if spec.CanaryWeight > 0 && spec.Candidate != nil {
		withdraw(spec, "", time.Now())
	}
	spec.Repository.DeletionPolicy, spec.Repository.Deleted, spec.Candidate = v1.Orphan, true, nil
}

// replay returns the policies of the Repositories that were deleted since the saved position.
// It returns none if the API server no longer has those events.
func (d *deletions) replay(ctx context.Context) (lastPolicies, error) {
	var lease coordinationv1.Lease
	if err := d.Cluster.Get(ctx, d.Cluster.Key(positionLease), &lease); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	events, err := d.repositories.Watch(ctx, metav1.ListOptions{
		ResourceVersion: lease.Annotations[positionAnnotation], TimeoutSeconds: new(int64(replaySeconds)),
	})
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("watch the Repositories: %w", err)
	}
	defer events.Stop()
	policies := lastPolicies{}
	for event := range events.ResultChan() {
		if repository, ok := event.Object.(*v1.Repository); ok && event.Type == watch.Deleted {
			policies[client.ObjectKeyFromObject(repository)] = repository.Spec.DeletionPolicy
		}
	}
	return policies, ctx.Err()
}

func (d *deletions) savePosition(ctx context.Context, position string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: d.Cluster.Namespace, Name: positionLease}}
	_, err := controllerutil.CreateOrUpdate(ctx, d.Cluster.Client, lease, func() error {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, positionAnnotation, position)
		return nil
	})
	if err == nil {
		d.saved = time.Now()
	}
	return err
}

// isGone asks the API server itself, since a stale cache must never cost a Channel.
func (r *reconciler) isGone(ctx context.Context, repository types.NamespacedName) (bool, error) {
	err := r.Cluster.Get(ctx, repository, &v1.Repository{})
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}
