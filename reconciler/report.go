package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxProblems keeps a status small enough to store, however broken the commit.
const maxProblems = 50

// report gathers what a follower learns, and writes it as the Repository's
// status in the background, so that no deployment waits for a status.
type report struct {
	repository *v1.Repository
	dirty      kube.Signal

	mu             sync.Mutex
	serves, latest string
	outcome        outcome
	canary         *v1.CanaryStatus
	fetchErr       error
	handled        requests
	remarks        map[string]string
	// ungranted holds warnings about the Release that served at the start, until another does.
	ungranted       []v1.Problem
	hasFetched      bool
	hasEndedAttempt bool
}

func newReport(repository *v1.Repository) *report {
	return &report{repository: repository, dirty: kube.NewSignal(), latest: repository.Status.Latest, outcome: outcome{state: v1.Pending}, remarks: map[string]string{}}
}

func (r *report) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.dirty.Raise()
}

// serving notes the commit of a Release that serves.
func (r *report) serving(revision string) { r.update(func() { r.serves = revision }) }

// flipped notes that another Release serves.
func (r *report) flipped() { r.update(func() { r.ungranted = nil }) }

func (r *report) begin(revision string) {
	r.update(func() { r.latest, r.outcome = revision, outcome{state: v1.Pending} })
}

func (r *report) rolling(canary *v1.CanaryStatus) { r.update(func() { r.canary = canary }) }

func (r *report) remark(topic, warning string) { r.update(func() { r.remarks[topic] = warning }) }

func (r *report) end(o outcome) { r.update(func() { r.outcome, r.hasEndedAttempt = o, true }) }

// fetched notes a fetch that began after the requests were made. It reports
// whether the source's health has changed.
func (r *report) fetched(asked requests, err error) (changed bool) {
	r.update(func() {
		changed = fmt.Sprint(err) != fmt.Sprint(r.fetchErr) && (err != nil || !errors.Is(r.fetchErr, source.ErrEmpty))
		r.handled, r.fetchErr, r.hasFetched = asked, err, true
	})
	return changed
}

func (r *report) live() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.serves
}

func (r *report) isRolling() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.canary != nil
}

func (r *report) lastHandled() requests {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handled
}

func (r *report) ready() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.serves != "" || r.hasEndedAttempt || r.fetchErr != nil || r.hasFetched && r.repository.Spec.Suspend
}

// status returns the status to write. Its condition keeps the time that before has.
func (r *report) status(before *v1.RepositoryStatus) *v1.RepositoryStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.outcome
	switch {
	case r.repository.Spec.Suspend:
		o = outcome{state: v1.Suspended, problems: o.problems} // Of a rollback.
	case errors.Is(r.fetchErr, source.ErrEmpty) && r.serves == "":
		o = outcome{state: v1.Pending, problems: []v1.Problem{{Message: r.fetchErr.Error()}}}
	case r.fetchErr != nil:
		o = outcome{state: v1.Unreachable, problems: []v1.Problem{{Message: r.fetchErr.Error()}}}
	}
	o.warnings = slices.Concat(r.ungranted, o.warnings)
	for _, topic := range slices.Sorted(maps.Keys(r.remarks)) {
		if warning := r.remarks[topic]; warning != "" {
			o.warnings = slices.Concat([]v1.Problem{{Message: warning}}, o.warnings)
		}
	}
	status := &v1.RepositoryStatus{
		Status: *before.Status.DeepCopy(), State: o.state, Live: r.serves, Latest: r.latest,
		Problems: bounded(o.problems, maxProblems), Warnings: bounded(o.warnings, maxProblems), Canary: r.canary, HandledSync: r.handled.sync,
	}
	ready, message := metav1.ConditionFalse, ""
	switch o.state {
	case v1.Live:
		ready = metav1.ConditionTrue
	case v1.Pending:
		ready = metav1.ConditionUnknown
	}
	if len(status.Problems) > 0 {
		message = specs.FormatProblem(status.Problems[0])
	} else if r.canary != nil {
		message = fmt.Sprintf("the latest commit has %d%% of the requests", r.canary.Weight)
	}
	kube.SetReady(&status.Status, r.repository.Generation, ready, string(o.state), message)
	return status
}

func bounded(problems []v1.Problem, limit int) (kept []v1.Problem) {
	for i, problem := range problems {
		if i == limit {
			return append(kept, v1.Problem{Message: fmt.Sprintf("and %d more; `gitfn validate` lists those in the specs", len(problems)-i)})
		}
		kept = append(kept, v1.Problem{File: kube.Shorten(problem.File), Line: problem.Line, Message: kube.Shorten(problem.Message)})
	}
	return kept
}

// publish writes each new status, until ctx ends.
func (r *report) publish(ctx context.Context, cluster *kube.Cluster, previews func() []v1.PreviewStatus, log *slog.Logger) {
	written := &r.repository.Status
	var backoff kube.Backoff
	var logged string
	for {
		select {
		case <-r.dirty:
		case <-ctx.Done():
			return
		}
		status := r.status(written)
		status.Previews = previews() // Later, so that they are no older than handledSync.
		if reflect.DeepEqual(status, written) {
			continue
		}
		// A command can change an annotation at any time, so an update would conflict.
		patch, err := json.Marshal([]map[string]any{
			{"op": "test", "path": "/metadata/uid", "value": r.repository.UID},
			{"op": "add", "path": "/status", "value": status},
		})
		if err == nil {
			err = cluster.Status().Patch(ctx, r.repository.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
		}
		if err != nil {
			// A Repository that was deleted needs no status.
			if ctx.Err() == nil && !apierrors.IsNotFound(err) && err.Error() != logged {
				logged = err.Error()
				log.Warn("cannot write the status, so it may be out of date; trying again", "error", err)
			}
			kube.Sleep(ctx, backoff.Next(prepare.MaxBackoff))
			written = &v1.RepositoryStatus{Status: written.Status} // The write may have landed.
			r.dirty.Raise()
			continue
		}
		written, backoff, logged = status, kube.Backoff{}, ""
	}
}
