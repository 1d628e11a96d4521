// Package history keeps the list of Releases in a Channel: the one that serves, and those
// that it has replaced. It changes a spec in memory, and package channel stores that.
package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// retention is how long a replaced Release can still be called.
	retention = time.Minute
	// keptReleases is how many of the last live Releases stay stored, the serving one included.
	keptReleases = 10
	// keptFailures is how many failed canaries are remembered.
	keptFailures = 3
	// maxRetained bounds the memory that a storm of pushes can claim.
	maxRetained = 64
)

// Serving returns the Release that serves. It is empty if none does.
func Serving(spec *v1.ChannelSpec) v1.ReleaseReference {
	if len(spec.Serving) == 0 {
		return v1.ReleaseReference{}
	}
	return spec.Serving[0]
}

// IndexOf returns a Release's place in Replaced, or -1.
func IndexOf(spec *v1.ChannelSpec, name string) int {
	return slices.IndexFunc(spec.Replaced, func(r v1.ReplacedRelease) bool { return r.Name == name })
}

// Read returns a Release's content, which is empty if the Release is gone or damaged.
func Read(ctx context.Context, cluster *kube.Cluster, name string) (*release.Content, error) {
	var object v1.Release
	if err := cluster.Get(ctx, cluster.Key(name), &object); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read release: %w", err)
	}
	if content, err := release.Decode(&object); err == nil {
		return content, nil
	}
	return &release.Content{}, nil
}

// Flip makes a Release the one that serves.
func Flip(spec *v1.ChannelSpec, to v1.ReleaseReference, now time.Time) {
	began := &metav1.Time{Time: now}
	for _, serving := range spec.Serving {
		retain(spec, now, v1.ReplacedRelease{
			ReleaseReference: serving, Since: cmp.Or(spec.Since, began), WentBackFrom: spec.WentBackFrom,
		})
	}
	spec.Sequence++
	spec.Serving, spec.Since, spec.WentBackFrom = []v1.ReleaseReference{to}, began, ""
	spec.Candidate, spec.CanaryWeight = nil, 0
	isLive := func(r v1.ReplacedRelease) bool { return r.Name == to.Name }
	spec.Replaced = trim(slices.DeleteFunc(spec.Replaced, isLive), now)
}

// FlipBack flips to a Release in Replaced. It marks those that came after it, so that a
// second rollback does not return to them.
func FlipBack(spec *v1.ChannelSpec, name string, now time.Time) {
	index := IndexOf(spec, name)
	to := spec.Replaced[index]
	Flip(spec, to.ReleaseReference, now)
	for i := 0; i <= index && i < len(spec.Replaced) && !to.RolledBack; i++ {
		spec.Replaced[i].RolledBack = true
	}
}

// HasCanary reports whether the candidate has a part of the traffic.
func HasCanary(spec *v1.ChannelSpec) bool { return spec.CanaryWeight > 0 && spec.Candidate != nil }

// Withdraw takes all traffic from the canary. It has failed, unless failure is empty.
func Withdraw(spec *v1.ChannelSpec, failure string, now time.Time) {
	retain(spec, now, v1.ReplacedRelease{
		ReleaseReference: *spec.Candidate, RolledBack: failure != "", Failure: failure,
	})
	spec.Sequence++
	spec.Candidate, spec.CanaryWeight, spec.Replaced = nil, 0, trim(spec.Replaced, now)
}

// retain puts a Release first in Replaced, where it is once at most.
func retain(spec *v1.ChannelSpec, now time.Time, replaced v1.ReplacedRelease) {
	replaced.Until = metav1.NewTime(now.Add(retention))
	if i := IndexOf(spec, replaced.Name); i >= 0 {
		// This is the canary of a Release that has served before.
		was := spec.Replaced[i]
		replaced.Since = cmp.Or(replaced.Since, was.Since)
		replaced.RolledBack = replaced.RolledBack || was.RolledBack
		spec.Replaced = slices.Delete(spec.Replaced, i, i+1)
	}
	spec.Replaced = slices.Insert(spec.Replaced, 0, replaced)
}

// trim keeps the Releases that can still be called, and the last few of the others.
// Failed canaries are counted apart, so they cannot push out what one could roll back to.
func trim(replaced []v1.ReplacedRelease, now time.Time) (kept []v1.ReplacedRelease) {
	served, failed := 1, 0
	for i, r := range replaced {
		keep := i < maxRetained && !r.Until.Time.Before(now)
		if r.Since != nil {
			served++
			keep = keep || served <= keptReleases
		} else if r.Failure != "" {
			failed++
			keep = keep || failed <= keptFailures
		}
		if keep {
			kept = append(kept, r)
		}
	}
	return kept
}
