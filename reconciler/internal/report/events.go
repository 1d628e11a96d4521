package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// event is a Kubernetes Event, but for its object.
type event struct{ kind, reason, message string }

func normalEvent(reason, format string, args ...any) event {
	return event{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)}
}

func warningEvent(reason, format string, args ...any) event {
	return event{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)}
}

// RecordEvents records a Kubernetes Event for each change in a status, until ctx ends.
// What the statuses say when it starts is no change.
func RecordEvents(ctx context.Context, cluster *kube.Cluster) error {
	logs := map[types.NamespacedName]*eventLog{} // Calls for one kind come one at a time.
	err := cluster.OnChange(ctx, &v1.Repository{}, func(before, after client.Object) {
		if after == nil {
			delete(logs, client.ObjectKeyFromObject(before))
			return
		}
		key := client.ObjectKeyFromObject(after)
		if before == nil || before.GetUID() != after.GetUID() {
			logs[key] = &eventLog{}
		}
		for _, e := range logs[key].update(&after.(*v1.Repository).Status) {
			if before != nil {
				cluster.Record("reconciler", after, e.kind, e.reason, e.message)
			}
		}
	})
	for _, kind := range live.Kinds() {
		err = errors.Join(err, cluster.OnChange(ctx, kind.Object, func(before, after client.Object) {
			if e, ok := readinessEvent(readyOf(before), readyOf(after)); ok && before != nil {
				cluster.Record("reconciler", after, e.kind, e.reason, e.message)
			}
		}))
	}
	return err
}

// readyOf returns the Ready condition of a Function or a trigger, or nil.
func readyOf(object client.Object) *metav1.Condition {
	switch object := object.(type) {
	case *v1.Function:
		return meta.FindStatusCondition(object.Status.Conditions, v1.Ready)
	case v1.Trigger:
		return meta.FindStatusCondition(object.CommonStatus().Conditions, v1.Ready)
	}
	return nil
}

func isFailing(ready *metav1.Condition) bool {
	return ready != nil && ready.Status == metav1.ConditionFalse
}

// readinessEvent returns the Event for an object that has begun or ceased to fail.
// A new message alone makes none, as errors name ports and times.
func readinessEvent(before, after *metav1.Condition) (e event, ok bool) {
	switch {
	case isFailing(after) && (!isFailing(before) || before.Reason != after.Reason ||
		before.ObservedGeneration != after.ObservedGeneration):
		return warningEvent(after.Reason, "%s", after.Message), true
	case isFailing(before) && after != nil && after.Status == metav1.ConditionTrue:
		return normalEvent("Recovered", "it works again"), true
	}
	return event{}, false
}

// eventLog remembers what the Events have said of one Repository.
type eventLog struct {
	live string
	// state and latest are as they last were, but for the Pending that each attempt begins with.
	state  v1.State
	latest string
	step   int32
	// previews holds the last Event of each branch.
	previews map[string]event
}

// update returns the Events for what is new in a status.
func (l *eventLog) update(s *v1.RepositoryStatus) (events []event) {
	begun := s.State == v1.Pending && len(s.Problems) == 0 && s.Canary == nil
	isOnCommit := s.State != v1.Unreachable && s.State != v1.Suspended
	changed := !begun && (s.State != l.state || isOnCommit && s.Latest != l.latest)
	switch {
	case !changed:
	case l.state == v1.Unreachable && s.State != v1.Suspended:
		events = append(events, normalEvent("Reachable", "the source answers again"))
	case l.state == v1.Suspended:
		events = append(events, normalEvent("Resumed", "commits go live again"))
	}
	if changed {
		events = append(events, stateEvents(s)...)
		l.state, l.latest, l.step = s.State, s.Latest, 0
	}
	if s.Canary != nil && s.Canary.Step != l.step {
		l.step = s.Canary.Step
		events = append(events, normalEvent("Canary", "%s has %d%% of the requests, in step %d of %d",
			api.ShortRevision(s.Latest), s.Canary.Weight, l.step, s.Canary.Steps))
	}
	if s.Live != l.live && s.Live != "" {
		if s.State == v1.Suspended && l.live != "" {
			events = append(events, warningEvent("RolledBack", "rolled back from %s to %s",
				api.ShortRevision(l.live), api.ShortRevision(s.Live)))
		} else {
			events = append(events, normalEvent("Live", "%s is live", api.ShortRevision(s.Live)))
		}
		l.live = s.Live
	}
	return append(events, l.updatePreviews(s.Previews)...)
}

func stateEvents(s *v1.RepositoryStatus) []event {
	switch latest, why := api.ShortRevision(s.Latest), firstOf(s.Problems); {
	case s.State == v1.Rejected:
		return []event{warningEvent("Rejected", "%s is rejected: %s", latest, why)}
	case s.State == v1.Held:
		return []event{warningEvent("Held", "%s is held: %s", latest, why)}
	case s.State == v1.Unreachable:
		return []event{warningEvent("Unreachable", "cannot fetch: %s", why)}
	case s.State == v1.Suspended:
		return []event{normalEvent("Suspended", "no commit goes live until `gitfn resume`")}
	case s.State == v1.Pending && why != "" && s.Latest != "":
		return []event{warningEvent("Delayed", "%s is not live yet, and is tried again: %s", latest, why)}
	}
	return nil
}

func (l *eventLog) updatePreviews(previews []v1.PreviewStatus) (events []event) {
	now := map[string]event{}
	for _, p := range previews {
		switch now[p.Branch] = l.previews[p.Branch]; p.State {
		case v1.Live:
			now[p.Branch] = normalEvent("PreviewLive", "%s of %s is live at %s",
				api.ShortRevision(p.Live), p.Branch, p.URL)
		case v1.Rejected:
			// A branch is work in progress, so this warns nobody.
			now[p.Branch] = normalEvent("PreviewRejected", "%s of %s is rejected: %s",
				api.ShortRevision(p.Latest), p.Branch, firstOf(p.Problems))
		}
	}
	for _, branch := range slices.Sorted(maps.Keys(now)) {
		if now[branch] != l.previews[branch] {
			events = append(events, now[branch])
		}
	}
	l.previews = now
	return events
}

func firstOf(problems []v1.Problem) string {
	switch len(problems) {
	case 0:
		return ""
	case 1:
		return specs.FormatProblem(problems[0])
	}
	return specs.FormatProblem(problems[0]) + " (`gitfn status` lists more problems)"
}
