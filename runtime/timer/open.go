package timer

import (
	"fmt"
	"slices"
	"time"

	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// A worker renews its hold on each of its runs. One that stops doing so is taken for dead.
	renewEvery = 5 * time.Second
	holdFor    = 15 * time.Second
	// maxOpen bounds the open runs of one trigger, and so its Lease. At the bound, ticks are
	// missed.
	maxOpen = 500
	// To keep the Lease small, only the first wholeErrors runs store their whole error. The
	// others store shortError characters of it.
	wholeErrors, shortError = 20, 60
)

// openRun is a run that has neither succeeded nor been listed as failed. It has all that another
// worker needs to go on with it.
type openRun struct {
	ID       string           `json:"id"`
	Time     time.Time        `json:"time"`
	Progress trigger.Progress `json:"progress"`
	// Holder is the worker that has the run. It is empty once that has let it go.
	Holder  string    `json:"holder,omitempty"`
	Renewed time.Time `json:"renewed,omitzero"`
}

// goesOn reports whether the run may still call its function.
func (o openRun) goesOn() bool { return o.Progress.Phase < trigger.GivingUp }

// status returns the run as its trigger's status shows it.
func (o openRun) status() *v1.TimerRun {
	p := o.Progress
	run := &v1.TimerRun{ID: o.ID, Result: running, Attempts: int32(p.Attempts), Message: p.Error}
	run.Time.Time = o.Time
	switch {
	case p.Phase == trigger.Succeeded:
		run.Result = succeeded
	case !o.goesOn() && !p.Cut:
		run.Result = failed
	case !o.goesOn() || o.Holder == "":
		run.Result = interrupted
	}
	return run
}

// put stores a run's state, or forgets one that has ended.
func (r *record) put(run openRun) {
	if r.LastRun != nil && r.LastRun.ID == run.ID {
		r.LastRun = run.status()
	}
	i := slices.IndexFunc(r.Open, func(other openRun) bool { return other.ID == run.ID })
	switch r.Open = slices.Clone(r.Open); {
	case i >= 0 && run.Progress.Ended():
		r.Open = slices.Delete(r.Open, i, i+1)
	case i >= 0:
		if i >= wholeErrors {
			run.Progress.Error = fmt.Sprintf("%.*s", shortError, run.Progress.Error)
		}
		r.Open[i] = run
	}
}

// begin gives a new run to the worker self. From here on its first call counts as made.
func (r *record) begin(id string, due time.Time, self string, now time.Time) {
	run := openRun{
		ID: id, Time: due, Holder: self, Renewed: now,
		Progress: trigger.Progress{Phase: trigger.Calling},
	}
	r.LastRun, r.Open = run.status(), append(slices.Clone(r.Open), run)
}
