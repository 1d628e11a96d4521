package pool

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// remoteTrials replaces maxTrials for pods, since poolmgr's own cores say nothing of the cluster's.
	remoteTrials = 4
	// warmDeadline is how long a flip waits for instances beyond the first and the minimum.
	warmDeadline = 300 * time.Millisecond
	// holdGrace covers the time until the live view shows what was prepared.
	holdGrace = 10 * time.Second
)

// maxTrials bounds the preparations of one trialQueue that load at once. Each keeps about one core
// busy, and the reconciler sends at most 16.
var maxTrials = min(max(4, runtime.GOMAXPROCS(0)), 16)

// trialQueue is the key of a queue of trial loads. There are several, so that one tenant's slow
// pods hold up no other's commit, and previews do not hold up production.
type trialQueue struct {
	namespace string
	previews  bool
}

// preparation is a call of Prepare that has not returned yet.
type preparation struct {
	version *version
	limits  v1.Limits
	// need is how many instances must load, and keep how many should stay.
	need, keep int

	// loaded counts the successful loads, even of instances that have died since. Otherwise code
	// that exits after each load would keep the call waiting for ever.
	loaded  int
	last    *instance
	err     error
	changed loop.Signal
}

// hold keeps prepared instances until the flip.
type hold struct {
	count  int
	limits v1.Limits
	until  time.Time
}

func (h hold) over(state *live.State, v *version, now time.Time) bool {
	return !now.Before(h.until) && v.inCandidate(state) == nil
}

// held returns how many instances the version needs for flips to come.
func (v *version) held() int {
	held := v.hold.count
	for _, p := range v.preparations {
		if held = max(held, p.keep); p.loaded < p.need {
			held = max(held, p.need)
		}
	}
	return held
}

// noteLoaded tells the version's preparations of a new instance, and reports whether there are any.
func (v *version) noteLoaded(i *instance) bool {
	for _, p := range v.preparations {
		p.loaded, p.last = p.loaded+1, i
		p.changed.Raise()
	}
	return len(v.preparations) > 0
}

func (m *manager) prepare(r *http.Request, request protocol.Preparation) (protocol.Prepared, error) {
	object, limits := request.Version, request.Limits
	isBuilt := object != nil && object.Name != "" && object.Status.Artifact != nil
	if !isBuilt || limits.MaxInstances < 1 || limits.RequestsPerInstance < 1 {
		return protocol.Prepared{}, wire.Errorf(http.StatusBadRequest,
			"a preparation needs a built version and its limits")
	}
	if object.Spec.Preview != nil {
		limits.MinInstances = 0
	}
	if m.capacity > 0 && limits.MinInstances > m.capacity {
		return protocol.Prepared{}, wire.Reject(
			"minInstances is %d, and this machine runs at most %d instances; "+
				"lower it, or raise `gitfn up --max-instances`",
			limits.MinInstances, m.capacity)
	}
	if request.OnlyCheck {
		return protocol.Prepared{}, nil
	}
	ctx := r.Context()
	p := &preparation{limits: limits, changed: loop.NewSignal()}
	m.update(func(now time.Time) { m.size(p, request, now) })
	if p.loaded < max(p.need, p.keep) {
		queue := trialQueue{object.Spec.Namespace, object.Spec.Preview != nil}
		size := maxTrials
		if m.remote != nil {
			size = remoteTrials
		}
		known, _ := m.trials.LoadOrStore(queue, make(chan struct{}, size))
		slots := known.(chan struct{})
		select {
		case slots <- struct{}{}:
			defer m.freeSlot(p, slots)
		case <-ctx.Done():
			return protocol.Prepared{}, ctx.Err()
		}
	}

	m.update(func(now time.Time) { m.begin(p, request, now) })
	if p.version == nil {
		return protocol.Prepared{}, wire.Errorf(http.StatusServiceUnavailable, "poolmgr is stopping")
	}
	loaded, err := m.await(ctx, p, p.need)
	if err == nil {
		warmCtx, cancel := context.WithTimeout(ctx, warmDeadline)
		_, _ = m.await(warmCtx, p, p.keep) // The flip can do without them.
		cancel()
		err = ctx.Err()
	}
	prepared := protocol.Prepared{Loaded: loaded > 0, Warnings: m.warnings(request)}
	m.update(func(now time.Time) {
		prepared.LoadWarnings = p.version.loadWarnings
		m.finish(p, err == nil, now)
	})
	return prepared, err
}

func (m *manager) warnings(request protocol.Preparation) []string {
	spec := &request.Version.Spec
	warnings := m.backend.Warnings(spec)
	if request.Environment == nil || spec.Image != "" { // An image never has a pool.
		return warnings
	}
	template := m.specTemplate(*spec)
	if template.Stamp == unread || template != m.poolTemplate(spec.Namespace, request.Environment) {
		warnings = append(warnings, "it gets pods of its own, and a cold start waits for one, "+
			"as it has resources or a Fission image's variables "+
			"that its Environment's pool has not; set minInstances to avoid the wait")
	}
	return warnings
}

// size works out how many instances a preparation takes.
func (m *manager) size(p *preparation, request protocol.Preparation, now time.Time) {
	p.loaded, p.keep = 0, p.limits.MinInstances
	if v := m.versions[request.Version.Name]; v != nil {
		p.loaded = len(v.in(ready))
	}
	if old := m.versions[request.Replaces]; old != nil && old.name != request.Version.Name {
		p.keep = max(p.keep, old.facts().WarmAhead(p.limits, now))
	}
	if p.need = p.limits.MinInstances; request.Try || p.keep > 0 {
		p.need = max(p.need, 1)
	}
}

func (m *manager) begin(p *preparation, request protocol.Preparation, now time.Time) {
	m.size(p, request, now) // Again, because the wait for a slot can be long.
	v := m.track(request.Version.Spec.Key(), request.Version.Name, p.limits)
	p.version, v.object, v.preparations = v, request.Version, append(v.preparations, p)
	if v.standing != policy.Serving {
		v.limits = p.limits
	}
	if p.loaded < p.need {
		v.backoff = policy.Backoff{} // The reconciler already backs off between its calls.
	}
	// What was warmed for an earlier candidate will not be needed.
	for _, other := range v.function.versions {
		if other != v && other.name != request.Replaces {
			other.hold = hold{}
		}
	}
}

// await returns once count instances have loaded, or one has failed to.
func (m *manager) await(ctx context.Context, p *preparation, count int) (int, error) {
	for {
		m.mu.Lock()
		loaded, err := p.loaded, p.err
		m.mu.Unlock()
		if loaded >= count {
			return loaded, nil
		}
		if err != nil {
			return loaded, err
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return loaded, ctx.Err()
		}
	}
}

func (m *manager) finish(p *preparation, succeeded bool, now time.Time) {
	v := p.version
	v.preparations = slices.DeleteFunc(v.preparations, func(other *preparation) bool { return other == p })
	m.touch(v)
	if succeeded {
		v.hold = hold{count: p.keep, limits: p.limits, until: now.Add(holdGrace)}
	} else if v.standing != policy.Serving && v.facts().Wanted() == 0 {
		for _, i := range v.in(claiming, loading) {
			m.retire(i)
		}
	}
}

// freeSlot frees a preparation's slot once its trial instance has gone, so that
// instances that are slow to exit cannot pile up.
func (m *manager) freeSlot(p *preparation, slots chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || p.last == nil || p.last.published {
		<-slots
		return
	}
	gone := p.last.process.Done()
	m.spawn(func(ctx context.Context) {
		select {
		case <-gone:
		case <-ctx.Done():
		}
		<-slots
	})
}
