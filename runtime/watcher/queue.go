package watcher

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/watch"

	"gitfn.dev/gitfn/internal/loop"
)

// A trigger's queue holds at most this much, or else one event of any size.
const (
	maxQueued      = 1000
	maxQueuedBytes = 16 << 20
)

// event is one call to make.
type event struct {
	change     watch.EventType
	kind, name string
	id         string
	body       []byte
	// mark is the object's once the event is delivered.
	mark mark
	// after is the resourceVersion from which a watch would bring the event again, or empty.
	after string
}

// queue delivers each object's events in order, and those of different objects side
// by side. It knows the position from which none of them would be lost. One
// goroutine may feed it; position is safe for any.
type queue struct {
	// deliver reports false if it was stopped, and must then do so for all later events.
	deliver func(*event) bool
	length  prometheus.Gauge
	// moved is raised when the position may have changed.
	moved loop.Signal
	// freed is raised when an event has left the queue.
	freed loop.Signal
	lanes sync.WaitGroup

	mu sync.Mutex
	// events holds those that are not delivered yet, oldest first.
	events []*event
	bytes  int
	// reached has the marks of what is delivered, and the Version of what is queued.
	reached position
}

func newQueue(from position, length prometheus.Gauge, deliver func(*event) bool) *queue {
	from.Objects = maps.Clone(from.Objects)
	return &queue{
		reached: from, length: length, deliver: deliver, moved: loop.NewSignal(),
		freed: loop.NewSignal(),
	}
}

// push waits while the queue is full. Meanwhile the API server holds the events that follow.
func (q *queue) push(ctx context.Context, e *event) error {
	for !q.offer(e) {
		select {
		case <-q.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *queue) offer(e *event) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events) >= maxQueued || len(q.events) > 0 && q.bytes+len(e.body) > maxQueuedBytes {
		return false
	}
	if q.first(e.name) == nil {
		q.lanes.Go(func() {
			for next := e; next != nil && q.deliver(next); {
				next = q.finish(next)
			}
		})
	}
	e.after = q.reached.Version
	q.events, q.bytes = append(q.events, e), q.bytes+len(e.body)
	q.length.Set(float64(len(q.events)))
	return true
}

// first returns an object's oldest event, or nil. It needs q.mu.
func (q *queue) first(name string) *event {
	if i := slices.IndexFunc(q.events, func(e *event) bool { return e.name == name }); i >= 0 {
		return q.events[i]
	}
	return nil
}

// finish returns the same object's next event, or nil.
func (q *queue) finish(e *event) *event {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = slices.DeleteFunc(q.events, func(other *event) bool { return other == e })
	q.bytes -= len(e.body)
	q.reached.Objects[e.name] = e.mark
	q.length.Set(float64(len(q.events)))
	q.freed.Raise()
	q.moved.Raise()
	return q.first(e.name)
}

// advance notes that all up to a resourceVersion has been pushed, for that selector.
func (q *queue) advance(version, selector string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reached.Version, q.reached.Selector = version, selector
	q.moved.Raise()
}

// rewind notes that no watch can be resumed, so that a restart lists the objects too.
func (q *queue) rewind() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reached.Version = ""
	for _, e := range q.events {
		e.after = ""
	}
}

// forget drops an object from the position, with no event.
func (q *queue) forget(name string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.reached.Objects, name)
}

// position returns where a restart should go on.
func (q *queue) position() position {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := q.reached
	if len(q.events) > 0 {
		p.Version = q.events[0].after
	}
	// A deletion is remembered only while a resumed watch would bring it again.
	maps.DeleteFunc(p.Objects, func(_ string, m mark) bool {
		return !m.exists() && !newer(m.Version, p.Version)
	})
	p.Objects = maps.Clone(p.Objects)
	return p
}

// wait returns once every event is delivered, or delivery has stopped.
func (q *queue) wait() {
	q.lanes.Wait()
	q.length.Set(0)
}
