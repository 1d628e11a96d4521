package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/pool/internal/logbook"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
)

const (
	loadTimeout = 2 * time.Minute
	// withdrawGrace gives the routers time to see that an address is withdrawn,
	// and to tap once more.
	withdrawGrace = 300 * time.Millisecond
	// lingerAfter is when an instance that still has requests open gives up its
	// room. Otherwise one long call could hold up every push.
	lingerAfter = time.Second
	stopGrace   = 10 * time.Second
	// briefStopGrace is for an instance that never served, or is in a request's way.
	briefStopGrace = time.Second
	// causeWait is how much later than a router a Remote can learn of a death.
	causeWait = 3 * time.Second
)

type phase int

const (
	claiming phase = iota // It waits for a generic instance.
	loading
	ready
	draining
	stopping
	gone
)

// instance is an instance of a version, from the decision to load it until its exit.
type instance struct {
	policy.Instance
	version *version
	phase   phase
	// process and load are set when the claim is met, and never change.
	process backend.Instance
	load    backend.Load
	// launched is when it began to claim. startup is complete once it is ready.
	launched time.Time
	startup  protocol.Startup
	// published says that routers have been told of it.
	published bool
	// lingering says that it has given up its room.
	lingering bool
	// lost says that it was found dead, or was taken away.
	lost bool
	// retired is closed when it should go, and killSoon when it should go soon.
	retired  chan struct{}
	killSoon loop.Signal
}

func newInstance(v *version) *instance {
	i := &instance{version: v, launched: time.Now(), retired: make(chan struct{}), killSoon: loop.NewSignal()}
	v.instances = append(v.instances, i)
	return i
}

// launch asks the version's pool for one more instance.
func (m *manager) launch(v *version, now time.Time) {
	p := m.pool(v.template, now)
	p.claims, p.LastUsed = append(p.claims, newInstance(v)), now
}

func (m *manager) assign(i *instance, g *generic) {
	i.phase, i.process, i.ID, i.load = loading, g.Instance, g.Endpoint().ID, i.version.load
	bound := *i.load.Version
	bound.Status = i.version.object.Status // A later build can have given it another artifact.
	i.load.Version = &bound
	m.instances[i.ID] = i
	g.assigned <- i
}

// retire sets an instance on its way out, from whatever phase it is in.
func (m *manager) retire(i *instance) {
	switch i.phase {
	case claiming:
		m.forget(i)
	case loading, ready:
		i.phase = stopping
		if i.published {
			i.phase, i.version.changed = draining, true
		}
		close(i.retired)
	}
}

func (m *manager) forget(i *instance) {
	i.phase = gone
	delete(m.instances, i.ID)
	i.version.instances = slices.DeleteFunc(i.version.instances, func(other *instance) bool { return other == i })
}

// lose retires an instance that can no longer serve. The backoff keeps a
// function that dies after each load from being loaded without pause.
func (m *manager) lose(i *instance, now time.Time) {
	if i.phase == ready {
		m.retire(i)
		if i.lost = true; !evicted(i.process) {
			i.version.backoff.Fail(now)
		}
		m.touch(i.version)
	}
}

// runInstance loads an instance, and supervises it until it has gone.
func (m *manager) runInstance(ctx context.Context, i *instance) {
	output := m.logs.Writer(i.version.function.key)
	i.load.Output = output
	i.load.Fetched = func(took time.Duration) { i.startup.Fetch = took }
	began := time.Now()
	err := load(ctx, i)
	i.startup.Claim, i.startup.Load = began.Sub(i.launched), time.Since(began)-i.startup.Fetch
	served := false
	m.update(func(now time.Time) {
		if ctx.Err() == nil {
			served = m.loaded(i, err, now)
		}
	})
	m.supervise(ctx, i, output, served)
}

// supervise is the life of an instance after its load.
func (m *manager) supervise(ctx context.Context, i *instance, output *logbook.Writer, served bool) {
	grace := briefStopGrace
	if served {
		grace = stopGrace
		if died := m.serve(ctx, i); died {
			key := i.version.function.key
			output.Flush()
			m.logs.Note(key, "an instance ended: "+ending(i.process))
			m.log.Warn("an instance ended", "function", key.String(), "cause", ending(i.process))
			if !evicted(i.process) {
				m.cluster.Warn(key, "InstanceLost", "an instance ended: "+ending(i.process))
				m.update(func(time.Time) { m.lost[key]++ })
			}
		}
		m.update(func(time.Time) {
			i.phase = stopping
			m.touch(i.version)
		})
	}
	m.stop(ctx, i.process, grace, i.killSoon)
	output.Flush()
	m.update(func(time.Time) {
		m.forget(i)
		m.touch(i.version)
	})
}

func load(ctx context.Context, i *instance) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	go func() {
		select {
		case <-i.retired:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := i.process.Load(ctx, i.load)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return wire.Reject("the code did not load within %g minutes; move slow work from the top level into the handler", loadTimeout.Minutes())
	}
	return withoutSecrets(err, i.load)
}

// loaded takes in the result of a load, and reports whether the instance serves.
func (m *manager) loaded(i *instance, err error, now time.Time) bool {
	v := i.version
	m.touch(v)
	if i.phase != loading {
		return false
	}
	if err != nil {
		m.retire(i)
		switch {
		case v.stale(i): // The new values may be the cure.
		case !wire.IsRejection(err) && !v.retried:
			// The generic instance may have died just before it was handed out.
			v.retried = true
			v.backoff.Fail(now)
		default:
			m.loadFailed(v, err, now)
		}
		return false
	}
	i.phase, i.Loaded, i.LastUsed = ready, now, now
	v.failure, v.retried = nil, false
	if v.noteLoaded(i) && v.standing != policy.Serving && v.facts().Wanted() == 0 {
		m.retire(i) // It was only a trial.
		return false
	}
	i.published, v.changed = true, true
	if !v.coldSince.IsZero() {
		m.coldStarts[v.function.key]++
		m.coldDurations.Observe(now.Sub(v.coldSince).Seconds())
		v.coldSince = time.Time{}
	}
	return true
}

// listingWithStartups is the listing with how each instance started. A router's first list has none
// of that, or it would take the instances for new.
func (v *version) listingWithStartups() protocol.Instances {
	listing := v.listing()
	for n, i := range v.in(ready) {
		listing.Ready[n].Startup = i.startup
	}
	return listing
}

// serve returns once an instance has been retired and has drained, or ctx has
// ended, or it has died.
func (m *manager) serve(ctx context.Context, i *instance) (died bool) {
	select {
	case <-ctx.Done():
		return false
	case <-leaving(i.process):
		m.update(func(now time.Time) { m.lose(i, now) })
	case <-i.retired:
	}
	linger := time.AfterFunc(lingerAfter, func() {
		m.update(func(time.Time) {
			i.lingering = i.phase == draining
			m.touch(i.version)
		})
	})
	defer linger.Stop()
	m.mu.Lock()
	timeout, lost := i.version.limits.Timeout, i.lost
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, withdrawGrace+timeout)
	defer cancel()

	// An instance with no request open may have one on its way, for as long as a router uses it.
	for inUse := true; inUse; {
		select {
		case <-ctx.Done():
			return false
		case <-i.process.Done():
			return true
		case <-time.After(withdrawGrace):
		}
		m.mu.Lock()
		inUse = i.InUse
		m.mu.Unlock()
	}
	i.process.Drain(ctx)
	if lost && m.remote != nil {
		select {
		case <-i.process.Done():
		case <-ctx.Done():
		case <-time.After(causeWait):
		}
	}
	select {
	case <-leaving(i.process):
		return true
	default:
		return false
	}
}

// stop returns once a process has gone. The end of ctx does not shorten the grace,
// but from then on a remote instance is the next poolmgr's.
func (m *manager) stop(ctx context.Context, process backend.Instance, grace time.Duration, killSoon <-chan struct{}) {
	var handedOver <-chan struct{}
	if m.remote != nil {
		if handedOver = ctx.Done(); ctx.Err() != nil {
			return
		}
	}
	ctx, kill := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer kill()
	go func() {
		select {
		case <-time.After(briefStopGrace):
		case <-ctx.Done():
		}
		select {
		case <-killSoon:
			kill()
		case <-ctx.Done():
		}
	}()
	process.Stop(ctx)
	select {
	case <-process.Done():
	case <-handedOver:
	}
}

func ending(process backend.Instance) string {
	if err := process.Err(); err != nil {
		return err.Error()
	}
	return "it exited"
}
