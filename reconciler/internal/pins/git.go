package pins

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
)

// fromHistory makes a version again that the installation does not have. A version's name
// is a digest, so the commit that had it can be recognised.
func (r *resolver) fromHistory(
	ctx context.Context, key client.ObjectKey, version string,
) (*plan.Pinned, error) {
	opened, err := r.reader.Follower.Open(ctx)
	if err != nil {
		return nil, err
	}
	head, err := opened.Head(ctx)
	if err != nil {
		return nil, err
	}
	var loader specs.Loader
	searched := 0
	for commit, err := range opened.History(ctx, head.Revision) {
		if err != nil {
			return nil, err
		} else if searched++; searched > searchDepth {
			break
		}
		loaded, err := r.load(&loader, commit)
		if err != nil {
			return nil, err
		}
		if len(loaded.Problems) > 0 {
			continue
		}
		part := plan.Only(loaded, key)
		if part == nil {
			continue
		}
		pinned, err := r.fromCommit(ctx, part)
		if err == nil && pinned.Version == version {
			// The signature has yet to be checked, which fromGit does.
			if pinned, err = r.fromGit(ctx, key, commit.Revision); err == nil {
				pinned.Revision = ""
				return pinned, nil
			}
		}
		if err != nil && !problem.IsRejection(err) {
			return nil, err
		}
	}
	return nil, wire.Reject("function %s has no version %s, here or in the last %d commits; "+
		"copy one from its status.version, or pin a revision", key.Name, version, searchDepth)
}

func (r *resolver) fromGit(
	ctx context.Context, key client.ObjectKey, revision string,
) (*plan.Pinned, error) {
	refuse := func(err error) error {
		if problem.IsRejection(err) {
			return wire.Reject("%s cannot be pinned: %v", revision, err)
		}
		return err
	}
	opened, err := r.reader.Follower.Open(ctx)
	if err != nil {
		return nil, err
	}
	commit, err := opened.Fetch(ctx, revision)
	if errors.Is(err, source.ErrUnknown) {
		return nil, wire.Reject("the source has no commit or tag %s; "+
			"correct it, or push it and run `gitfn retry`", revision)
	} else if err != nil {
		return nil, err
	}
	if _, err := r.reader.CheckSignature(ctx, commit.Revision, commit.Object); err != nil {
		return nil, refuse(err)
	}
	loaded := r.commits[commit.Revision]
	if loaded == nil {
		if loaded, err = r.load(new(specs.Loader), commit); err != nil {
			return nil, err
		}
		r.commits[commit.Revision] = loaded
	}
	if err := problem.Reject(loaded.Problems...); err != nil {
		return nil, wire.Reject("%s cannot be pinned, as it is not valid: %v", revision, err)
	}
	part := plan.Only(loaded, key)
	if part == nil {
		return nil, wire.Reject(
			"there is no function %s at %s; pin a revision that has it", key.Name, revision)
	}
	pinned, err := r.fromCommit(ctx, part)
	if err != nil {
		return nil, refuse(err)
	}
	pinned.Revision, pinned.Commit = revision, commit.Revision
	return pinned, nil
}

func (r *resolver) load(loader *specs.Loader, commit *source.Commit) (*specs.Commit, error) {
	loaded, err := loader.Load(commit.Tree, r.reader.Target.LoadOptions())
	if err != nil {
		return nil, fmt.Errorf("cannot read commit %s: %w", api.ShortRevision(commit.Revision), err)
	}
	return loaded, nil
}

// fromCommit holds one function of a commit to today's grants and keys, and returns its version.
func (r *resolver) fromCommit(ctx context.Context, part *specs.Commit) (_ *plan.Pinned, err error) {
	if err := r.reader.CheckGrants(part); err != nil {
		return nil, err
	}
	in := r.in
	in.Commit = part
	if in.Secrets, err = r.reader.OpenSecrets(ctx, in); err != nil {
		return nil, err
	}
	pinned, problems := plan.PinOf(in)
	return pinned, problem.Reject(problems...)
}
