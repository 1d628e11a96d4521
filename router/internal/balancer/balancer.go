// Package balancer chooses an instance for each request, and makes requests
// wait while there is none.
//
// It follows poolmgr's list of instances, and keeps the last list while poolmgr cannot be
// reached. Choosing an instance makes no call. Use and demand are reported to poolmgr in the
// background, in a protocol.Tap.
// A Balancer is safe for concurrent use.
package balancer

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// The reasons for which a request gets no instance, besides a *StartError.
var (
	ErrQueueFull  = errors.New("too many requests are waiting")
	ErrBusy       = errors.New("no instance became free in time")
	ErrNoInstance = errors.New("no instance started in time")
)

// StartError is poolmgr's report that a version could not be loaded. Its text can come from the
// function's language runtime.
type StartError struct{ Cause string }

func (e *StartError) Error() string { return e.Cause }

// Balancer holds the instances of all versions, and the requests that wait for them.
type Balancer struct {
	maxWaiting int
	log        *slog.Logger
	// urgent asks for a tap now.
	urgent loop.Signal
	// informed is closed after poolmgr's first message.
	informed chan struct{}

	mu sync.Mutex
	// versions holds only those with an instance or a request, so an idle function costs nothing.
	versions map[string]*version
	// active holds the versions that the next tap must look at.
	active map[*version]struct{}
}

type version struct {
	name string
	// instances has the oldest first. A withdrawn one stays until its requests end.
	instances []*instance
	queue     list.List // of *waiter
	active    bool
	// reported is how many requests waited at the last tap. It is reset when the instances
	// change.
	reported int
}

type instance struct {
	id       string
	upstream *proxy.Upstream
	listed   time.Time
	startup  protocol.Startup
	// concurrency is what its code takes at once, or 0 if it has not said.
	concurrency int
	takesAhead  bool
	inFlight    int
	// streaming counts those in flight whose answer has begun. It is atomic to spare each request a lock.
	streaming atomic.Int32
	// used says that a request has been in flight since the last tap.
	used bool
	// withdrawn says that poolmgr no longer lists it.
	withdrawn bool
	// dead says that it refused a connection, and overdue that a request timed out on it.
	dead, overdue bool
	// full says that it had no room a moment ago, as when other routers' requests fill it.
	full bool
}

func (i *instance) serves() bool { return !i.withdrawn && !i.dead && !i.overdue }

// count counts one more request on the instance.
func (i *instance) count() *instance {
	i.inFlight++
	i.used = true
	return i
}

type waiter struct {
	limits     v1.Limits
	canGoAhead bool
	// done is closed once one of instance and err is set.
	done     chan struct{}
	instance *instance
	isAhead  bool
	err      error
}

// New returns a Balancer that lets maxWaiting requests wait for each version.
func New(maxWaiting int, log *slog.Logger) *Balancer {
	return &Balancer{
		maxWaiting: maxWaiting, log: log, urgent: loop.NewSignal(), informed: make(chan struct{}),
		versions: map[string]*version{}, active: map[*version]struct{}{},
	}
}

// Request asks for a Slot on an instance.
type Request struct {
	Version string
	// Limits say how many requests an instance handles at once.
	Limits v1.Limits
	// Deadline ends the wait.
	Deadline time.Time
	// Again puts the request first in the queue, because it had a Slot but could not be sent.
	Again bool
	// CanGoAhead allows a Slot that IsAhead.
	CanGoAhead bool
}

// Acquire returns a Slot on the least busy instance. If all are full it waits, first come first
// served, until one is free or a new one starts.
func (b *Balancer) Acquire(ctx context.Context, req Request) (*Slot, error) {
	b.mu.Lock()
	v := b.version(req.Version)
	b.activate(v)
	if v.queue.Len() == 0 {
		if i := v.take(req.Limits); i != nil {
			b.mu.Unlock()
			return &Slot{balancer: b, version: v, instance: i, acquired: time.Now()}, nil
		}
	}
	w := &waiter{limits: req.Limits, canGoAhead: req.CanGoAhead, done: make(chan struct{})}
	var place *list.Element
	switch {
	case req.Again:
		place = v.queue.PushFront(w)
	case v.queue.Len() < b.maxWaiting:
		place = v.queue.PushBack(w)
	default:
		b.mu.Unlock()
		return nil, ErrQueueFull
	}
	// Report at once only if the queue has grown. A function at its most instances always has
	// requests waiting, and a tap for each would tell poolmgr nothing new.
	if v.queue.Len() > v.reported {
		b.urgent.Raise()
	}
	b.mu.Unlock()
	return b.wait(ctx, req.Deadline, v, place)
}

func (b *Balancer) wait(ctx context.Context, deadline time.Time, v *version, place *list.Element) (*Slot, error) {
	w := place.Value.(*waiter)
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-w.done:
	case <-ctx.Done():
	case <-timer.C:
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case w.instance != nil:
		return &Slot{
			balancer: b, version: v, instance: w.instance, acquired: time.Now(), waited: true, isAhead: w.isAhead,
		}, nil
	case w.err != nil:
		return nil, w.err
	}
	v.queue.Remove(place)
	v.dispatch()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case slices.ContainsFunc(v.instances, (*instance).serves):
		return nil, ErrBusy
	}
	return nil, ErrNoInstance
}

// Waiting counts the requests that wait now.
func (b *Balancer) Waiting() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for v := range b.active {
		n += v.queue.Len()
	}
	return n
}

func (b *Balancer) version(name string) *version {
	v := b.versions[name]
	if v == nil {
		v = &version{name: name}
		b.versions[name] = v
	}
	return v
}

func (b *Balancer) activate(v *version) {
	if !v.active {
		v.active, b.active[v] = true, struct{}{}
	}
}

// tidy forgets what is no longer needed of a version.
func (b *Balancer) tidy(v *version) {
	v.instances = slices.DeleteFunc(v.instances, func(i *instance) bool { return i.withdrawn && i.inFlight == 0 })
	if len(v.instances) == 0 && !v.active {
		delete(b.versions, v.name)
	}
}

// take counts a request on the least busy instance that is below its limit, or returns nil.
// A tie goes to the oldest, so that surplus instances fall idle and are removed.
func (v *version) take(limits v1.Limits) (best *instance) {
	for _, i := range v.instances {
		hasRoom := i.serves() && !i.full && i.inFlight < limits.Requests(i.concurrency)
		if hasRoom && (best == nil || i.inFlight < best.inFlight) {
			best = i
		}
	}
	if best == nil {
		return nil
	}
	return best.count()
}

// dispatch hands free slots to the waiting requests, in order.
func (v *version) dispatch() {
	for first := v.queue.Front(); first != nil; first = v.queue.Front() {
		i := v.take(first.Value.(*waiter).limits)
		if i == nil {
			return
		}
		v.assign(first, i)
	}
}

// assign ends a request's wait, with an instance that has counted it.
func (v *version) assign(place *list.Element, i *instance) {
	w := v.queue.Remove(place).(*waiter)
	w.instance = i
	close(w.done)
}

// Run talks to poolmgr until ctx ends, and then cuts all connections to instances.
func (b *Balancer) Run(ctx context.Context, pool protocol.Pool) {
	var watching sync.WaitGroup
	watching.Go(func() { b.watch(ctx, pool) })
	b.tap(ctx, pool)
	watching.Wait()

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, v := range b.versions {
		for _, i := range v.instances {
			i.upstream.Close()
		}
	}
}
