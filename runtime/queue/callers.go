package queue

import (
	"context"
	"sync"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
)

// callers keeps a caller running for each function that may have asynchronous calls.
type callers struct {
	queue  *queue
	raised loop.Signal

	running loop.Workers[protocol.Owner, struct{}]

	mu sync.Mutex
	// woken has the functions for which run has yet to start a caller.
	woken map[protocol.Owner]bool
}

// wake makes sure that a function has a caller. It never blocks.
func (c *callers) wake(owner protocol.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, running := c.running.Get(owner); !running {
		c.woken[owner] = true
		c.raised.Raise()
	}
}

// run starts callers until ctx ends, and then waits for them.
func (c *callers) run(ctx context.Context) {
	defer c.running.Wait()
	loop.Reconcile(ctx, c.raised, maxPause, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for owner := range c.woken {
			c.running.Start(ctx, owner, struct{}{}, func(ctx context.Context) {
				c.queue.newCaller(owner).run(ctx)
				// A call that came just as the caller left is found by the next sweep.
				c.running.Stop(owner)
			})
		}
		clear(c.woken)
		return nil
	})
}
