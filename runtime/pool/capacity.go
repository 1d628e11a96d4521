package pool

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"gitfn.dev/gitfn/runtime/pool/internal/policy"
)

// This file limits the instances of the whole machine to Config.MaxInstances, its capacity. A
// version that wants one more instance joins a queue, which each update serves as far as the
// capacity allows.

// enqueue asks for one more instance of a version.
func (m *manager) enqueue(v *version, now time.Time) {
	if m.capacity == 0 {
		m.launch(v, now)
	} else {
		m.queued[v]++
	}
}

// size counts a function's instances that are not on their way out.
func (f *function) size() (count int) {
	for _, v := range f.versions {
		count += len(v.in(claiming, loading, ready))
	}
	return count
}

// occupied counts all instances that have a function or are about to, and how many of them will
// have gone soon.
func (m *manager) occupied() (all, leaving int) {
	for _, v := range m.versions {
		all += len(v.instances)
		for _, i := range v.instances {
			// One that lingers can stay for as long as its longest call.
			if i.phase > ready && !i.lingering {
				leaving++
			}
		}
	}
	return all, leaving
}

// serveQueue launches the queued instances that fit, and evicts others to free capacity for the
// rest. The function with the fewest instances goes first, so that a flood of requests to one
// cannot starve another.
func (m *manager) serveQueue(now time.Time) {
	if m.capacity == 0 {
		return
	}
	occupied, leaving := m.occupied()
	// A trial load may have exceeded the capacity. Evict an idle instance to get back within it.
	if occupied-leaving > m.capacity && m.evictFor(&version{}, 0, false, now) {
		leaving++
	}
	waiting, sizes := map[*version]int{}, map[*function]int{}
	for v, count := range m.queued {
		waiting[v], sizes[v.function] = count, v.function.size()
	}
	// A version can wait for many instances, but only its first one has priority.
	isFirst := func(v *version) bool { return waiting[v] == m.queued[v] && len(v.in(claiming, loading)) == 0 }
	for len(waiting) > 0 {
		v := nextToServe(waiting, sizes, isFirst)
		first := isFirst(v)
		free := m.capacity - occupied
		if !first || len(v.in(ready)) > 0 {
			free -= m.capacity / 8 // Reserve some for other versions' first instances.
		}
		switch {
		case free > 0:
			occupied++
			m.launchQueued(v, now)
		case free+leaving > 0:
			leaving-- // It will get the place of an instance that is leaving.
		case m.evictFor(v, sizes[v.function], first, now):
		case v.awaitsTrial() && occupied < m.capacity+maxTrials:
			// All instances are busy, and may stay so. The push may be the fix for that, so its
			// trial load may exceed the capacity.
			occupied++
			m.launchQueued(v, now)
		default:
			waiting[v] = 1
		}
		sizes[v.function]++
		if waiting[v]--; waiting[v] == 0 {
			delete(waiting, v)
		}
	}
}

// awaitsTrial reports whether a push to production waits for the version's first instance.
func (v *version) awaitsTrial() bool {
	return len(v.preparations) > 0 && len(v.instances) == 0 && v.object.Spec.Preview == nil
}

func (m *manager) launchQueued(v *version, now time.Time) {
	if m.queued[v]--; m.queued[v] == 0 {
		delete(m.queued, v)
	}
	m.launch(v, now)
}

// urgent reports whether requests have no instance at all, or a push waits for one.
func (v *version) urgent() bool { return v.facts().Starved() || len(v.preparations) > 0 }

// nextToServe returns the version to serve next: an urgent one, then that of the smallest
// function, then the longest waiting.
func nextToServe(waiting map[*version]int, sizes map[*function]int, isFirst func(*version) bool) *version {
	rank := func(v *version) int {
		if isFirst(v) && v.urgent() {
			return -1
		}
		return sizes[v.function]
	}
	return slices.MinFunc(slices.Collect(maps.Keys(waiting)), func(a, b *version) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.coldSince.Compare(b.coldSince))
	})
}

// preemptAfter is how long a function with no instance waits while all others are busy. After
// that, a busy instance is evicted for it.
const preemptAfter = 5 * time.Second

// evictFor retires one instance for a version whose function has size instances, and reports
// whether it found one.
func (m *manager) evictFor(claimant *version, size int, first bool, now time.Time) bool {
	// Only waiting requests or a push can evict an instance that is wanted. Filling up to
	// minInstances cannot.
	urgent := first && claimant.urgent()
	overdue := urgent && !claimant.coldSince.IsZero() && now.Sub(claimant.coldSince) >= preemptAfter
	var victim *instance
	best := math.MaxInt
	for _, v := range m.versions {
		instances := v.in(ready)
		if v == claimant || len(instances) == 0 {
			continue
		}
		i := slices.MinFunc(instances, func(a, b *instance) int {
			return policy.FirstToEvict(a.Instance, b.Instance)
		})
		idle := !i.InUse && (v.demand == 0 || now.Sub(i.Loaded) >= settleTime)
		var rank int // The instance with the lowest rank is evicted.
		switch {
		case idle && len(instances) > v.facts().Wanted():
			rank = 0
		case (claimant.requested || urgent) && v.function.size() > size+1:
			rank = math.MaxInt32 - v.function.size() // It finishes its requests first.
		case idle && urgent:
			rank = math.MaxInt32 - 1
		case overdue && now.Sub(i.Loaded) >= preemptAfter:
			rank = math.MaxInt32
		default:
			continue
		}
		if victim == nil || cmp.Or(cmp.Compare(rank, best), i.LastUsed.Compare(victim.LastUsed)) < 0 {
			victim, best = i, rank
		}
	}
	if victim == nil {
		return false
	}
	m.retire(victim)
	victim.killSoon.Raise()
	m.touch(victim.version)
	return true
}

// spareCapacity returns how many more generic instances may wait. It is negative if too many do.
func (m *manager) spareCapacity() int {
	if m.capacity == 0 {
		return math.MaxInt32
	}
	occupied, _ := m.occupied()
	for _, p := range m.pools {
		occupied += max(0, len(p.waiting)+p.starting-len(p.claims))
	}
	return m.capacity - occupied
}
