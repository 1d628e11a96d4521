package pool

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/runtime/pool/internal/policy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// settleTime is how long an instance is safe from eviction while its version has
// requests. The routers need a moment to send it those that it was loaded for.
const settleTime = time.Second

// function holds the versions of one function, which share one budget of instances.
type function struct {
	key      types.NamespacedName
	versions []*version
	alarm    alarm
}

// shortage describes the instances that a function's versions need, but that exceed its budget.
type shortage struct {
	// count is how many more instances would have to fit.
	count int
	// serving says that the serving version is short of instances, and starved that some
	// requests have no instance at all.
	serving, starved bool
}

// reconcile brings a function's instances a step closer to what it should have.
func (m *manager) reconcile(f *function, now time.Time) {
	if m.functions[f.key] != f {
		return // A timer fired after the function was removed.
	}
	for _, v := range f.versions {
		delete(m.queued, v) // What it still needs is asked for again below.
		v.place(m.state, now)
		m.countDemand(v, now)
		m.boundByCores(v)
		m.spreadOverCores(v)
	}
	f.shareWithCanary()
	var again time.Time
	missing := map[*version]int{}
	for _, v := range f.versions {
		var next time.Time
		missing[v], next = m.reconcileVersion(v, now)
		again = policy.Earliest(again, next)
	}
	slices.SortStableFunc(f.versions, func(a, b *version) int { return cmp.Compare(a.standing, b.standing) })
	if short := m.launchMissing(f, missing, now); short.count > 0 {
		again = policy.Earliest(again, m.evictReplaced(f, short, now))
	}

	f.versions = slices.DeleteFunc(f.versions, func(v *version) bool {
		if v.changed {
			v.changed = false
			m.publish(v.listingWithStartups())
		}
		if v.isUnused(now) {
			delete(m.versions, v.name)
			return true
		}
		if forgotten := v.backoff.Forgotten(); now.Before(forgotten) {
			again = policy.Earliest(again, forgotten)
		}
		return false
	})
	if len(f.versions) == 0 {
		delete(m.functions, f.key)
		again = time.Time{}
	}
	f.alarm.set(again, func() { m.update(func(time.Time) { m.touched[f] = struct{}{} }) })
}

// free returns how many more instances fit. It is negative after a limit was lowered.
func (f *function) free() int {
	var coming, replaced []v1.Limits
	extra, occupied := 0, 0
	for _, v := range f.versions {
		if v.canaryWeight > 0 {
			// A canary uses up the surge, and rotating a Secret needs one of its own.
			extra += policy.Surge(v.limits)
		}
		if v.pinned {
			// Any number of pinned versions can serve at once, so each adds a whole budget.
			extra += policy.Budget(v.limits)
		} else if v.standing <= policy.Prepared {
			coming = append(coming, v.limits, v.hold.limits)
		} else {
			replaced = append(replaced, v.limits)
		}
		for _, p := range v.preparations {
			coming = append(coming, p.limits)
		}
		for _, i := range v.instances {
			if !i.lingering {
				occupied++
			}
		}
	}
	if len(coming) == 0 {
		coming = replaced
	}
	return policy.Budget(coming...) + extra - occupied
}

// launchMissing launches the missing instances that fit: first one for each version
// whose requests have none, and then by standing.
func (m *manager) launchMissing(f *function, missing map[*version]int, now time.Time) (short shortage) {
	free := f.free()
	short.count = max(0, -free)
	launch := func(v *version, count int) (left int) {
		for missing[v] -= count; count > 0 && free > 0; count, free = count-1, free-1 {
			m.enqueue(v, now)
		}
		return count
	}
	for _, v := range f.versions {
		if missing[v] > 0 && v.facts().Starved() && launch(v, 1) > 0 {
			short.count++
			short.starved = true
		}
	}
	for _, v := range f.versions {
		// A replaced version gets only what is left over, and never counts as a shortage.
		if left := launch(v, missing[v]); left > 0 && v.standing <= policy.Prepared {
			short.count += left
			short.serving = short.serving || v.standing == policy.Serving && len(v.in(claiming, loading)) == 0
		}
	}
	return short
}

// evictReplaced retires instances of the versions that do not serve, and returns when to try again.
func (m *manager) evictReplaced(f *function, short shortage, now time.Time) (again time.Time) {
	leaving := 0
	// An instance is spare if its version has been replaced and has no queue of requests. The
	// others are evicted only as a last resort.
	var spare, needed []*instance
	for _, v := range slices.Backward(f.versions) {
		isSpare := v.standing > policy.Prepared && !v.facts().Queueing()
		for _, i := range v.instances {
			switch settled := i.Loaded.Add(settleTime); {
			case i.phase > ready && !i.lingering:
				leaving++
				if short.starved && i.phase == stopping {
					i.killSoon.Raise()
				}
			case i.phase != ready || v.standing == policy.Serving:
			case v.demand > 0 && now.Before(settled):
				again = policy.Earliest(again, settled)
			case isSpare:
				spare = append(spare, i)
			default:
				needed = append(needed, i)
			}
		}
	}
	slices.SortStableFunc(spare, func(a, b *instance) int {
		return policy.LeastUseful(a.Instance, b.Instance)
	})
	evicted := spare[:min(len(spare), max(0, short.count-leaving))]
	if leaving+len(spare) == 0 && (short.starved || short.serving) {
		evicted = needed[:min(len(needed), 1)]
	}
	for _, i := range evicted {
		m.retire(i)
	}
	return again
}
