package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/sops"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// rollbackTrials is how many functions are loaded before a rollback to a Release that has gone cold.
	rollbackTrials = 8
	// These bound the steps of the check, so that the command's minute is enough.
	storagePatience = 2 * time.Second
	repairPatience  = 30 * time.Second
	fetchPatience   = 10 * time.Second
	trialPatience   = 10 * time.Second
)

// keptRelease is a Release that a rollback is to go to.
type keptRelease struct {
	*follower
	channel *live.Channel
	// index is its place in the Channel's Replaced, and warm says that its instances still run.
	index   int
	warm    bool
	object  v1.Release
	content *release.Content
	// serving is the content of the live Release. What the two share, a rollback makes no worse.
	serving *release.Content
}

func problemf(format string, args ...any) []v1.Problem {
	return []v1.Problem{{Message: fmt.Sprintf(format, args...)}}
}

// CheckRollback returns why a kept Release could not serve now. It changes nothing of
// the Repository, and on its way repairs what storage has lost of the Release.
func (r *reconciler) CheckRollback(ctx context.Context, channel *v1.Channel, name string) ([]v1.Problem, error) {
	f := r.follower(ownerOf(channel))
	if f == nil {
		return nil, errNotFollowed
	}
	kept, problems, err := f.findKept(ctx, channel, name)
	if len(problems) > 0 || err != nil {
		return problems, err
	}
	if problems := plan.Conflicts(plan.Recorded(kept.content), channel.Name, r.View.State()); len(problems) > 0 {
		return problems, nil
	}
	if problems := kept.checkCode(ctx); len(problems) > 0 || kept.warm {
		return problems, nil
	}
	return kept.try(ctx), nil
}

// findKept reads a kept Release, and checks what may have changed around it since it served.
func (f *follower) findKept(ctx context.Context, channel *v1.Channel, name string) (*keptRelease, []v1.Problem, error) {
	k := &keptRelease{
		follower: f, channel: f.View.State().Channel(channel.Name),
		index: indexOf(channel.Spec.Replaced, name), serving: &release.Content{},
	}
	err := client.IgnoreNotFound(f.Cluster.Get(ctx, f.Cluster.Key(name), &k.object))
	if err != nil {
		return nil, nil, fmt.Errorf("read the release: %w", err)
	}
	if k.object.Name == "" || k.index < 0 || k.channel == nil {
		return nil, problemf("the Repository keeps no release %.100q; `gitfn history` lists those that it has", name), nil
	}
	k.warm = time.Now().Before(channel.Spec.Replaced[k.index].Until.Time)
	if k.channel.Owned != nil {
		k.serving = k.channel.Owned.Whole().Content
	}
	if k.content = k.channel.Before(name); k.content == nil {
		if k.content, err = release.Decode(&k.object); err != nil {
			return nil, nil, err
		}
	}
	if problems := plan.NoLongerGranted(k.content, f.Grants, f.key.Namespace, f.Cluster.Namespace); len(problems) > 0 {
		return nil, problems, nil
	}
	for _, check := range []func(context.Context) ([]v1.Problem, error){k.checkSignature, k.decryptAgain, k.checkInputs} {
		if problems, err := check(ctx); len(problems) > 0 || err != nil {
			return nil, problems, err
		}
	}
	return k, nil, nil
}

// checkSignature holds the commit to today's keys, as one may have been withdrawn since.
func (k *keptRelease) checkSignature(ctx context.Context) ([]v1.Problem, error) {
	if k.repository.Spec.Verify == nil {
		return nil, nil
	}
	revision, signed := k.object.Spec.Revision, k.object.Spec.SignedCommit
	if signed == nil { // It was recorded before signatures were asked for, or kept.
		fetching, cancel := context.WithTimeout(ctx, fetchPatience)
		defer cancel()
		_, commit, err := k.lookUp(fetching, revision)
		if err == nil && commit.Revision == revision {
			signed, err = commit.Object()
		}
		if err != nil {
			return problemf("cannot check the signature of commit %s: %v", short(revision), err), nil
		}
	}
	return k.checkSigned(ctx, revision, signed)
}

// decryptAgain makes those of the Release's encrypted Secrets that have been deleted.
func (k *keptRelease) decryptAgain(ctx context.Context) ([]v1.Problem, error) {
	err := k.storeSecrets(ctx, slices.DeleteFunc(slices.Clone(k.content.Secrets), func(secret *release.Secret) bool {
		k.collector.Keep(secret.Stored)
		return slices.ContainsFunc(k.serving.Secrets, secret.Is) || sops.IsStored(ctx, k.Cluster, secret)
	}))
	if wire.IsRejection(err) {
		return problemf("%v", err), nil
	}
	return nil, err
}

// changedVersions returns the Release's versions that do not serve now.
func (k *keptRelease) changedVersions(ctx context.Context) (versions []*v1.FunctionVersion, problems []v1.Problem) {
	seen := sets.New(k.serving.AllVersions()...)
	for _, name := range k.content.AllVersions() {
		if seen.Has(name) {
			continue
		}
		seen.Insert(name)
		version := &v1.FunctionVersion{}
		if err := k.Cluster.Cache.Get(ctx, k.Cluster.Key(name), version); err != nil {
			return nil, problemf("cannot read the version %s: %v; revert in git instead", name, err)
		}
		versions = append(versions, version)
	}
	return versions, nil
}

// checkInputs finds the Secrets, ConfigMaps and keys that the Release needs and that have gone.
func (k *keptRelease) checkInputs(ctx context.Context) ([]v1.Problem, error) {
	versions, problems := k.changedVersions(ctx)
	needs := plan.RouteNeeds(k.content, k.serving)
	for _, version := range versions {
		needs = append(needs, plan.VersionNeeds(&version.Spec)...)
	}
	keys := keyCache{}
	for _, need := range needs {
		if lack, err := keys.lack(ctx, k.Cluster, need); err != nil {
			return nil, err
		} else if lack != "" {
			problems = append(problems, v1.Problem{Message: need.By + " " + lack})
		}
	}
	return bounded(slices.Compact(problems), maxProblems), nil
}

// checkCode sees to it that storage has the code, and says so if it cannot.
func (k *keptRelease) checkCode(ctx context.Context) []v1.Problem {
	versions, problems := k.changedVersions(ctx)
	var keys []string
	built := true
	for _, version := range versions {
		sums := slices.Collect(maps.Values(version.Spec.Committed))
		if built = built && version.Status.Artifact != nil; built {
			sums = append(sums, version.Status.Artifact.Checksums()...)
		}
		for _, sum := range sums {
			keys = append(keys, protocol.ArchiveKey(sum))
		}
	}
	if len(versions) == 0 {
		return problems
	}
	asking, cancel := context.WithTimeout(ctx, storagePatience)
	defer cancel()
	missing, err := k.Storage.Renew(asking, keys...)
	switch {
	case err != nil && k.warm, err == nil && built && len(missing) == 0:
		return nil // Instances that still run need no storage.
	case err != nil:
		return problemf("its functions could not start, as storage does not answer: %v", err)
	}
	// The repair goes on without the caller, so that a later rollback finds it done.
	repaired := k.restoring.DoChan(k.object.Name, func() (any, error) {
		return nil, k.restoreRelease(k.lifetime, k.channel, k.object.Spec.Revision, k.content)
	})
	select {
	case result := <-repaired:
		if result.Err != nil {
			return problemf("storage has lost its code, which cannot be made again: %v", result.Err)
		}
		return nil
	case <-time.After(repairPatience):
	case <-ctx.Done():
	}
	return problemf("storage has lost its code, which is being built again; try again in a while")
}

// try loads a few of the functions that have loaded before. That finds what no list shows,
// such as an interpreter that has gone. One that is merely slow does not stop the rollback.
func (k *keptRelease) try(ctx context.Context) []v1.Problem {
	ctx, cancel := context.WithTimeout(ctx, trialPatience)
	defer cancel()
	serving, tried := sets.New(k.serving.Versions...), 0
	var group errgroup.Group
	for i, definition := range k.content.Definitions(k.content.Index()) {
		if tried == rollbackTrials {
			break
		}
		// The cache may still show the artifact from before a repair.
		version := &v1.FunctionVersion{}
		if name := k.content.Versions[i]; serving.Has(name) || k.Cluster.Get(ctx, k.Cluster.Key(name), version) != nil || !version.Status.Tried {
			continue
		}
		tried++
		group.Go(func() error {
			limits := definition.Limits()
			limits.MinInstances = 0
			_, err := k.Pool.Prepare(ctx, protocol.Preparation{Version: version, Limits: limits, Try: true})
			if err != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("function %s cannot be loaded: %w", version.Spec.Function, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return problemf("%v", err)
	}
	return nil
}
