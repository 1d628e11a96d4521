package timer

import (
	"crypto/rand"
	"slices"
	"time"

	"gitfn.dev/gitfn/specs/schedule"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// goneAfter is how long a trigger can be absent, as when it changes owner, and lose nothing.
const goneAfter = 10 * time.Second

// plan is a record as it should be, and what follows from it.
type plan struct {
	record
	// nextRun and wake are zero for never.
	nextRun, wake time.Time
	// refusal says why a run that was asked for does not start.
	refusal error
	// finished says that the Lease should go.
	finished bool
}

func (w *worker) plan(stored record, asked, stopping bool, now time.Time) plan {
	p := plan{record: stored}
	t, live := w.handle.Trigger()
	// While it is not known whether the trigger exists, it is not known whether a run has
	// retries left.
	w.planOpen(&p, !stopping && (live || w.handle.Gone()), now)
	if live {
		w.absentSince = time.Time{}
		w.planLive(&p, &t.Spec, asked, stopping, now)
	} else {
		w.planAbsent(&p, now)
	}
	for _, run := range p.Open {
		if run.Holder == w.self {
			p.wake = earliest(p.wake, run.Renewed.Add(renewEvery))
		} else if lapses := run.Renewed.Add(holdFor); lapses.After(now) {
			// Its holder may also let it go before then.
			p.wake = earliest(p.wake, earliest(lapses, now.Add(renewEvery)))
		}
	}
	return p
}

// planOpen records how far this worker's runs have come, and with mayAdopt takes over those that
// have no worker.
func (w *worker) planOpen(p *plan, mayAdopt bool, now time.Time) {
	for _, run := range p.Open {
		mine, started := w.runs[run.ID]
		switch {
		case started && mine.returned:
			run.Progress, run.Holder, run.Renewed = mine.progress, "", time.Time{}
		case started:
			run.Progress = mine.progress
			// Another replica may have taken this one for dead.
			if run.Holder != w.self || now.Sub(run.Renewed) >= renewEvery {
				run.Holder, run.Renewed = w.self, now
			}
		case run.Holder != w.self && mayAdopt && now.Sub(run.Renewed) >= holdFor:
			run.Holder, run.Renewed = w.self, now
			run.Progress = run.Progress.Resumed(true)
		default:
			continue
		}
		p.put(run)
	}
}

func (w *worker) planLive(p *plan, spec *v1.TimeTriggerSpec, asked, stopping bool, now time.Time) {
	// The view has only valid triggers. One that was not would never tick.
	s, _ := schedule.Parse(spec.Cron, spec.TimeZone)
	p.follow(spec, now)
	p.Owner = w.handle.Target().Owner
	forbid := spec.ConcurrencyPolicy != v1.Allow
	var here, elsewhere bool
	for _, run := range p.Open {
		here = here || run.goesOn() && run.Holder == w.self
		// If another replica holds a run, leave the ticks to it. Should it be dead, the latest
		// tick runs late and is not missed.
		elsewhere = elsewhere || run.goesOn() && run.Holder != w.self
	}
	// Likewise keep a tick while a run that has no retries left is about to end.
	elsewhere = elsewhere || slices.ContainsFunc(p.Open, func(run openRun) bool {
		return run.goesOn() && run.Progress.Failures > int(spec.Retries)
	})
	forbidden, full := forbid && (here || elsewhere), len(p.Open) >= maxOpen

	switch {
	case stopping:
		p.refusal = errStopping
	case asked && full:
		p.refusal = errFull(w.handle.Key)
	case asked && forbidden:
		p.refusal = errRunning(w.handle.Key)
	case asked:
		p.begin("manual-"+rand.Text(), now, w.self, now)
	case !forbid || !elsewhere:
		if tick, ok := p.claim(s, !forbidden && !full, now); ok {
			p.begin(tick.Format("20060102T150405Z")+"-"+digest(w.handle.Key)[:12], tick, w.self, now)
		}
	}
	p.nextRun = p.next(s)
	if !stopping {
		p.wake = p.nextRun
	}
	if forbid && elsewhere && !p.wake.IsZero() && !p.wake.After(now) {
		// The holder may let go at any moment, and may be about to stop.
		p.wake = now.Add(time.Second)
	}
}

func (w *worker) planAbsent(p *plan, now time.Time) {
	p.refusal = errNotLive(w.handle.Key)
	if w.absentSince.IsZero() || !w.handle.Gone() {
		w.absentSince = now
	}
	if gone := w.absentSince.Add(goneAfter); now.Before(gone) {
		p.wake = gone
		return
	}
	p.Paused = true
	p.finished = len(p.Open) == 0 && w.busy() == 0
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
