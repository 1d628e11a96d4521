package balancer

import (
	"context"
	"slices"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
)

// apply takes in one message from poolmgr.
func (b *Balancer) apply(update protocol.PoolUpdate) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if update.Full {
		listed := make(map[string]bool, len(update.Versions))
		for _, instances := range update.Versions {
			listed[instances.Version] = true
		}
		for name, v := range b.versions {
			// An instance may have seemed dead because of a network failure that has now ended.
			for _, i := range v.instances {
				i.dead = false
			}
			if !listed[name] {
				b.setInstances(v, protocol.Instances{})
			}
		}
		// poolmgr may have restarted, and then does not know of the waiting requests.
		b.urgent.Raise()
	}
	for _, instances := range update.Versions {
		b.setInstances(b.version(instances.Version), instances)
	}
}

func (b *Balancer) setInstances(v *version, now protocol.Instances) {
	for _, i := range v.instances {
		if !slices.ContainsFunc(now.Ready, func(ready protocol.Instance) bool { return ready.ID == i.id }) {
			i.withdrawn = true
			i.upstream.Retire()
		}
	}
	for _, ready := range now.Ready {
		if !slices.ContainsFunc(v.instances, func(i *instance) bool { return i.id == ready.ID && !i.withdrawn }) {
			v.instances = append(v.instances, &instance{
				id:          ready.ID,
				listed:      time.Now(),
				startup:     ready.Startup,
				concurrency: ready.Concurrency,
				takesAhead:  ready.TakesAhead,
				upstream:    proxy.NewUpstream(ready),
			})
		}
	}
	v.reported = 0
	v.dispatch()
	if now.Failure != "" && v.queue.Len() > 0 {
		b.log.Warn("requests failed because their function could not start",
			"version", v.name, "requests", v.queue.Len(), "cause", now.Failure)
		for v.queue.Len() > 0 {
			w := v.queue.Remove(v.queue.Front()).(*waiter)
			w.err = &StartError{Cause: now.Failure}
			close(w.done)
		}
	}
	b.tidy(v)
}

// Informed is closed once the Balancer has had a list from poolmgr.
func (b *Balancer) Informed() <-chan struct{} { return b.informed }

// watch follows poolmgr's list of instances, and reconnects whenever the stream breaks.
func (b *Balancer) watch(ctx context.Context, pool protocol.Pool) {
	inform := sync.OnceFunc(func() { close(b.informed) })
	var backoff loop.Backoff
	for {
		err := pool.Watch(ctx, func(update protocol.PoolUpdate) {
			backoff.Reset()
			b.apply(update)
			inform()
		})
		if !loop.Sleep(ctx, backoff.Next(maxReconnectPause)) {
			return
		}
		b.log.Debug("poolmgr is away; keeping its last list of instances", "error", err)
		b.retryLost()
	}
}

// retryLost puts dead and overdue instances back in use, if their version has no others. While
// poolmgr cannot be reached, nothing can replace them, and one slow request or a network failure
// must not stop a function for all that time.
func (b *Balancer) retryLost() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for v := range b.active {
		if !slices.ContainsFunc(v.instances, (*instance).serves) {
			for _, i := range v.instances {
				i.dead, i.overdue = false, false
			}
			v.dispatch()
		}
	}
}
