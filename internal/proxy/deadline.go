package proxy

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline is that of a socket's reads, or of its writes.
//
// One request moves its deadlines about ten times, and they almost never pass. So the runtime's
// timer is moved only if it would fire too late. If it fires too early, the wait simply goes on.
type deadline struct {
	// setTimer is SetReadDeadline or SetWriteDeadline of package net.
	setTimer func(time.Time) error

	mu sync.Mutex
	// wanted is the deadline, and timer is what the runtime was last told. Zero means none.
	wanted, timer time.Time
	waiting       bool
}

func (d *deadline) set(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wanted = t; d.waiting && d.timerIsLate() {
		d.moveTimer()
	}
}

// bound calls wait, which the runtime's timer can end, until it returns for another reason or
// the deadline has really passed. Only one goroutine can wait at a time.
func (d *deadline) bound(wait func() error) error {
	defer d.endWait()
	for hasFired := false; d.beginWait(hasFired); hasFired = true {
		if err := wait(); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}

// beginWait reports whether there is time left. With exact, the timer will not fire early.
func (d *deadline) beginWait(exact bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hasPassed(d.wanted) {
		return false
	}
	if d.waiting = true; exact || d.timerIsLate() {
		d.moveTimer()
	}
	return true
}

func (d *deadline) endWait() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = false
}

func (d *deadline) isOver() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return hasPassed(d.wanted)
}

func (d *deadline) timerIsLate() bool {
	return !d.wanted.IsZero() && (d.timer.IsZero() || d.timer.After(d.wanted))
}

func (d *deadline) moveTimer() {
	d.timer = d.wanted
	_ = d.setTimer(d.timer) // It fails only if the socket is closed, and then so does the wait.
}

func hasPassed(t time.Time) bool { return !t.IsZero() && time.Until(t) <= 0 }
