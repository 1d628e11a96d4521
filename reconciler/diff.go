package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/compare"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/reconciler/internal/upload"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var errNotFollowed = wire.Errorf(http.StatusServiceUnavailable, "the Repository has only just been made; try again")

// DiffBasis returns how a Repository's commits are read.
func (r *reconciler) DiffBasis(repository types.NamespacedName) (api.DiffBasis, error) {
	f := r.follower(repository)
	if f == nil {
		return api.DiffBasis{}, errNotFollowed
	}
	return api.DiffBasis{Options: f.loadOptions(), Live: f.report.live()}, nil
}

// Diff returns what a commit would change in a Channel: a revision of the source, else an upload.
func (r *reconciler) Diff(ctx context.Context, channel *v1.Channel, revision string, uploaded io.Reader) (api.Diff, error) {
	f := r.follower(ownerOf(channel))
	if f == nil {
		return api.Diff{}, errNotFollowed
	}
	serving := ""
	if len(channel.Spec.Serving) > 0 {
		serving = channel.Spec.Serving[0].Revision
	}
	if revision != "" {
		opened, commit, err := f.lookUp(ctx, revision)
		if err != nil {
			return api.Diff{}, err
		}
		about := upload.Commit{Revision: commit.Revision, Messages: messagesSince(opened, commit, serving)}
		if about.Object, err = commit.Object(); err != nil {
			return api.Diff{}, err
		}
		return f.diff(ctx, channel, commit.Tree, api.NewDiff(serving, commit.Revision), about)
	}
	spool, err := os.CreateTemp(r.Dir, "upload")
	if err != nil {
		return api.Diff{}, err
	}
	defer spool.Close()
	_ = os.Remove(spool.Name()) // So that not even a crash leaves it behind.
	tree, commit, err := upload.Read(uploaded, spool, cmp.Or(r.Limits.ArchiveBytes, specs.DefaultLimits().ArchiveBytes))
	if err != nil {
		return api.Diff{}, wire.Reject("cannot take the upload: %v; for a commit that is pushed, run `gitfn diff REV` outside the clone", err)
	}
	return f.diff(ctx, channel, tree, api.NewDiff(serving, commit.Revision), commit)
}

// lookUp finds a revision in the source, which a suspended Repository has not opened yet.
func (f *follower) lookUp(ctx context.Context, revision string) (*source.Source, *source.Commit, error) {
	opened, err := f.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	hash, _ := opened.Resolve(revision)
	commit, err := opened.Fetch(ctx, cmp.Or(hash, revision))
	if errors.Is(err, source.ErrUnknown) {
		err = wire.Errorf(http.StatusNotFound, "found no revision %.100q, here or in the source; push it, or run this in a clone that has it", revision)
	}
	return opened, commit, err
}

// diff takes a tree through the steps of a deployment up to the first that writes.
func (f *follower) diff(ctx context.Context, channel *v1.Channel, tree fs.FS, diff api.Diff, commit upload.Commit) (api.Diff, error) {
	loaded, err := new(specs.Loader).Load(tree, f.loadOptions())
	if err != nil {
		return diff, err
	}
	rejects := func(problems []v1.Problem) bool {
		diff.Problems = append(diff.Problems, problems...)
		return len(problems) > 0
	}
	diff.Warnings = append(diff.Warnings, loaded.Warnings...)
	if commit.Object != nil {
		if unsigned, err := f.checkSigned(ctx, commit.Revision, commit.Object); err != nil || rejects(unsigned) {
			return diff, err
		}
	}
	if rejects(loaded.Problems) || rejects(plan.Ungranted(loaded, f.Grants, f.key.Namespace, f.Cluster.Namespace)) {
		return diff, nil
	}
	state := f.View.State()
	if state.Channel(channel.Name) == nil {
		return diff, errNotFollowed
	}
	p, err := f.planFor(ctx, loaded, channel, state)
	if err != nil || rejects(p.Problems) {
		return diff, err
	}
	// The follower's own Channel is the deploying goroutine's.
	d := &deployment{follower: &follower{reconciler: f.reconciler, repository: f.repository, channel: channel}, loaded: loaded, plan: p}
	if refusals, err := d.dryRun(ctx, state); err != nil || rejects(refusals) {
		return diff, err
	}
	object, err := encodeRelease(channel.Name, commit.Revision, p.Content)
	if wire.IsRejection(err) {
		rejects(problemf("%v", err))
		return diff, nil
	} else if err != nil {
		return diff, err
	}
	if failure := d.earlierFailure(v1.ReleaseReference{Name: object.Name}); failure != "" {
		rejects(problemf("%s", failure))
		return diff, nil
	}
	diff.Held = plan.Hold(d.servingFunctions(state), len(loaded.Functions), func() []string { return commit.Messages })
	missing, err := d.missingInputs(ctx)
	if err != nil {
		return diff, err
	}
	diff.Warnings = slices.Concat(diff.Warnings, d.remarks(ctx), missing)
	diff.Objects = compare.Objects(p.Before, p.Content, func(data v1.Checksum) map[string][]byte { return d.configMapData(ctx, data) })
	diff.Routes = compare.Routes(p.Before, p.Content)
	planned := map[string]*v1.FunctionVersionSpec{}
	for _, job := range p.Jobs {
		planned[job.Version.Name] = &job.Version.Spec
	}
	diff.Functions = compare.Functions(p.Before, p.Content, func(name string) *v1.FunctionVersionSpec {
		var stored v1.FunctionVersion
		if planned[name] == nil && f.Cluster.Cache.Get(ctx, f.Cluster.Key(name), &stored) == nil {
			return &stored.Spec
		}
		return planned[name]
	})
	return diff, nil
}

// missingInputs foresees the Secrets, ConfigMaps and keys whose lack would leave a commit Pending.
func (d *deployment) missingInputs(ctx context.Context) ([]v1.Problem, error) {
	var missing findings
	keys := keyCache{}
	for _, job := range d.plan.Jobs {
		spec := &job.Version.Spec
		for _, need := range plan.VersionNeeds(spec) {
			lack, err := keys.lack(ctx, d.Cluster, need)
			if err != nil {
				return nil, err
			} else if lack != "" {
				missing.add(&v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.Function}}, lack+", or the commit will wait")
			}
		}
	}
	return slices.Compact(d.problemsOf(missing, " ", false)), nil
}

// configMapData reads the values of a ConfigMap of the commit, or of the live one. It returns nil if it cannot.
func (d *deployment) configMapData(ctx context.Context, checksum v1.Checksum) (data map[string][]byte) {
	if i := slices.Index(d.plan.Content.Data, checksum); i >= 0 {
		_ = json.Unmarshal(plan.ConfigMapData(d.loaded.ConfigMaps[i]), &data)
	} else {
		_ = d.Storage.GetJSON(ctx, protocol.ArchiveKey(checksum), &data)
	}
	return data
}

// messagesSince returns the messages of the commits that would go live.
func messagesSince(opened *source.Source, commit *source.Commit, serving string) []string {
	if api.CommitOf(commit.Revision) == api.CommitOf(serving) {
		return nil // What its trailer allowed is done. Now the settings or the work tree have changed.
	}
	return append(opened.MessagesSince(commit.Revision, serving), commit.Message)
}
