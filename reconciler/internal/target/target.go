// Package target says what commits are deployed to: a Repository's production, or one of
// its previews. Both go through the same steps, and all that differs is in this value.
package target

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Settings are the same for every Target of an installation.
type Settings struct {
	Grants grants.Grants
	Limits specs.Limits
	// Standalone says that this is `gitfn up`, which has one user and no pods.
	Standalone bool
	// Dir holds the copies of remote sources.
	Dir string
	// PublicURL is where the router serves. It can be empty.
	PublicURL string
}

// Target is for one generation of a Repository, and never changes.
type Target struct {
	Settings
	// Repository has the settings as they apply. A preview's has its branch and its vars.
	Repository *v1.Repository
	Key        types.NamespacedName
	// Faults is what is wrong with the Repository as it was written. A preview has them all,
	// since its own copy no longer shows which settings it was made from.
	Faults []specs.Fault
	// Preview is what the Channel says of a preview. It is nil for production.
	Preview *v1.ChannelPreview
	// CacheDir holds this Target's copy of a remote source.
	CacheDir string
	// URL is where its routes answer, as far as that is known.
	URL string
	Log *slog.Logger

	// Polls has the source fetched at intervals. Production's poll wakes the previews too.
	Polls bool
	// SavesRef has the Channel remember which branch is followed.
	SavesRef bool
	// HoldsPruning has a commit that removes most functions wait for approval.
	HoldsPruning bool
	// Measured has deployments counted in the metrics.
	Measured bool
	// RoutesByHost says that a route answers at its own host, if it names one.
	RoutesByHost bool
}

// Production returns the Target for a Repository's own branch.
func (s Settings) Production(repository *v1.Repository, log *slog.Logger) *Target {
	key := client.ObjectKeyFromObject(repository)
	return &Target{
		Settings: s, Repository: repository.DeepCopy(), Key: key, Faults: specs.Check(repository),
		CacheDir: s.folder("git", key), URL: s.PublicURL, Log: log.With("repository", key.String()),
		Polls: true, SavesRef: true, HoldsPruning: true, Measured: true, RoutesByHost: true,
	}
}

// ForPreview returns the Target for a branch of production's Repository.
func (t *Target) ForPreview(branch, host string) *Target {
	repository := t.Repository.DeepCopy()
	spec := &repository.Spec
	previews := cmp.Or(spec.Previews, &v1.Previews{})
	spec.Branch, spec.Tag, spec.Worktree = branch, "", false
	spec.Vars = cmp.Or(previews.Vars, spec.Vars)
	spec.Previews, spec.Rollout, spec.Suspend, spec.DeletionPolicy = nil, nil, false, ""
	repository.Status = v1.RepositoryStatus{}

	address := "https://" + host
	if public, err := url.Parse(t.PublicURL); err == nil && public.Port() != "" {
		address = public.Scheme + "://" + net.JoinHostPort(host, public.Port())
	}
	return &Target{
		Settings: t.Settings, Repository: repository, Key: t.Key, Faults: t.Faults,
		Preview: &v1.ChannelPreview{
			Branch: branch, Host: host, Triggers: previews.Triggers, Secrets: previews.Secrets,
		},
		CacheDir: filepath.Join(t.folder("previews", t.Key), release.Name("branch", []byte(branch))),
		URL:      address, Log: t.Log.With("preview", branch),
	}
}

// LoadOptions returns how the Target's commits are read.
func (t *Target) LoadOptions() specs.Options {
	spec := &t.Repository.Spec
	return specs.Options{
		Path: spec.Path, Vars: spec.Vars, Namespace: t.Key.Namespace, Host: spec.Host,
		Limits: t.Limits, RunsImages: !t.Standalone,
	}
}

// Previewed returns the test for the branches that are to get a preview, or nil if none is.
func Previewed(previews *v1.Previews) func(branch string) bool {
	if previews == nil {
		return nil
	}
	literal := regexp.QuoteMeta(strings.ToValidUTF8(previews.Branches, "?"))
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(literal)
	return regexp.MustCompile("^" + pattern + "$").MatchString
}

// OwnerOf returns the key of a Channel's Repository.
func OwnerOf(channel *v1.Channel) types.NamespacedName {
	owner := &channel.Spec.Repository
	return types.NamespacedName{Namespace: owner.Namespace, Name: owner.Name}
}

// RemoveCaches deletes the copies of a Repository's source, those of its previews included.
func (s Settings) RemoveCaches(key types.NamespacedName) error {
	return errors.Join(os.RemoveAll(s.folder("git", key)), os.RemoveAll(s.folder("previews", key)))
}

func (s Settings) folder(kind string, key types.NamespacedName) string {
	return filepath.Join(s.Dir, kind, key.Namespace, key.Name)
}

// Requests is what commands have asked of a Target. A value that changes is a new request.
type Requests struct{ Sync, Retry, Approve, Rollback string }

// RequestsOf reads them from a Repository's annotations.
func RequestsOf(repository *v1.Repository) Requests {
	has := repository.Annotations
	return Requests{
		Sync: has[v1.SyncAnnotation], Retry: has[v1.RetryAnnotation],
		Approve: has[v1.ApproveAnnotation], Rollback: has[v1.RollbackAnnotation],
	}
}
