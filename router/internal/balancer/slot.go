package balancer

import (
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
)

// fullPause is how long an instance that had no room for a request is left alone.
const fullPause = 5 * time.Millisecond

// Slot is one request's share of an instance's concurrency. It is for one goroutine.
type Slot struct {
	balancer *Balancer
	version  *version
	instance *instance
	acquired time.Time
	waited   bool
	isAhead  bool
	answered bool
	released bool
}

// Upstream returns the connections to the instance.
func (s *Slot) Upstream() *proxy.Upstream { return s.instance.upstream }

// Instance returns the instance's ID.
func (s *Slot) Instance() string { return s.instance.id }

// Listed returns when the router learnt of the instance.
func (s *Slot) Listed() time.Time { return s.instance.listed }

// Startup returns how the instance spent the time until it was Listed.
func (s *Slot) Startup() protocol.Startup { return s.instance.startup }

// Concurrency returns how many requests the instance's code takes at once, or 0 if it has not said.
func (s *Slot) Concurrency() int { return s.instance.concurrency }

// Waited reports whether the request had to wait for the Slot.
func (s *Slot) Waited() bool { return s.waited }

// IsAhead reports whether the instance may be busy with others, beyond its limit.
func (s *Slot) IsAhead() bool { return s.isAhead }

// Answered notes that the answer has begun. Call it at most once, before Release.
func (s *Slot) Answered() {
	s.answered = true
	s.instance.streaming.Add(1)
}

// Release gives the Slot back. Only the first call counts.
func (s *Slot) Release() {
	if s.released {
		return
	}
	s.released = true
	s.balancer.mu.Lock()
	defer s.balancer.mu.Unlock()
	s.instance.inFlight--
	if s.answered {
		s.instance.streaming.Add(-1)
	}
	if s.instance.takesAhead && time.Since(s.acquired) < quickRequest {
		s.version.sendAhead(s.instance)
	}
	s.version.dispatch()
	if s.instance.withdrawn {
		s.balancer.tidy(s.version)
	}
}

// Full keeps new requests off the instance for a moment. Call it before Release.
func (s *Slot) Full() {
	b, v, i := s.balancer, s.version, s.instance
	b.mu.Lock()
	defer b.mu.Unlock()
	i.full = true
	time.AfterFunc(fullPause, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		i.full = false
		v.dispatch()
	})
}

// Dead drops an instance that refused a connection. Call it before Release.
func (s *Slot) Dead() { s.lose(&s.instance.dead) }

// Overdue drops an instance that let a request time out, as it may be stuck.
// Its other requests go on. Call it before Release.
func (s *Slot) Overdue() { s.lose(&s.instance.overdue) }

func (s *Slot) lose(mark *bool) {
	s.balancer.mu.Lock()
	defer s.balancer.mu.Unlock()
	*mark = true
	s.version.reported = 0
	s.balancer.urgent.Raise()
}
