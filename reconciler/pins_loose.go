package reconciler

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// resolveLoosePin resolves a loose trigger's reference, and gets its version ready.
func (r *reconciler) resolveLoosePin(ctx context.Context, key client.ObjectKey, ref v1.FunctionReference) (v1.Pin, error) {
	var pinned *plan.Pinned
	var err error
	if ref.Version != "" {
		pinned, err = r.pinVersion(ctx, key, ref.Version)
	} else {
		pinned, err = r.pinRevision(ctx, key, ref)
	}
	if err != nil {
		return v1.Pin{}, err
	}
	if err := r.preparer.Prepare(ctx, pinned.Job(v1.TrialChanged)).Err; err != nil {
		return v1.Pin{}, fmt.Errorf("function %s %w", key.Name, err)
	}
	return pinned.Pin.Pin, nil
}

// pinRevision looks in the Repository that has the function now, and stores what the version needs.
func (r *reconciler) pinRevision(ctx context.Context, key client.ObjectKey, ref v1.FunctionReference) (*plan.Pinned, error) {
	state := r.View.State()
	owner := state.Owner(specs.ObjectID{Kind: "Function", Namespace: key.Namespace, Name: key.Name})
	if owner == nil || owner.Live == nil {
		return nil, wire.Reject("function %s comes from no Repository, so it has no revisions; pin a version", key.Name)
	}
	f := r.follower(owner.Repository)
	if f == nil {
		return nil, fmt.Errorf("the Repository of function %s has been deleted; create it again, or pin a version", key.Name)
	}
	var channel v1.Channel
	if err := r.Cluster.Get(ctx, r.Cluster.Key(owner.Live.Channel), &channel); err != nil {
		return nil, fmt.Errorf("read channel: %w", err)
	}
	pinned, err := f.newPinner(plan.Input{Channel: channel.Name, State: state}, &channel).resolve(ctx, key, ref)
	if err != nil {
		return nil, err
	}
	if err := f.storeSecrets(ctx, release.SecretsOf(pinned.Spec, pinned.Secrets)); err != nil {
		return nil, err
	}
	return pinned, r.preparer.Store(ctx, pinned.Archives)
}
