package timer

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/retry"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// maxSleep bounds how late a tick is after the machine has slept or its clock was set.
	maxSleep = 30 * time.Second
	// apiTimeout bounds one step's calls to the API server, and maxPause the wait after a failure.
	apiTimeout = 10 * time.Second
	maxPause   = 10 * time.Second
)

// worker looks after one trigger. Its state belongs to the goroutine of Run.
type worker struct {
	*timer
	handle *trigger.Handle[*v1.TimeTrigger]
	// self tells this worker from all others, in any process.
	self string

	// recreated is raised when the trigger's object is new, and so has no status.
	recreated loop.Signal
	requests  chan request
	progress  chan runUpdate
	done      chan struct{}
	blocked   atomic.Bool

	// runs holds, by ID, those that were started here, until the record says that they have
	// ended or stopped.
	runs map[string]*localRun
	// absentSince is when the trigger was first found gone.
	absentSince time.Time
	// reported is the patch that last went to the trigger's status.
	reported []byte
}

func (t *timer) newWorker(handle *trigger.Handle[*v1.TimeTrigger]) *worker {
	return &worker{
		timer: t, handle: handle, self: rand.Text(), runs: map[string]*localRun{},
		recreated: loop.NewSignal(), requests: make(chan request), progress: make(chan runUpdate),
		done: make(chan struct{}),
	}
}

// Run implements trigger.Worker.
func (w *worker) Run(ctx context.Context) {
	defer close(w.done)
	var backoff loop.Backoff
	var e event
	for {
		wake, finished, err := w.step(ctx, e.request)
		e.answer()
		if err == nil {
			backoff.Reset()
		} else {
			if backoff == (loop.Backoff{}) {
				w.log.Warn("a timer cannot use the API server, and will keep trying",
					"trigger", w.handle.Key, "error", err)
			}
			wake = earliest(wake, time.Now().Add(backoff.Next(maxPause)))
		}
		if finished {
			w.results.DeletePartialMatch(prometheus.Labels{
				"namespace": w.handle.Key.Namespace, "trigger": w.handle.Key.Name,
			})
			return
		}
		var ok bool
		if e, ok = w.wait(ctx, wake); !ok {
			return
		}
	}
}

// event is what the next step has to do besides its routine.
type event struct {
	// request asks for a run now.
	request request
	// ended is a run that waiter gets once the step has recorded it.
	ended  v1.TimerRun
	waiter request
	// recorded, if set, is closed after the step.
	recorded chan struct{}
}

func (e event) answer() {
	if e.recorded != nil {
		close(e.recorded)
	}
	if e.waiter != nil {
		e.waiter <- reply{run: e.ended}
	}
}

// wait returns when a step is due, at wake at the latest, unless that is zero.
// It returns false once ctx has ended and no run is in flight.
func (w *worker) wait(ctx context.Context, wake time.Time) (event, bool) {
	for {
		stop := ctx.Done()
		if w.busy() > 0 {
			stop = nil
		}
		// Timers run on a clock that stands still while the machine sleeps.
		pause := maxSleep
		if !wake.IsZero() {
			pause = min(pause, time.Until(wake.Round(0)))
		}
		select {
		case <-stop:
			return event{}, false
		case r := <-w.requests:
			return event{request: r}, true
		case n := <-w.progress:
			return w.applyUpdate(n), true
		case <-w.recreated:
			w.reported = nil
		case <-w.handle.Changed:
		case <-time.After(pause):
			if wake.IsZero() || time.Now().Before(wake.Round(0)) {
				continue
			}
		}
		return event{}, true
	}
}

// step brings the record up to now, starts the run that this claims, if any, and
// updates the status. It returns when the next step is due, and whether the
// trigger is gone and tidied up after.
func (w *worker) step(ctx context.Context, asked request) (wake time.Time, finished bool, err error) {
	// A write that a shutdown cut off could claim a tick that then never ran.
	api, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	var p plan
	var before record
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		lease, stored, err := readLease(api, w.cluster, w.handle.Key)
		if err != nil {
			return err
		}
		before, p = stored, w.plan(stored, asked != nil, ctx.Err() != nil, time.Now().UTC())
		switch {
		case p.finished:
			return lease.delete(api)
		case p.encode() != stored.encode():
			return lease.write(api, p.record)
		}
		return nil
	})
	if err != nil {
		asked.refuse(fmt.Errorf("claim the run: %w", err))
		return time.Time{}, false, err
	}
	w.countMissed(p.Missed - before.Missed)
	if p.refusal != nil {
		asked.refuse(p.refusal)
		asked = nil
	}
	maps.DeleteFunc(w.runs, func(_ string, run *localRun) bool { return run.returned })
	// This also starts the run of an earlier write that seemed to fail, but had gone through.
	for _, run := range p.Open {
		if run.Holder == w.self && w.runs[run.ID] == nil {
			w.start(ctx, run, p.Owner)
		}
	}
	if asked != nil {
		w.runs[p.LastRun.ID].waiter = asked
	}
	if p.finished {
		return time.Time{}, true, nil
	}
	return p.wake, false, w.report(api, p)
}

// countMissed tells of ticks that never ran.
func (w *worker) countMissed(ticks int64) {
	if ticks > 0 {
		w.counter(missed).Add(float64(ticks))
		if w.busy() == 0 {
			w.log.Warn("a timer missed ticks while it was down", "trigger", w.handle.Key, "ticks", ticks)
		}
	}
}

func (w *worker) counter(result string) prometheus.Counter {
	return w.results.WithLabelValues(w.handle.Key.Namespace, w.handle.Key.Name, result)
}
