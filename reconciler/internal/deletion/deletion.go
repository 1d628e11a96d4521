// Package deletion deletes or orphans the Channels of deleted Repositories.
//
// The policy that counts is the one that a Repository had at its deletion, which can be
// newer than its Channel's copy. The event of the deletion has it, and the API server
// replays the events that the reconciler has missed. A finalizer would do too, but it
// would block the deletion of namespaces and CRDs whenever gitfn does not run.
package deletion

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/channel"
	"gitfn.dev/gitfn/reconciler/internal/history"
	"gitfn.dev/gitfn/reconciler/internal/target"
	typed "gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// PositionLease names the Lease whose positionAnnotation holds a resourceVersion of the
	// Repositories. The deletions before that version have been dealt with.
	PositionLease      = "gitfn-repositories"
	positionAnnotation = "gitfn.dev/position"
	// positionInterval is the time between two writes of it. API servers keep events for minutes.
	positionInterval = time.Minute
	// replaySeconds is how long the API server gets to send the events since then.
	replaySeconds = 2
)

// Cleaner deals with the Channels whose Repositories have gone.
type Cleaner struct {
	Cluster      *kube.Cluster
	Repositories typed.Resource[v1.Repository, v1.RepositoryList]
	// InUse reports whether anything can still write a Repository's Channels.
	InUse func(types.NamespacedName) bool
	// Forget drops what else is kept of a Repository.
	Forget func(types.NamespacedName) error
	// Changed must be raised when InUse may have become false.
	Changed loop.Signal
	Log     *slog.Logger

	// policies holds the last DeletionPolicy of each Repository that was just deleted, by key.
	policies sync.Map
	saved    time.Time
}

// lastPolicies holds the policies that Repositories had when they were deleted.
type lastPolicies map[types.NamespacedName]v1.DeletionPolicy

// Observe must be told of every change to a Repository, as by kube.Cluster.OnChange.
func (c *Cleaner) Observe(before, after client.Object) {
	if after == nil {
		c.policies.Store(client.ObjectKeyFromObject(before), before.(*v1.Repository).Spec.DeletionPolicy)
	} else {
		c.policies.Delete(client.ObjectKeyFromObject(after))
	}
}

// Run cleans up from the first time that Changed is raised, until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	select {
	case <-c.Changed:
	case <-ctx.Done():
	}
	due := time.AfterFunc(positionInterval, c.Changed.Raise)
	defer due.Stop()
	loop.Reconcile(ctx, c.Changed, time.Minute, func() error {
		defer due.Reset(positionInterval)
		err := c.pass(ctx)
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("cannot see to the deleted Repositories; trying again", "error", err)
		}
		return err
	})
}

func (c *Cleaner) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var position string
	if time.Since(c.saved) >= positionInterval {
		list, err := c.Repositories.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		position = list.ResourceVersion
	}
	var channels v1.ChannelList
	if err := c.Cluster.Cache.List(ctx, &channels); err != nil {
		return err
	}
	missed := sync.OnceValues(func() (lastPolicies, error) { return c.replay(ctx) })
	var failure error
	for i := range channels.Items {
		cached := &channels.Items[i]
		if !cached.Spec.Repository.Deleted && !c.InUse(target.OwnerOf(cached)) {
			failure = errors.Join(failure, c.clean(ctx, cached.Name, missed))
		}
	}
	if failure != nil || position == "" {
		return failure
	}
	return c.savePosition(ctx, position)
}

// clean deletes or orphans a Channel, if its Repository has gone.
func (c *Cleaner) clean(ctx context.Context, name string, missed func() (lastPolicies, error)) error {
	object := &v1.Channel{}
	spec := &object.Spec
	if err := c.Cluster.Get(ctx, c.Cluster.Key(name), object); err != nil || spec.Repository.Deleted {
		return client.IgnoreNotFound(err)
	}
	key := target.OwnerOf(object)
	gone, err := channel.IsGone(ctx, c.Cluster, key)
	if !gone {
		return err
	}
	policy, isProduction := v1.Delete, spec.Preview == nil
	if isProduction {
		if policy, err = c.lastPolicy(object, missed); err != nil {
			return err
		}
	}
	if policy == v1.Orphan {
		if history.HasCanary(spec) {
			history.Withdraw(spec, "", time.Now())
		}
		spec.Repository.DeletionPolicy, spec.Repository.Deleted, spec.Candidate = v1.Orphan, true, nil
		err = c.Cluster.Update(ctx, object)
	} else {
		unchanged := client.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion}
		err = c.Cluster.Delete(ctx, object, unchanged)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("channel %s: %w", name, err)
	}
	if isProduction {
		c.policies.Delete(key)
	}
	return c.Forget(key)
}

// lastPolicy returns the policy that a Repository had when it was deleted. If nobody
// knows that any more, it returns Orphan, as only that can be undone.
func (c *Cleaner) lastPolicy(
	object *v1.Channel, missed func() (lastPolicies, error),
) (v1.DeletionPolicy, error) {
	key := target.OwnerOf(object)
	if policy, ok := c.policies.Load(key); ok {
		return policy.(v1.DeletionPolicy), nil
	}
	replayed, err := missed()
	// The cache shows a deletion a moment before its event is handled.
	if policy, ok := c.policies.Load(key); ok {
		return policy.(v1.DeletionPolicy), nil
	}
	if policy, ok := replayed[key]; ok || err != nil {
		return policy, err
	}
	if len(object.Spec.Serving) == 0 {
		return v1.Delete, nil
	}
	if object.Spec.Repository.DeletionPolicy != v1.Orphan {
		c.Log.Warn(fmt.Sprintf("the Repository was deleted while gitfn was away, "+
			"and its last deletionPolicy is not known, so its functions serve on; "+
			"to stop them, run `kubectl delete channel %s --namespace %s`", object.Name, object.Namespace),
			"repository", key.String())
	}
	return v1.Orphan, nil
}

// replay returns the policies of the Repositories that were deleted since the saved position.
// It returns none if the API server no longer has those events.
func (c *Cleaner) replay(ctx context.Context) (lastPolicies, error) {
	var lease coordinationv1.Lease
	if err := c.Cluster.Get(ctx, c.Cluster.Key(PositionLease), &lease); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	events, err := c.Repositories.Watch(ctx, metav1.ListOptions{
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

func (c *Cleaner) savePosition(ctx context.Context, position string) error {
	lease := &coordinationv1.Lease{}
	lease.Namespace, lease.Name = c.Cluster.Namespace, PositionLease
	_, err := controllerutil.CreateOrUpdate(ctx, c.Cluster.Client, lease, func() error {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, positionAnnotation, position)
		return nil
	})
	if err == nil {
		c.saved = time.Now()
	}
	return err
}
