package queue

import (
	"context"
	"sync"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
)

// callers keeps a caller running for each function that may have asynchronous calls.
type callers struct {
	queue  *queue
	raised kube.Signal

	mu sync.Mutex
	// woken has the functions that need a caller. The value says whether theirs has started.
	woken map[protocol.Owner]bool
}

// wake makes sure that a function has a caller. It never blocks.
func (c *callers) wake(owner protocol.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.woken[owner]; !ok {
		c.woken[owner] = false
		c.raised.Raise()
	}
}

// run starts callers until ctx ends, and then waits for them.
func (c *callers) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.raised:
		}
		c.mu.Lock()
		for owner, started := range c.woken {
			if started {
				continue
			}
			c.woken[owner] = true
			running.Go(func() {
				c.queue.newCaller(owner).run(ctx)
				// A call that came just as the caller left is found by the next sweep.
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.woken, owner)
			})
		}
		c.mu.Unlock()
	}
}
