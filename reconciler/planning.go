package reconciler

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// makePlan plans the commit that is being deployed.
func (d *deployment) makePlan(ctx context.Context, state *live.State) (*plan.Plan, error) {
	// A fault of a pinned function that the commit no longer has is shown at its trigger.
	for _, trigger := range d.loaded.Triggers() {
		id := specs.ObjectID{Kind: "Function", Namespace: trigger.GetNamespace(), Name: trigger.Target().Name}
		if _, known := d.loaded.Positions[id]; !known && trigger.Target().Pinned() {
			d.loaded.Positions[id] = d.loaded.Positions[release.ID(trigger)]
		}
	}
	return d.planFor(ctx, d.loaded, d.channel, state)
}

// planFor gathers what planning needs from outside a commit. It writes nothing, and any
// goroutine can call it. An error is one that a retry can fix.
func (f *follower) planFor(ctx context.Context, loaded *specs.Commit, channel *v1.Channel, state *live.State) (*plan.Plan, error) {
	in := plan.Input{
		Commit: loaded, Channel: channel.Name, State: state, Trial: f.repository.Spec.Trial,
		Built:     func(version string) bool { return f.preparer.Built(ctx, version) },
		HasSecret: func(key client.ObjectKey) bool { return f.Cluster.Cache.Get(ctx, key, kube.SecretMetadata()) == nil },
	}
	if channel.Spec.Preview != nil {
		previews := f.repository.Spec.Previews
		in.Preview = &v1.VersionPreview{Channel: channel.Name, Secrets: previews != nil && previews.Secrets}
	}
	secrets, problems, err := f.openSecrets(ctx, in)
	if err != nil {
		return nil, err
	}
	pins, unresolved, err := f.newPinner(in, channel).resolveAll(ctx)
	if err != nil {
		return nil, err
	}
	if problems = append(problems, unresolved...); len(problems) > 0 {
		refused := plan.Refuse(in, problems)
		refused.Watched = f.decryptionKeys()
		return refused, nil
	}
	in.Secrets, in.Pins = secrets, pins
	if in.Reserved, err = f.reservedSecrets(ctx); err != nil {
		return nil, err
	}
	return plan.Make(in), nil
}

// dryRun lets admission policy speak before any code runs.
func (d *deployment) dryRun(ctx context.Context, state *live.State) ([]v1.Problem, error) {
	if !d.DryRun {
		return nil, nil
	}
	return d.mirror.DryRun(ctx, d.loaded, state.Channel(d.channel.Name))
}

// servingFunctions leaves out those that were handed over: to drop them prunes nothing.
func (d *deployment) servingFunctions(state *live.State) (count int) {
	for _, function := range d.plan.Before.Functions {
		if state.Channel(d.channel.Name).Owned.Index[release.ID(function)] != nil {
			count++
		}
	}
	return count
}
