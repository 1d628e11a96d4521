package pool

import "time"

// alarm calls a function at a time that can be moved.
type alarm struct {
	timer *time.Timer
	at    time.Time
}

// set moves the alarm, or with the zero time stops it. ring must do the same on each call.
func (a *alarm) set(at time.Time, ring func()) {
	switch {
	case at.Equal(a.at):
	case at.IsZero():
		a.timer.Stop()
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(at), ring)
	default:
		a.timer.Reset(time.Until(at))
	}
	a.at = at
}
