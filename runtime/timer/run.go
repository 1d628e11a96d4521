package timer

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxRetryPause bounds the pause before a retry, which doubles from a second.
const maxRetryPause = 5 * time.Minute

var errStopping = wire.Errorf(http.StatusServiceUnavailable, "the timer is stopping; try again")

func errRunning(key types.NamespacedName) error {
	return wire.Errorf(http.StatusConflict,
		"TimeTrigger %s is still running; wait for that run, or set concurrencyPolicy: Allow",
		key)
}

func errFull(key types.NamespacedName) error {
	return wire.Errorf(http.StatusConflict,
		"TimeTrigger %s has its limit of %d runs that go on or wait to be listed as failed; see its status",
		key, maxOpen)
}

// request asks for a run outside the schedule. It is buffered, for its one reply.
type request chan reply

type reply struct {
	run v1.TimerRun
	err error
}

// refuse does nothing to a nil request.
func (r request) refuse(err error) {
	if r != nil {
		r <- reply{err: err}
	}
}

// runNow asks the worker for a run, and waits for its end.
func (w *worker) runNow(ctx context.Context) (v1.TimerRun, error) {
	asked := make(request, 1)
	select {
	case w.requests <- asked:
	case <-w.done:
		return v1.TimerRun{}, errStopping
	case <-ctx.Done():
		return v1.TimerRun{}, ctx.Err()
	}
	select {
	case r := <-asked:
		return r.run, r.err
	case <-ctx.Done():
		return v1.TimerRun{}, ctx.Err()
	}
}

// localRun is a run that was started here.
type localRun struct {
	progress trigger.Progress
	// returned says that its goroutine has ended.
	returned bool
	// counted says that the metric has its result.
	counted bool
	// waiter is who asked for it, if anybody did and still waits.
	waiter request
}

// runUpdate is what a run's goroutine tells its worker.
type runUpdate struct {
	run openRun
	// returned says that the goroutine ends, and unlisted that the list of failed work does not
	// take the run just now.
	returned, unlisted bool
	// recorded is closed once the worker has tried to write it down.
	recorded chan struct{}
}

// busy counts the runs whose goroutines have not ended.
func (w *worker) busy() (n int) {
	for _, run := range w.runs {
		if !run.returned {
			n++
		}
	}
	return n
}

// start begins a run that this worker has claimed or taken over.
func (w *worker) start(ctx context.Context, run openRun, owner protocol.Owner) {
	w.runs[run.ID] = &localRun{progress: run.Progress, counted: !run.goesOn()}
	from := run.Progress
	if from.Phase == trigger.Calling {
		from.Phase = trigger.Waiting // The claim says Calling ahead of the first call.
	}
	tell := func(n runUpdate) {
		n.run, n.recorded = run, make(chan struct{})
		w.progress <- n
		<-n.recorded
	}
	var unlisted bool
	delivery := trigger.Delivery{
		Plan: func() trigger.Plan { return w.planCall(run.ID, owner) }, From: from,
		AtMostOnce: true, MaxPause: maxRetryPause,
		// A call waits until it is on record, so that no crash can lead to more attempts than
		// retries allows.
		Changed: func(progress trigger.Progress) {
			if progress != run.Progress && !progress.Ended() {
				run.Progress = progress
				tell(runUpdate{})
			}
		},
		Blocked: func(err error) {
			if w.reportBlocked(run.ID, err); err != nil && !run.goesOn() && !unlisted {
				unlisted = true
				tell(runUpdate{unlisted: true})
			}
		},
	}
	go func() {
		run.Progress = w.loop.Deliver(ctx, delivery)
		tell(runUpdate{returned: true})
	}()
}

// reportBlocked logs when runs begin to be held up, and not again until that has passed.
func (w *worker) reportBlocked(id string, err error) {
	if wasBlocked := w.blocked.Swap(err != nil); err != nil && !wasBlocked {
		w.log.Warn("a timer's run is held up, and will keep trying",
			"trigger", w.handle.Key, "run", id, "error", err)
	}
}

// applyUpdate takes in how far a run has come.
func (w *worker) applyUpdate(n runUpdate) event {
	local := w.runs[n.run.ID]
	local.progress, local.returned = n.run.Progress, n.returned
	e := event{recorded: n.recorded}
	if n.returned {
		n.run.Holder = ""
	}
	status := n.run.status()
	if !n.run.goesOn() && !local.counted {
		local.counted = true
		w.counter(status.Result).Inc()
		if status.Result != succeeded {
			w.log.Warn("a timer's run did not succeed",
				"trigger", w.handle.Key, "run", status.ID, "result", status.Result, "error", status.Message)
		}
	}
	// Whoever hears of a failure should find it in the list, unless that is out of reach.
	if n.returned || n.unlisted {
		e.ended, e.waiter, local.waiter = *status, local.waiter, nil
	}
	return e
}

// planCall goes by the trigger as it is now, so that a commit can end the retries.
func (w *worker) planCall(id string, owner protocol.Owner) trigger.Plan {
	name, _, _ := strings.Cut(w.handle.Key.Name, "@")
	plan := trigger.Plan{Target: w.handle.Target(), Work: protocol.Work{
		ID: id, Kind: protocol.TimerKind, Trigger: name,
		Request: protocol.Request{
			Method: http.MethodPost, Path: "/", Header: http.Header{"X-Fission-Timer-Name": {name}},
		},
	}}
	t, live := w.handle.Trigger()
	if t == nil {
		plan.Owner, plan.Gone = owner, errors.New("its trigger was removed while gitfn was down")
		return plan
	}
	request := &plan.Work.Request
	request.Method, request.Path = cmp.Or(t.Spec.Method, request.Method), cmp.Or(t.Spec.Path, request.Path)
	if live {
		plan.Work.Retries = int(t.Spec.Retries)
	}
	return plan
}
