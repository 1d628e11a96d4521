package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	defaultPreviews = 10
	// maxPreviewProblems keeps the status small with a hundred broken branches.
	maxPreviewProblems = 3
)

func branchOf(preview *v1.ChannelPreview) string { return cmp.Or(preview, &v1.ChannelPreview{}).Branch }

// withPreviews returns a Repository's follower, which can be nil, and those of its previews.
func (f *follower) withPreviews() []*follower {
	if f == nil {
		return nil
	}
	return slices.AppendSeq([]*follower{f}, maps.Values(*f.previews.Load()))
}

// resumePreviews follows the branches that have a Channel, which serves even while git is away.
func (f *follower) resumePreviews(ctx context.Context) {
	known := map[string]string{}
	for _, channel := range f.View.State().Previews {
		if channel.Repository == f.key {
			known[channel.Preview.Branch] = ""
		}
	}
	f.setPreviews(ctx, known, *f.requests.Load())
}

// syncPreviews comes after each fetch.
func (f *follower) syncPreviews(ctx context.Context, asked requests) {
	var heads map[string]string
	if f.repository.Spec.Previews != nil && f.preview == nil {
		opened := f.source.Load()
		if opened == nil {
			return
		}
		branches, followed, err := opened.Branches()
		if err != nil {
			return // No branch must look deleted. The fetch has reported the cause.
		}
		heads = maps.Clone(branches)
		delete(heads, followed)
	}
	f.setPreviews(ctx, heads, asked)
}

// SyncPreviews returns once a Repository's previews know of every push so far, with the head of its
// own branch, or "" if that is not known. A suspended Repository's status tells of neither.
func (r *reconciler) SyncPreviews(ctx context.Context, repository types.NamespacedName) (head string) {
	f := r.follower(repository)
	if f == nil {
		return ""
	}
	for answer, wanted := make(chan *source.Commit, 1), f.headWanted; ; wanted = nil {
		select {
		case wanted <- answer:
		case commit := <-answer:
			return cmp.Or(commit, &source.Commit{}).Revision
		case <-f.lifetime.Done():
			return ""
		case <-ctx.Done():
			return ""
		}
	}
}

// setPreviews leaves a follower and a Channel for those of the branches that get a preview, and for no other.
func (f *follower) setPreviews(ctx context.Context, heads map[string]string, asked requests) {
	if f.preview != nil {
		return
	}
	before, after := *f.previews.Load(), map[string]*follower{}
	wanted, warning := chooseBranches(f.repository.Spec.Previews, heads, func(branch string) bool { return before[branch] != nil })
	for _, branch := range wanted {
		preview := before[branch]
		if preview == nil {
			host, err := f.previewHost(branch)
			if err != nil {
				warning = err.Error()
				continue
			}
			preview = f.newPreview(branch, host)
		}
		// A new head is a request to fetch, and tells its status that it is behind.
		preview.ask(requests{sync: heads[branch], retry: asked.retry})
		if after[branch] = preview; before[branch] == nil {
			preview.start(ctx, nil)
		}
	}
	f.previews.Store(&after)
	for branch, preview := range before {
		if after[branch] == nil {
			f.stopPreview(preview)
		}
	}
	f.report.remark("previews", warning)
	for name, channel := range f.View.State().Previews {
		if channel.Repository == f.key && after[channel.Preview.Branch] == nil {
			f.deletePreview(ctx, name, channel.Preview.Branch)
		}
	}
}

func branchPattern(previews *v1.Previews) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(strings.ToValidUTF8(previews.Branches, "?"))) + "$")
}

// chooseBranches returns those that get a preview. One that has a preview keeps it, however many come.
func chooseBranches(previews *v1.Previews, heads map[string]string, has func(branch string) bool) (chosen []string, warning string) {
	if previews == nil {
		return nil, ""
	}
	pattern := branchPattern(previews)
	var fresh []string
	for _, branch := range slices.Sorted(maps.Keys(heads)) {
		if pattern.MatchString(branch) && has(branch) {
			chosen = append(chosen, branch)
		} else if pattern.MatchString(branch) {
			fresh = append(fresh, branch)
		}
	}
	chosen = append(chosen, fresh...)
	if limit := int(cmp.Or(previews.Max, defaultPreviews)); len(chosen) > limit {
		return chosen[:limit], fmt.Sprintf("%d of the branches, such as %q, get no preview, as the limit is %d; delete a branch, or raise previews.max", len(chosen)-limit, chosen[limit], limit)
	}
	return chosen, ""
}

func (f *follower) newPreview(branch, host string) *follower {
	repository, previews := f.repository.DeepCopy(), f.repository.Spec.Previews
	spec := &repository.Spec
	spec.Branch, spec.Tag, spec.Worktree, spec.Vars = branch, "", false, cmp.Or(previews.Vars, spec.Vars)
	spec.Suspend, spec.Rollout, spec.DeletionPolicy, repository.Status = false, nil, "", v1.RepositoryStatus{}
	preview := f.newFollower(repository)
	preview.preview = &v1.ChannelPreview{Branch: branch, Host: host, Triggers: previews.Triggers, Secrets: previews.Secrets}
	preview.cache, preview.log, preview.report.dirty = f.previewDir(branch), f.log.With("preview", branch), f.report.dirty
	return preview
}

func (f *follower) stopPreviews() {
	for _, preview := range *f.previews.Load() {
		f.stopPreview(preview)
	}
}

func (f *follower) stopPreview(preview *follower) {
	preview.stop()
	f.previewHosts.Delete(preview.preview.Host)
}

// deletePreview is tried again after the next fetch if it fails.
func (f *follower) deletePreview(ctx context.Context, channel, branch string) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	err := f.Cluster.Delete(ctx, &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: f.Cluster.Namespace, Name: channel}})
	if err == nil {
		f.log.Info("the preview has gone", "preview", branch)
	}
	if err = cmp.Or(client.IgnoreNotFound(err), os.RemoveAll(f.previewDir(branch))); err != nil {
		f.log.Warn("cannot remove a preview", "preview", branch, "error", err)
	}
}

func (r *reconciler) previewsDir(repository types.NamespacedName) string {
	return filepath.Join(r.Dir, "previews", repository.Namespace, repository.Name)
}

func (f *follower) previewDir(branch string) string {
	return filepath.Join(f.previewsDir(f.key), release.Name("branch", []byte(branch)))
}

func (f *follower) previewStatuses() (statuses []v1.PreviewStatus) {
	previews := *f.previews.Load()
	for _, branch := range slices.Sorted(maps.Keys(previews)) {
		preview := previews[branch]
		asked, handled := *preview.requests.Load(), preview.report.lastHandled()
		status := preview.report.status(&v1.RepositoryStatus{})
		if head := asked.sync; head != "" && head != handled.sync && head != status.Latest || asked.retry != handled.retry {
			status = &v1.RepositoryStatus{State: v1.Pending, Live: status.Live, Latest: cmp.Or(head, status.Latest)}
		}
		statuses = append(statuses, v1.PreviewStatus{
			Branch: branch, Host: preview.preview.Host, URL: preview.url(), State: status.State, Live: status.Live, Latest: status.Latest,
			Problems: bounded(status.Problems, maxPreviewProblems), Warnings: bounded(status.Warnings, maxPreviewProblems),
		})
	}
	return statuses
}
