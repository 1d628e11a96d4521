package reconciler

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// flip makes a Release the one that serves.
func flip(spec *v1.ChannelSpec, to v1.ReleaseReference, now time.Time) {
	began := &metav1.Time{Time: now}
	for _, serving := range spec.Serving {
		retain(spec, v1.ReplacedRelease{ReleaseReference: serving, Since: cmp.Or(spec.Since, began), WentBackFrom: spec.WentBackFrom}, now)
	}
	spec.Sequence++
	spec.WentBackFrom = ""
	spec.Serving, spec.Since, spec.Candidate, spec.CanaryWeight = []v1.ReleaseReference{to}, began, nil, 0
	spec.Replaced = trim(slices.DeleteFunc(spec.Replaced, func(r v1.ReplacedRelease) bool { return r.Name == to.Name }), now)
}

// flipBack flips to the Release at an index of Replaced. It marks those that came
// after it, so that a second rollback does not return to them.
func flipBack(spec *v1.ChannelSpec, index int, now time.Time) {
	to := spec.Replaced[index]
	flip(spec, to.ReleaseReference, now)
	for i := 0; i <= index && i < len(spec.Replaced) && !to.RolledBack; i++ {
		spec.Replaced[i].RolledBack = true
	}
}

// withdraw takes all traffic from the canary. It has failed, unless failure is empty.
func withdraw(spec *v1.ChannelSpec, failure string, now time.Time) {
	retain(spec, v1.ReplacedRelease{ReleaseReference: *spec.Candidate, RolledBack: failure != "", Failure: failure}, now)
	spec.Sequence++
	spec.Candidate, spec.CanaryWeight, spec.Replaced = nil, 0, trim(spec.Replaced, now)
}

// retain puts a Release first in Replaced, where it is once at most.
func retain(spec *v1.ChannelSpec, replaced v1.ReplacedRelease, now time.Time) {
	replaced.Until = metav1.NewTime(now.Add(retention))
	if i := indexOf(spec.Replaced, replaced.Name); i >= 0 {
		// A canary of a Release that has served before.
		was := spec.Replaced[i]
		replaced.Since, replaced.RolledBack = cmp.Or(replaced.Since, was.Since), replaced.RolledBack || was.RolledBack
		spec.Replaced = slices.Delete(spec.Replaced, i, i+1)
	}
	spec.Replaced = slices.Insert(spec.Replaced, 0, replaced)
}

func indexOf(replaced []v1.ReplacedRelease, name string) int {
	return slices.IndexFunc(replaced, func(r v1.ReplacedRelease) bool { return r.Name == name })
}

// trim keeps what is still retained, and a history. Canaries cannot push out what one could roll back to.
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
