package timer

import (
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/specs/schedule"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// lateLimit is how long after its time a tick can still start.
	lateLimit = 15 * time.Minute
	// maxCounted bounds the work of counting the ticks of one outage.
	maxCounted = 100_000
)

// The results of a run. Missed is only in the metric.
const (
	running     = "Running"
	succeeded   = "Succeeded"
	failed      = "Failed"
	interrupted = "Interrupted"
	missed      = "Missed"
)

// record is all that is remembered about a trigger. Its methods do no I/O, and
// change nothing that it points to.
type record struct {
	// Cron and TimeZone are the schedule that began at Anchor.
	Cron     string    `json:"cron"`
	TimeZone string    `json:"timeZone,omitempty"`
	Anchor   time.Time `json:"anchor"`
	// Paused is set while the trigger is suspended or removed.
	Paused bool `json:"paused,omitempty"`
	// Claimed never goes back. No tick up to it may start.
	Claimed time.Time    `json:"claimed"`
	Missed  int64        `json:"missed,omitempty"`
	LastRun *v1.TimerRun `json:"lastRun,omitempty"`
	Open    []openRun    `json:"open,omitempty"`
	// Owner is for listing an open run whose trigger has gone.
	Owner protocol.Owner `json:"owner,omitzero"`
}

// follow takes in a spec. A new schedule, or one that is resumed, has no ticks
// before now. Any other edit changes nothing.
func (r *record) follow(spec *v1.TimeTriggerSpec, now time.Time) {
	edited := r.Cron != spec.Cron || r.TimeZone != spec.TimeZone
	if edited {
		r.Cron, r.TimeZone, r.Anchor = spec.Cron, spec.TimeZone, now
	}
	if (edited || r.Paused && !spec.Suspend) && now.After(r.Claimed) {
		r.Claimed = now
	}
	r.Paused = spec.Suspend
}

// next returns the first tick that is not claimed, or the zero time.
func (r *record) next(s *schedule.Schedule) time.Time {
	if r.Paused || s == nil {
		return time.Time{}
	}
	return s.Next(r.Claimed, r.Anchor)
}

// claim takes every tick that is due. It returns the latest, if that may start,
// and counts the others as missed.
func (r *record) claim(s *schedule.Schedule, mayStart bool, now time.Time) (tick time.Time, ok bool) {
	var due int64
	for next := r.next(s); !next.IsZero() && !next.After(now); next = r.next(s) {
		tick, r.Claimed = next, next
		if due++; due == maxCounted && now.Sub(next) > lateLimit {
			r.Claimed = now.Add(-lateLimit)
		}
	}
	if ok = due > 0 && mayStart && now.Sub(tick) <= lateLimit; ok {
		due--
	}
	r.Missed += due
	return tick, ok
}
