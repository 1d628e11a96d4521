// Package report says how each Target is doing: in the Repository's status, in Kubernetes
// Events and in metrics. It writes in the background, so no deployment waits for it.
package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/reconciler/internal/target"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxPreviewProblems keeps the status small with a hundred broken branches.
const maxPreviewProblems = 3

// Outcome is how an attempt at a commit ended.
type Outcome struct {
	State              v1.State
	Problems, Warnings []v1.Problem
}

// Status gathers what the steps learn of one Target. It is safe for concurrent use.
type Status struct {
	target *target.Target
	dirty  loop.Signal

	mu              sync.Mutex
	serving, latest string
	outcome         Outcome
	canary          *v1.CanaryStatus
	fetchErr        error
	handled         target.Requests
	// topics holds the warnings that are about the Repository, and not about a commit.
	topics map[string]string
	// ungranted holds warnings about the Release that served at the start, until another does.
	ungranted            []v1.Problem
	hasFetched, hasEnded bool
}

// NewStatus returns a Status that raises dirty when it changes. A Repository's previews
// share that signal with its production, whose Publish writes them all.
func NewStatus(t *target.Target, dirty loop.Signal) *Status {
	return &Status{
		target: t, dirty: dirty, latest: t.Repository.Status.Latest,
		outcome: Outcome{State: v1.Pending}, topics: map[string]string{},
	}
}

func (s *Status) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.dirty.Raise()
}

// SetServing notes the commit of the Release that serves.
func (s *Status) SetServing(revision string) { s.update(func() { s.serving = revision }) }

// SetUngranted notes what the serving Release has beyond today's grants.
func (s *Status) SetUngranted(warnings []v1.Problem) { s.update(func() { s.ungranted = warnings }) }

// SetCanary notes how far a rollout has come, or with nil that it has ended.
func (s *Status) SetCanary(canary *v1.CanaryStatus) { s.update(func() { s.canary = canary }) }

// Warn sets the one warning on a topic, or with "" takes it back.
func (s *Status) Warn(topic, warning string) { s.update(func() { s.topics[topic] = warning }) }

// Begin notes that an attempt at a commit has begun.
func (s *Status) Begin(revision string) {
	s.update(func() { s.latest, s.outcome = revision, Outcome{State: v1.Pending} })
}

// End notes how the attempt has ended.
func (s *Status) End(o Outcome) { s.update(func() { s.outcome, s.hasEnded = o, true }) }

// Fetched notes a fetch that began after the requests were made, and logs a change in the
// source's health.
func (s *Status) Fetched(handled target.Requests, err error) {
	var before error
	s.update(func() {
		before = s.fetchErr
		s.handled, s.fetchErr, s.hasFetched = handled, err, true
	})
	switch log := s.target.Log; {
	case fmt.Sprint(err) == fmt.Sprint(before):
	case errors.Is(err, source.ErrEmpty):
		log.Info(err.Error())
	case err != nil:
		log.Warn("cannot fetch: " + err.Error())
	case !errors.Is(before, source.ErrEmpty):
		log.Info("the source answers")
	}
}

// Serving returns the commit that serves, or "".
func (s *Status) Serving() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving
}

// HasCanary reports whether a rollout is under way.
func (s *Status) HasCanary() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.canary != nil
}

// Ready reports whether a Release serves, or the first sync has ended.
func (s *Status) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving != "" || s.hasEnded || s.fetchErr != nil ||
		s.hasFetched && s.target.Repository.Spec.Suspend
}

// summary returns the Outcome to show, with all warnings. The caller holds mu.
func (s *Status) summary() Outcome {
	o := s.outcome
	if s.target.Repository.Spec.Suspend {
		o = Outcome{State: v1.Suspended, Problems: o.Problems} // They are those of a rollback.
	} else if s.fetchErr != nil {
		o = Outcome{State: v1.Unreachable, Problems: []v1.Problem{{Message: s.fetchErr.Error()}}}
		if errors.Is(s.fetchErr, source.ErrEmpty) && s.serving == "" {
			o.State = v1.Pending
		}
	}
	o.Warnings = slices.Concat(s.ungranted, o.Warnings)
	for _, topic := range slices.Sorted(maps.Keys(s.topics)) {
		if warning := s.topics[topic]; warning != "" {
			o.Warnings = slices.Concat([]v1.Problem{{Message: warning}}, o.Warnings)
		}
	}
	return o
}

// OfPreview returns a preview's entry in its Repository's status. asked.Sync is its branch's
// head as production last saw it, and the entry is Pending until it has caught up with that.
func (s *Status) OfPreview(asked target.Requests) v1.PreviewStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, latest := s.summary(), s.latest
	isBehind := asked.Sync != "" && asked.Sync != s.handled.Sync && asked.Sync != latest
	if isBehind || asked.Retry != s.handled.Retry {
		o, latest = Outcome{State: v1.Pending}, cmp.Or(asked.Sync, latest)
	}
	return v1.PreviewStatus{
		Branch: s.target.Preview.Branch, Host: s.target.Preview.Host, URL: s.target.URL,
		State: o.State, Live: s.serving, Latest: latest,
		Problems: problem.Limit(o.Problems, maxPreviewProblems),
		Warnings: problem.Limit(o.Warnings, maxPreviewProblems),
	}
}

// ofRepository returns the status to write. Its condition keeps the time that before has.
func (s *Status) ofRepository(before *v1.RepositoryStatus) *v1.RepositoryStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.summary()
	status := &v1.RepositoryStatus{
		Status: *before.Status.DeepCopy(), State: o.State, Live: s.serving, Latest: s.latest,
		Problems: problem.Limit(o.Problems, problem.Max),
		Warnings: problem.Limit(o.Warnings, problem.Max),
		Canary:   s.canary, HandledSync: s.handled.Sync,
	}
	ready, message := metav1.ConditionFalse, ""
	switch o.State {
	case v1.Live:
		ready = metav1.ConditionTrue
	case v1.Pending:
		ready = metav1.ConditionUnknown
	}
	if len(status.Problems) > 0 {
		message = specs.FormatProblem(status.Problems[0])
	} else if s.canary != nil {
		message = fmt.Sprintf("the latest commit has %d%% of the requests", s.canary.Weight)
	}
	kube.SetReady(&status.Status, s.target.Repository.Generation, ready, string(o.State), message)
	return status
}

// Publish writes the Repository's status whenever it has changed, until ctx ends.
func (s *Status) Publish(
	ctx context.Context, cluster *kube.Cluster, previews func() []v1.PreviewStatus,
) {
	repository := s.target.Repository
	written, logged := &repository.Status, ""
	write := func() error {
		status := s.ofRepository(written)
		status.Previews = previews() // They are read second, so they are no older than handledSync.
		if reflect.DeepEqual(status, written) {
			return nil
		}
		// A command can change an annotation at any time, so an update would conflict.
		patch, err := json.Marshal([]map[string]any{
			{"op": "test", "path": "/metadata/uid", "value": repository.UID},
			{"op": "add", "path": "/status", "value": status},
		})
		if err == nil {
			raw := client.RawPatch(types.JSONPatchType, patch)
			err = cluster.Status().Patch(ctx, repository.DeepCopy(), raw)
		}
		if err == nil {
			written, logged = status, ""
			return nil
		}
		// A Repository that was deleted needs no status.
		if ctx.Err() == nil && !apierrors.IsNotFound(err) && err.Error() != logged {
			logged = err.Error()
			s.target.Log.Warn("cannot write the status, so it may be out of date; trying again", "error", err)
		}
		written = &v1.RepositoryStatus{Status: written.Status} // The write may have landed.
		return err
	}
	for ctx.Err() == nil {
		select {
		case <-s.dirty: // Until something is known, the stored status is better than an empty one.
		case <-ctx.Done():
			return
		}
		// A change does not shorten the pause after a failure, so a failing API server gets a rest.
		_ = loop.Retry(ctx, prepare.MaxBackoff, write) // It fails only once ctx has ended.
	}
}
