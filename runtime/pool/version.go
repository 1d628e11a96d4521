package pool

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxOutageWait is how long requests wait during an outage before they are refused. It is longer
// than it takes to restart storage, or to fill it again.
const maxOutageWait = 30 * time.Second

// version is a version that has instances, needs some, or has failed lately.
type version struct {
	name     string
	function *function
	standing policy.Standing
	limits   v1.Limits
	// canaryWeight is its percentage of the requests, if it serves as a canary.
	canaryWeight int
	// pinned says that it serves only for a pin.
	pinned bool
	// ceiling, if set, replaces maxInstances while a canary and the live version share the
	// budget.
	ceiling   int
	instances []*instance
	// changed says that the routers' list of its instances is out of date.
	changed bool

	// object, load and template are zero until they are read.
	object   *v1.FunctionVersion
	load     backend.Load
	template backend.Template
	// current says that no Secret or ConfigMap has changed since load was read.
	current, reading bool

	// demand counts the open requests, and unanswered those whose answer has not begun.
	demand, unanswered int
	// useful, if set, is the most instances that the demand can ask for.
	useful int
	survey survey
	spread spread
	// requested says that requests wait for more instances.
	requested bool
	// coldSince is when requests began to wait with no instance ready.
	coldSince time.Time

	preparations []*preparation
	hold         hold

	// loadWarnings are those of the last load that succeeded.
	loadWarnings []string
	// concurrency is how many requests its code takes at once, as a load has shown. It is 1 for
	// code that does not say, and 0 while nothing is known.
	concurrency int
	// failure is the error of the last load, if it failed.
	failure error
	// failingSince is when the current series of failures began.
	failingSince time.Time
	// retried says that a load which failed through no fault of the code has been retried once,
	// without being reported.
	retried bool
	backoff policy.Backoff
}

// track returns the state of a version, which it makes if there is none. The
// limits hold until a State has better ones.
func (m *manager) track(key types.NamespacedName, name string, limits v1.Limits) *version {
	v := m.versions[name]
	if v == nil {
		if m.functions[key] == nil {
			m.functions[key] = &function{key: key}
		}
		v = &version{name: name, function: m.functions[key], standing: policy.Unlisted, limits: limits}
		v.concurrency = m.concurrency[key]
		v.function.versions = append(v.function.versions, v)
		m.versions[name] = v
	}
	m.touch(v)
	return v
}

// noteConcurrency records how many requests an instance's code takes at once. The function keeps
// the number while it is scaled to zero, so that the next burst loads as many instances as it needs.
func (m *manager) noteConcurrency(i *instance) {
	v := i.version
	v.concurrency = max(i.answer.Concurrency, 1)
	m.concurrency[v.function.key] = v.concurrency
}

// stale reports whether an instance is known to have other values than a new one
// would get. So a new label, or a key that the function does not use, replaces nothing.
func (v *version) stale(i *instance) bool { return v.load.Stamp != "" && i.load.Stamp != v.load.Stamp }

// in returns the instances that are in one of the phases.
func (v *version) in(phases ...phase) (instances []*instance) {
	for _, i := range v.instances {
		if slices.Contains(phases, i.phase) {
			instances = append(instances, i)
		}
	}
	return instances
}

func (v *version) facts() policy.Version {
	facts := policy.Version{
		Standing: v.standing, Limits: v.limits, Held: v.held(),
		Demand: v.demand, Useful: v.useful, Spread: v.spread.wanted,
	}
	facts.Limits.RequestsPerInstance = v.limits.Requests(v.concurrency)
	if v.limits.RequestsByCode && v.concurrency == 0 {
		// Load one instance first. It may turn out to take the whole burst by itself.
		facts.Demand = min(facts.Demand, 1)
	}
	if v.ceiling > 0 {
		facts.Limits.MaxInstances = v.ceiling
	}
	for _, i := range v.instances {
		switch i.phase {
		case claiming, loading:
			facts.Loading++
		case ready:
			i.Stale = v.stale(i)
			facts.Ready = append(facts.Ready, i.Instance)
		}
	}
	return facts
}

// reconcileVersion retires what a version no longer needs, and returns how many instances
// it should get now and when to look again.
func (m *manager) reconcileVersion(v *version, now time.Time) (missing int, again time.Time) {
	retire, again := v.facts().Reap(now)
	for _, id := range retire {
		m.retire(m.instances[id])
	}
	if len(retire) > 0 {
		m.countDemand(v, now) // What is in flight on those is draining now.
	}
	if now.Before(v.hold.until) {
		again = policy.Earliest(again, v.hold.until)
	}

	facts := v.facts()
	missing, v.requested = facts.Missing(), facts.Queueing()
	// A load that has begun goes on: its instance is paid for, and a function
	// that loads more slowly than its callers wait would never become warm.
	for _, i := range slices.Backward(v.in(claiming)) {
		if missing < 0 {
			m.retire(i)
			missing++
		}
	}
	if v.demand > 0 && len(facts.Ready) == 0 && v.coldSince.IsZero() {
		v.coldSince = now
	} else if v.demand == 0 && facts.Loading == 0 {
		v.coldSince = time.Time{}
	}

	if missing <= 0 && (v.current || len(facts.Ready) == 0) {
		return 0, again
	}
	if next := v.backoff.Next(v.requested); now.Before(next) {
		if v.failure != nil && facts.Starved() && !v.waitsOutOutage(now) {
			m.refuse(v.name, v.failure)
			v.demand, v.coldSince = 0, time.Time{}
		}
		return 0, policy.Earliest(again, next)
	}
	switch {
	case v.reading:
		return 0, again
	case !v.current:
		m.read(v)
		return 0, again
	case v.failure != nil:
		return max(0, min(missing, 1-facts.Loading)), again // After a failure, try one at a time.
	}
	return missing, again
}

// read looks up, in the background, what a load of the version needs.
func (m *manager) read(v *version) {
	v.reading, v.current = true, true
	object := v.object
	m.spawn(func(ctx context.Context) {
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		var load backend.Load
		var err error
		if object == nil {
			object, err = m.cluster.Version(readCtx, v.name)
			err = kube.Outage(err)
			// Set the object before reading its Secrets, so that inputChanged sees which ones it
			// uses.
			m.update(func(time.Time) {
				if v.object == nil {
					v.object = object
				}
			})
		}
		if err == nil && object.Spec.BeforeLive {
			err = errNotCallable // To load it would run it.
		}
		if err == nil {
			load, err = m.inputs.Load(readCtx, object)
		}
		if ctx.Err() != nil {
			return
		}
		m.update(func(now time.Time) {
			v.reading = false
			m.touch(v)
			switch {
			case !v.current: // It is out of date already.
			case err != nil:
				v.current = false
				m.loadFailed(v, err, now)
			default:
				m.setLoad(v, load)
			}
		})
	})
}

// inputChanged has the versions that use a Secret or a ConfigMap read it again.
func (m *manager) inputChanged(input inputs.Name) {
	defer m.secretFeed.Changed()
	m.update(func(time.Time) {
		m.inputs.Forget(input)
		for _, v := range m.versions {
			if v.object != nil && input.IsUsedBy(&v.object.Spec) {
				v.current, v.backoff = false, policy.Backoff{}
				m.touch(v)
			}
		}
	})
}

func (m *manager) setLoad(v *version, load backend.Load) {
	template := m.template(load)
	if template != v.template {
		for _, i := range v.in(claiming) {
			m.retire(i) // It waits for a pod that starts with the old values.
		}
	}
	v.load, v.template, v.failure = load, template, nil
}

// loadFailed records that a version could not get an instance.
func (m *manager) loadFailed(v *version, err error, now time.Time) {
	what := "cannot load"
	if len(v.in(ready)) > 0 {
		what = "cannot load new instances, so the old ones serve on"
	}
	// A trial's failure is for its caller to report, and a lasting one is reported once.
	level := slog.LevelDebug
	if v.failure == nil && v.standing != policy.Prepared {
		level = slog.LevelWarn
		m.cluster.Warn(v.function.key, "CannotStart", what+": "+err.Error())
	}
	m.log.Log(context.Background(), level, what, "function", v.function.key.String(), "error", err)
	m.logs.Note(v.function.key, what+": "+err.Error())

	if v.failure == nil || now.After(v.backoff.Forgotten()) {
		v.failingSince = now
	}
	v.failure = err
	v.backoff.Fail(now)
	if wire.IsOutage(err) && v.object != nil {
		m.seekRebuild(v)
	}
	for _, i := range v.in(claiming) {
		m.retire(i)
	}
	for _, p := range v.preparations {
		p.err = err
		p.changed.Raise()
	}
	m.touch(v)
}

// seekRebuild reads the version again, in case it has a new artifact. An artifact that storage
// has lost is built again, and usually gets another checksum.
func (m *manager) seekRebuild(v *version) {
	known := v.object
	m.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if latest, err := m.cluster.Version(ctx, v.name); err == nil {
			m.update(func(time.Time) {
				if v.object == known {
					v.object = latest
				}
			})
		}
	})
}

// waitsOutOutage reports whether requests should wait for the failure to pass, rather than be
// refused.
func (v *version) waitsOutOutage(now time.Time) bool {
	return wire.IsOutage(v.failure) && now.Sub(v.failingSince) < maxOutageWait
}

// isUnused reports whether nothing is lost by forgetting the version.
func (v *version) isUnused(now time.Time) bool {
	return len(v.instances)+len(v.preparations)+v.facts().Wanted() == 0 && !v.reading &&
		!now.Before(v.backoff.Forgotten())
}
