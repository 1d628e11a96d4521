// Package pins finds the version of a function that a trigger names by a revision or a
// version. It looks in the Releases that are kept, and then in git.
//
// A reference that names nothing is a rejection.
package pins

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/history"
	"gitfn.dev/gitfn/reconciler/internal/load"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// looksLikeHash leaves shorter texts to git, which knows whether they are tags.
var looksLikeHash = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// searchDepth is how many commits are searched for a pinned version.
const searchDepth = 200

// resolver resolves the references of one Channel.
type resolver struct {
	reader *load.Reader
	// keep tells the collector that a version is about to be used again.
	keep func(version string)
	// in is what the plan is made from. For a loose trigger it has no Commit.
	in plan.Input
	// releases names those that have served, the live one first.
	releases []v1.ReleaseReference
	// contents and commits hold what has been read, by a Release's name and by hash.
	contents map[string]*release.Content
	commits  map[string]*specs.Commit
}

func newResolver(reader *load.Reader, keep func(string), in plan.Input, channel *v1.Channel) *resolver {
	r := &resolver{
		reader: reader, keep: keep, in: in, releases: slices.Clone(channel.Spec.Serving),
		contents: map[string]*release.Content{}, commits: map[string]*specs.Commit{},
	}
	for _, replaced := range channel.Spec.Replaced {
		r.releases = append(r.releases, replaced.ReleaseReference)
	}
	if seen := in.State.Channel(channel.Name); seen != nil && seen.Owned != nil && seen.Live != nil {
		r.contents[seen.Live.Release] = seen.Owned.Whole().Content
	}
	return r
}

// Resolve returns one pin for each distinct reference of a commit. It stores nothing, and
// calls keep with each stored version that the collector is to spare.
func Resolve(
	ctx context.Context, reader *load.Reader, keep func(string), in plan.Input, channel *v1.Channel,
) (pins []*plan.Pinned, err error) {
	r := newResolver(reader, keep, in, channel)
	var problems []v1.Problem
	results := map[[4]string]error{}
	for _, trigger := range in.Commit.Triggers() {
		ref := trigger.Target()
		if !ref.Pinned() {
			continue
		}
		key := client.ObjectKey{Namespace: trigger.GetNamespace(), Name: ref.Name}
		// The commit may no longer have the function. Its faults are then shown at the trigger.
		function := specs.ObjectID{Kind: "Function", Namespace: key.Namespace, Name: key.Name}
		if _, known := in.Commit.Positions[function]; !known {
			in.Commit.Positions[function] = in.Commit.Positions[release.ID(trigger)]
		}
		id := [4]string{key.Namespace, key.Name, ref.Revision, ref.Version}
		err, seen := results[id]
		if !seen {
			var pinned *plan.Pinned
			if pinned, err = r.resolve(ctx, key, ref); err == nil {
				pins = append(pins, pinned)
			}
			results[id] = err
		}
		if problem.IsRejection(err) {
			fault := specs.Fault{Field: "spec.functionRef.revision", Message: err.Error()}
			if ref.Version != "" {
				fault.Field = "spec.functionRef.version"
			}
			problems = append(problems, in.Commit.Locate(release.ID(trigger), fault))
		} else if err != nil {
			return nil, fmt.Errorf("cannot resolve the pin of %s: %w", trigger.GetName(), err)
		}
	}
	return pins, problem.Reject(problems...)
}

func (r *resolver) resolve(
	ctx context.Context, key client.ObjectKey, ref v1.FunctionReference,
) (*plan.Pinned, error) {
	if pinned, err := r.fromReleases(ctx, key, ref); pinned != nil || err != nil {
		return pinned, err
	}
	if ref.Version == "" {
		return r.fromGit(ctx, key, ref.Revision)
	}
	// A new installation has no version yet, but the commit may be about to make it.
	if part := plan.Only(r.in.Commit, key); part != nil {
		if pinned, err := r.fromCommit(ctx, part); err == nil && pinned.Version == ref.Version {
			return pinned, nil
		}
	}
	r.keep(ref.Version)
	pinned, err := fromStored(ctx, r.reader.Cluster, r.in.State, key, ref.Version)
	if problem.IsRejection(err) {
		return r.fromHistory(ctx, key, ref.Version)
	}
	return pinned, err
}

// fromReleases returns nil if no Release that is kept answers the reference.
func (r *resolver) fromReleases(
	ctx context.Context, key client.ObjectKey, ref v1.FunctionReference,
) (_ *plan.Pinned, err error) {
	byVersion, byHash := ref.Version != "", looksLikeHash.MatchString(ref.Revision)
	for i, kept := range r.releases {
		if i > 0 && !byVersion && !byHash {
			break // Only the live Release holds a tag in place. One that is pinned anew is looked up.
		}
		if r.contents[kept.Name] == nil {
			if r.contents[kept.Name], err = history.Read(ctx, r.reader.Cluster, kept.Name); err != nil {
				return nil, err
			}
		}
		content := r.contents[kept.Name]
		for _, pin := range content.Pins {
			answers := pin.Answers(ref) && pin.Original == "" ||
				byVersion && pin.Original == ref.Version && pin.Function == ref.Name
			if answers && pin.Namespace == key.Namespace &&
				pin.Spec != nil && reflect.DeepEqual(pin.Spec.Preview, r.in.Preview) {
				return &plan.Pinned{Pin: pin, Secrets: content.Secrets}, nil
			}
		}
		commit := api.CommitOf(kept.Revision)
		if byVersion || byHash && commit == kept.Revision && strings.HasPrefix(commit, ref.Revision) {
			if pinned, err := r.fromContent(ctx, key, ref, commit, content); pinned != nil || err != nil {
				return pinned, err
			}
		}
	}
	return nil, nil
}

// fromContent returns nil if a Release does not have the function, or has another version of it.
func (r *resolver) fromContent(
	ctx context.Context, key client.ObjectKey, ref v1.FunctionReference,
	commit string, content *release.Content,
) (*plan.Pinned, error) {
	i := slices.IndexFunc(content.Functions, func(f *v1.Function) bool {
		return client.ObjectKeyFromObject(f) == key
	})
	if i < 0 || ref.Version != "" && content.Versions[i] != ref.Version {
		return nil, nil
	}
	var version v1.FunctionVersion
	cluster := r.reader.Cluster
	if err := cluster.Get(ctx, cluster.Key(content.Versions[i]), &version); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if !reflect.DeepEqual(version.Spec.Preview, r.in.Preview) {
		return nil, nil // The preview's right to Secrets has changed since.
	}
	pin := release.NewPin(&version, content.Definitions(content.Index())[i].Limits())
	pin.Revision, pin.Commit = ref.Revision, commit
	return &plan.Pinned{Pin: pin, Secrets: content.Secrets}, nil
}

// fromStored finds a FunctionVersion of production's. It gives the same answer for another
// function's version as for none, so that a tenant learns nothing of the others.
func fromStored(
	ctx context.Context, cluster *kube.Cluster, state *live.State, key client.ObjectKey, name string,
) (*plan.Pinned, error) {
	var version v1.FunctionVersion
	err := cluster.Get(ctx, cluster.Key(name), &version)
	if apierrors.IsNotFound(err) || err == nil && version.Spec.Key() != key {
		return nil, wire.Reject("function %s has no version %s, or no longer; "+
			"copy one from its status.version, or pin a revision", key.Name, name)
	} else if err != nil {
		return nil, fmt.Errorf("read version %s: %w", name, err)
	}
	limits := v1.FunctionSettings{}.Limits(version.Spec.Runtime.OwnLanguage())
	if function, _ := state.Function(key); function != nil {
		limits = function.Limits
	}
	return &plan.Pinned{Pin: release.NewPin(&version, limits)}, nil
}
