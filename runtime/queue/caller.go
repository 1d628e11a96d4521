package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	"gitfn.dev/gitfn/runtime/queue/internal/backlog"
)

const (
	// idleTime is how long a caller waits for calls before it leaves.
	idleTime = 30 * time.Second
	// readAhead is how many Batches are fetched before their turn.
	readAhead = 2
	// heldBytes bounds the calls that one caller has in memory, most of which would be waiting
	// for a retry. Each counts callCost besides its size, which makes about 2,000 small ones.
	heldBytes = 32 << 20
	callCost  = 16 << 10
	// saveDelay lets changes to a Batch's progress gather. A quick Batch is saved only once.
	saveDelay = 50 * time.Millisecond
	// whole is the size of a semaphore of which each call takes a share, so that a commit can change how many fit.
	whole = 1 << 30
)

// caller delivers one function's asynchronous calls, and its failed work that is retried.
type caller struct {
	*queue
	resolver resolver
	owner    protocol.Owner
	// room has a place for each call that has begun, unless it waits for a retry.
	// calls bounds those in flight, and oneByOne those of triggers that allow no overlap.
	room, calls, oneByOne, memory *semaphore.Weighted
	// holding counts the Batches that are not acknowledged yet.
	holding atomic.Int64
	tasks   sync.WaitGroup
	blocked atomic.Bool
}

func (q *queue) newCaller(owner protocol.Owner) *caller {
	return &caller{
		queue: q, owner: owner, resolver: resolver{owner: owner},
		room: semaphore.NewWeighted(whole), calls: semaphore.NewWeighted(whole),
		oneByOne: semaphore.NewWeighted(whole), memory: semaphore.NewWeighted(heldBytes),
	}
}

// run returns once there has been nothing to do for a while, or after ctx has ended.
func (c *caller) run(ctx context.Context) {
	defer c.tasks.Wait()
	batches := make(chan *heldBatch, readAhead)
	defer close(batches)
	c.tasks.Go(func() {
		for batch := range batches {
			c.begin(ctx, batch)
		}
	})
	for backoff := (kube.Backoff{}); ; {
		err := c.read(ctx, batches)
		if err == nil || ctx.Err() != nil {
			return
		}
		c.report(err)
		kube.Sleep(ctx, backoff.Next(maxPause))
	}
}

// read passes Batches on. It returns nil once the caller is idle.
func (c *caller) read(ctx context.Context, batches chan<- *heldBatch) error {
	if c.own.state.Load() == nil {
		return errStarting
	}
	opening, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	link, err := c.own.connect(opening)
	if err != nil {
		return err
	}
	reader, err := link.work.Of(c.owner).Read(opening, c.own.embedded() && c.holding.Load() == 0)
	for err == nil && ctx.Err() == nil {
		var batch *backlog.Batch
		if batch, err = reader.Next(ctx, idleTime); batch != nil {
			batches <- c.hold(ctx, batch)
		} else if c.holding.Load() == 0 {
			break
		}
	}
	return err
}

var errStarting = errors.New("it is not known yet what is live")

// report logs the start of each time in which calls are held up. A nil error ends one.
func (c *caller) report(err error) {
	if errors.Is(err, errStarting) {
		return
	}
	if wasBlocked := c.blocked.Swap(err != nil); err != nil && !wasBlocked {
		c.log.Warn("asynchronous calls are held up, and gitfn will keep trying", "function", c.owner.Key(), "error", err)
	}
}

// heldBatch is a Batch whose calls are under way here.
type heldBatch struct {
	*backlog.Batch
	// mu guards the Batch's Progress.
	mu      sync.Mutex
	changed kube.Signal
	// left counts the calls that have yet to end or stop. stopped is closed at 0, and saved after that.
	left           atomic.Int64
	stopped, saved chan struct{}
	// bytes is what it has taken of the caller's memory, without callCost.
	bytes int64
}

// hold keeps a Batch from other replicas and saves its progress, until all of its calls have ended or stopped.
func (c *caller) hold(ctx context.Context, batch *backlog.Batch) *heldBatch {
	h := &heldBatch{Batch: batch, changed: kube.NewSignal(), stopped: make(chan struct{}), saved: make(chan struct{})}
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
	return !slices.ContainsFunc(progress, func(p trigger.Progress) bool { return !p.Ended() }), h.Save(ctx, progress)
}

// settle acknowledges a Batch whose calls have all ended, and gives any other back.
func (c *caller) settle(ctx context.Context, h *heldBatch) {
	defer c.memory.Release(h.bytes)
	ended, err := h.save(ctx)
	// What has succeeded would otherwise be repeated because of a short outage of the broker.
	for deadline := time.Now().Add(backlog.AckWait); err != nil && time.Now().Before(deadline) && kube.Sleep(ctx, time.Second); {
		ended, err = h.save(ctx)
	}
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

// begin starts a Batch's calls in order, each as soon as there is room.
func (c *caller) begin(ctx context.Context, h *heldBatch) {
	defer h.leave()
	// It leaves room for the calls' own cost, or they would wait for their own Batch.
	if bytes := min(int64(len(h.Data())), heldBytes/2); c.memory.Acquire(ctx, bytes) == nil {
		h.bytes = bytes
	}
	for i, work := range h.Calls {
		from, share := h.Progress[i], c.resolver.resolve(c.own.state.Load(), work).share()
		if from.Ended() || c.memory.Acquire(ctx, callCost) != nil || c.room.Acquire(ctx, share) != nil {
			h.leave()
			continue
		}
		c.tasks.Go(func() {
			defer c.memory.Release(callCost)
			stepAside := sync.OnceFunc(func() { c.room.Release(share) })
			defer stepAside()
			h.record(i, c.deliver(ctx, work, from, func(p trigger.Progress) {
				if h.record(i, p); p.Phase == trigger.Waiting {
					stepAside()
				}
			}))
			// Keeping the place until then bounds how many calls have ended unrecorded, and would be repeated after a kill.
			if h.leave() {
				<-h.saved
			}
		})
	}
}

func (c *caller) deliver(ctx context.Context, work protocol.Work, from trigger.Progress, changed func(trigger.Progress)) trigger.Progress {
	resolve := func() destination { return c.resolver.resolve(c.own.state.Load(), work) }
	to := resolve()
	delivery := trigger.Delivery{
		Plan: func() trigger.Plan { return resolve().plan(work) }, From: from,
		Slots: c.calls, Weight: to.share(), Changed: changed, Blocked: c.report,
		GiveUp: func(ctx context.Context, failure protocol.Failure) error {
			failure.Owner = c.owner
			return c.fail(ctx, failure, false)
		},
	}
	if to.oneByOne {
		delivery.Slots, delivery.Weight = c.oneByOne, whole
	}
	if to.responds {
		delivery.Keep, delivery.Answered = protocol.MaxMessage+1, func(ctx, inFlight context.Context, answer trigger.Answer) error {
			if w, ok := c.frame.Worker(to.trigger); ok {
				if d := w.current.Load(); d != nil {
					return d.respond(ctx, inFlight, retriedMessage(work), answer)
				}
			}
			return errors.New("the trigger is not connected to the broker of its responseTopic")
		}
	}
	progress := c.loop.Deliver(ctx, delivery)
	switch progress.Phase {
	case trigger.Succeeded:
		c.countCall(c.owner, protocol.CallSucceeded)
	case trigger.Failed:
		c.countCall(c.owner, protocol.CallFailed)
	}
	return progress
}

func (q *queue) countCall(owner protocol.Owner, result string) {
	q.asyncCalls.WithLabelValues(owner.Namespace, owner.Key().Name, result).Inc()
}
