package history

import (
	"slices"
	"time"
)

// repeatWindow is how long after an attempt has begun a fault can still cause it to be repeated.
// gitfn promises one second from the attempt's end, and the other second is for the attempt itself.
const repeatWindow = 2 * time.Second

// acceptedWork holds all work to one of two ends: a success, or an entry in the list of failed work.
func (c *checker) acceptedWork() {
	if c.Settled {
		for _, work := range c.Unfinished() {
			c.breach(Accepted, "accepted work has neither succeeded nor been listed as failed", append([]Event{work}, events(c.runsNamed(work.ID))...)...)
		}
	}
	// Without this, a gitfn that listed everything would pass. A timer's run is different:
	// it is never repeated unasked, so any fault can put it on the list.
	for _, listed := range c.Failed {
		ran := c.runsNamed(listed.ID)
		if listed.Kind != Tick && !slices.ContainsFunc(ran, func(run Run) bool { return run.Spoiled }) {
			c.breach(Accepted, "work was given up, though its function never failed it", append(events(ran), listed)...)
		}
	}
	for _, ran := range c.runsOf(AsyncCall) {
		for i, again := range ran[1:] {
			before := ran[i]
			if !before.Spoiled && !slices.ContainsFunc(c.Faults, func(f Fault) bool { return f.repeats(before, again) }) {
				c.breach(Accepted, "an asynchronous call came again, though no fault hit its attempt", before, again)
			}
		}
	}
}

// repeats reports whether a fault can have kept gitfn from recording that an attempt had succeeded.
func (f Fault) repeats(attempt, again Run) bool {
	hit := f.LosesAttempts || f.Instance != "" && f.Instance == attempt.Instance
	return hit && f.Began <= again.At && f.overlaps(Span{attempt.At, attempt.At + repeatWindow})
}

func (c *checker) runsNamed(id string) (runs []Run) {
	for _, run := range c.Runs {
		if run.ID == id {
			runs = append(runs, run)
		}
	}
	return runs
}

// Unfinished returns the work that has neither succeeded nor been listed as failed.
// A timer's run counts as accepted once its function has been called.
func (h *History) Unfinished() []Work {
	accepted, ended := slices.Clone(h.Accepted), map[string]bool{}
	for _, run := range h.Runs {
		if !run.Spoiled {
			ended[run.ID] = true
		} else if run.Kind == Tick {
			accepted = append(accepted, Work{Moment: run.Moment, Kind: Tick, ID: run.ID})
		}
	}
	for _, listed := range h.Failed {
		ended[listed.ID] = true
	}
	return slices.DeleteFunc(accepted, func(work Work) bool { return ended[work.ID] })
}
