package pool

// This file spreads a version over the machine's cores. It is for code that takes many requests at
// once on one thread, as Node and ASGI do: such an instance can fill its core long before it has
// requestsPerInstance open.

import (
	"context"
	"runtime"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// meterPeriod is long enough that a short burst, or a new instance's slow first requests, start
	// no instance.
	meterPeriod = time.Second
	// meterPause follows a measurement that adds none, so that idle connections cost little.
	meterPause = 3 * time.Second
)

// spread is what poolmgr has learnt from a version's use of the cores.
type spread struct {
	running bool
	// wanted is how many instances the last measurement asks for. It is 0 while none runs.
	wanted int
}

// spreadOverCores starts to measure the version if more instances could shorten the wait.
func (m *manager) spreadOverCores(v *version) {
	if !v.spread.running && m.couldSpread(v) {
		v.spread.running = true
		m.spawn(func(ctx context.Context) { m.runMeters(ctx, v) })
	}
}

// couldSpread reports whether requests wait for their answers on one instance, though the version
// may have more. A Function with another requestsPerInstance than the default says itself when an
// instance is to start, perhaps to keep all its WebSockets together.
func (m *manager) couldSpread(v *version) bool {
	if m.remote != nil || v.standing != policy.Serving || v.limits.Requests(v.concurrency) != v1.DefaultRequests {
		return false
	}
	serving := len(v.in(ready))
	return serving > 0 && serving < min(v.unanswered, v.limits.MaxInstances, runtime.NumCPU())
}

// runMeters keeps a version's spread up to date for as long as it could spread.
func (m *manager) runMeters(ctx context.Context, v *version) {
	for ctx.Err() == nil {
		m.mu.Lock()
		needed, serving := m.couldSpread(v), v.in(ready)
		if !needed {
			v.spread = spread{}
		}
		m.mu.Unlock()
		if !needed {
			return
		}
		wanted := policy.Spread(runtime.NumCPU(), coreUses(ctx, serving))
		m.update(func(time.Time) {
			// Requests may have shared the instance only for a moment at the start.
			wanted = min(wanted, v.unanswered)
			v.spread.wanted = wanted
			m.touch(v)
		})
		if wanted <= len(serving) {
			loop.Sleep(ctx, meterPause)
		} else {
			loop.Sleep(ctx, meterPeriod) // The new instances need time to start.
		}
	}
}

// coreUses measures all the instances at once.
func coreUses(ctx context.Context, instances []*instance) []backend.CoreUse {
	uses := make([]backend.CoreUse, len(instances))
	var meters sync.WaitGroup
	for n, i := range instances {
		if meter, ok := i.process.(backend.Meter); ok {
			meters.Go(func() { uses[n] = meter.CoreUse(ctx, meterPeriod) })
		}
	}
	meters.Wait()
	return uses
}
