package pins

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/load"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Loose resolves the references of triggers that come from no Repository.
type Loose struct {
	View     *live.View
	Preparer *prepare.Preparer
	Readers  load.Lookup
}

// Prepare resolves a reference to a function, and gets its version ready to serve.
func (l Loose) Prepare(
	ctx context.Context, key client.ObjectKey, ref v1.FunctionReference,
) (_ v1.Pin, err error) {
	var pinned *plan.Pinned
	if ref.Version != "" {
		l.Preparer.Keep(ref.Version)
		pinned, err = fromStored(ctx, l.Preparer.Cluster, l.View.State(), key, ref.Version)
	} else {
		pinned, err = l.fromRevision(ctx, key, ref)
	}
	if err != nil {
		return v1.Pin{}, err
	}
	if err := l.Preparer.Prepare(ctx, pinned.Job(v1.TrialChanged)).Err; err != nil {
		return v1.Pin{}, fmt.Errorf("function %s %w", key.Name, err)
	}
	return pinned.Pin.Pin, nil
}

// fromRevision looks in the Repository that has the function now, and stores what the version needs.
func (l Loose) fromRevision(
	ctx context.Context, key client.ObjectKey, ref v1.FunctionReference,
) (*plan.Pinned, error) {
	state := l.View.State()
	owner := state.Owner(specs.ObjectID{Kind: "Function", Namespace: key.Namespace, Name: key.Name})
	if owner == nil || owner.Live == nil {
		return nil, wire.Reject(
			"function %s comes from no Repository, so it has no revisions; pin a version", key.Name)
	}
	reader := l.Readers(owner.Repository)
	if reader == nil {
		return nil, fmt.Errorf("the Repository of function %s has been deleted; "+
			"create it again, or pin a version", key.Name)
	}
	var channel v1.Channel
	if err := reader.Cluster.Get(ctx, reader.Cluster.Key(owner.Live.Channel), &channel); err != nil {
		return nil, fmt.Errorf("read channel: %w", err)
	}
	in := plan.Input{Channel: channel.Name, State: state}
	pinned, err := newResolver(reader, l.Preparer.Keep, in, &channel).resolve(ctx, key, ref)
	if err != nil {
		return nil, err
	}
	secrets := release.SecretsOf(pinned.Spec, pinned.Secrets)
	if err := l.Preparer.StoreSecrets(ctx, reader.Target.Repository, secrets...); err != nil {
		return nil, err
	}
	return pinned, l.Preparer.Store(ctx, pinned.Archives)
}
