package queue

// This file keeps a Batch of asynchronous calls from other replicas while its calls run, and
// saves their progress.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	"gitfn.dev/gitfn/runtime/queue/internal/backlog"
)

// heldBatch is a Batch whose calls are under way here.
type heldBatch struct {
	*backlog.Batch
	// mu guards the Batch's Progress.
	mu      sync.Mutex
	changed loop.Signal
	// left counts the calls that have yet to end or stop. stopped is closed at 0, and saved
	// after that.
	left           atomic.Int64
	stopped, saved chan struct{}
	// bytes is what it has taken of the caller's memory, without callCost.
	bytes int64
}

// hold keeps a Batch from other replicas and saves its progress, until all of its calls have
// ended or stopped.
func (c *caller) hold(ctx context.Context, batch *backlog.Batch) *heldBatch {
	h := &heldBatch{
		Batch: batch, changed: loop.NewSignal(), stopped: make(chan struct{}),
		saved: make(chan struct{}),
	}
	h.left.Store(int64(len(batch.Calls)) + 1) // The one more is for begin.
	c.holding.Add(1)
	c.tasks.Go(func() {
		defer c.holding.Add(-1)
		beat := time.NewTicker(backlog.AckWait / 4)
		defer beat.Stop()
		var due <-chan time.Time
		for {
			select {
			case <-beat.C:
				_ = h.InProgress() // If the server does not hear it, the calls are repeated at worst.
			case <-h.changed:
				if due == nil {
					due = time.After(saveDelay)
				}
			case <-due:
				if _, err := h.save(ctx); err == nil {
					due = nil
				} else {
					due = time.After(time.Second)
				}
			case <-h.stopped:
				c.settle(ctx, h)
				return
			}
		}
	})
	return h
}

// save also reports whether all calls have ended.
func (h *heldBatch) save(ctx context.Context) (ended bool, err error) {
	h.mu.Lock()
	progress := slices.Clone(h.Progress)
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPause)
	defer cancel()
	isOpen := func(p trigger.Progress) bool { return !p.Ended() }
	return !slices.ContainsFunc(progress, isOpen), h.Save(ctx, progress)
}

// settle acknowledges a Batch whose calls have all ended, and gives any other back.
func (c *caller) settle(ctx context.Context, h *heldBatch) {
	defer c.memory.Release(h.bytes)
	// Retry the save, or a short outage of the broker would have successful calls repeated.
	retrying, cancel := context.WithTimeout(ctx, backlog.AckWait)
	defer cancel()
	var ended bool
	err := loop.Retry(retrying, time.Second, func() (err error) {
		ended, err = h.save(ctx)
		return err
	})
	close(h.saved)
	if err != nil || !ended {
		_ = h.Nak() // Otherwise it comes again after AckWait.
		return
	}
	acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPause)
	defer cancel()
	_ = h.DoubleAck(acking) // If it comes again, its progress says that nothing is left to do.
}

// leave counts a call as ended or stopped, and reports whether it was the last.
func (h *heldBatch) leave() (last bool) {
	if last = h.left.Add(-1) == 0; last {
		close(h.stopped)
	}
	return last
}

func (h *heldBatch) record(i int, p trigger.Progress) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Progress[i] = p
	h.changed.Raise()
}
