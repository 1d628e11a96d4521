package policy

import (
	"slices"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// unlistedLife lets an instance of an unlisted version serve the requests it
	// was loaded for, and gives a live view that lags time to list the version.
	unlistedLife = 5 * time.Second
	// busyWindow is how lately an instance must have been used to be worth warming ahead.
	busyWindow = 5 * time.Second
)

// Standing is a version's place among those of its function, best first.
type Standing int

const (
	// Serving takes the function's traffic, or a canary's or a pin's part of it.
	Serving Standing = iota
	// Prepared is about to serve.
	Prepared
	// Retained was replaced a moment ago, and can still be asked for.
	Retained
	// Unlisted is any other: expired, removed, or not yet in the live view.
	Unlisted
)

// Version is what the instances of one version depend on.
type Version struct {
	Standing Standing
	Limits   v1.Limits
	// Held is how many instances are to be ready for a flip.
	Held int
	// Demand counts the requests that are in flight or waiting.
	Demand int
	// Useful, if set, is the most instances that Demand can ask for. See the function Useful.
	Useful int
	// Spread is the fewest instances that Demand is to be spread over. See the function Spread.
	Spread int
	// Loading counts the instances that are on their way.
	Loading int
	Ready   []Instance
}

// Instance is a loaded instance that takes requests.
type Instance struct {
	ID               string
	Loaded, LastUsed time.Time
	InUse            bool
	// Stale says that a Secret or a ConfigMap has changed since it was loaded.
	Stale bool
}

// Wanted returns how many instances the version needs now.
func (v Version) Wanted() int {
	wanted := max(divideUp(v.Demand, v.Limits.RequestsPerInstance), min(v.Spread, v.Demand))
	wanted = min(wanted, v.Limits.MaxInstances)
	if v.Useful > 0 {
		wanted = min(wanted, v.Useful)
	}
	if v.Standing == Serving {
		wanted = max(wanted, v.Limits.MinInstances)
	}
	return max(wanted, v.Held)
}

// Missing returns how many more instances to load. It is negative if more are
// there or on their way than are needed.
func (v Version) Missing() int { return v.successors() - v.fresh() - v.Loading }

// Starved reports whether requests wait and nothing is there, or coming, to serve them.
func (v Version) Starved() bool { return v.Demand > 0 && len(v.Ready)+v.Loading == 0 }

// Queueing reports whether there are more requests than the ready instances can take.
func (v Version) Queueing() bool { return v.Demand > len(v.Ready)*v.Limits.RequestsPerInstance }

// successors is how many fresh instances there should be. A rotation leaves a
// warm function warm, even if no request is in flight at this moment.
func (v Version) successors() int {
	if v.Standing == Serving && v.fresh() < len(v.Ready) {
		return max(v.Wanted(), 1)
	}
	return v.Wanted()
}

func (v Version) fresh() (count int) {
	for _, instance := range v.Ready {
		if !instance.Stale {
			count++
		}
	}
	return count
}

// Reap returns the IDs of the instances to retire now.
func (v Version) Reap(now time.Time) (retire []string, again time.Time) {
	due := func(at time.Time) bool {
		if now.Before(at) {
			again = Earliest(again, at)
		}
		return !now.Before(at)
	}
	wanted, successors := v.Wanted(), v.successors()
	// Keep the serving version's stale instances until one has loaded with the new values, since
	// those may be broken.
	superseded := v.fresh() > 0 || v.Standing != Serving
	for _, instance := range slices.SortedStableFunc(slices.Values(v.Ready), LeastUseful) {
		left := len(v.Ready) - len(retire)
		// The order matters: due also sets again, so it is asked only if all else holds.
		if left > max(v.Limits.MaxInstances, v.Held) ||
			instance.Stale && superseded && left > successors ||
			v.Standing == Unlisted && !v.Queueing() && due(instance.Loaded.Add(unlistedLife)) ||
			!instance.InUse && left > wanted && due(instance.LastUsed.Add(v.Limits.IdleTimeout)) {
			retire = append(retire, instance.ID)
		}
	}
	return retire, again
}

// LeastUseful orders instances by which should go first: the stale, then the longest unused.
func LeastUseful(a, b Instance) int {
	switch {
	case a.Stale && !b.Stale:
		return -1
	case b.Stale && !a.Stale:
		return 1
	}
	return a.LastUsed.Compare(b.LastUsed)
}

// FirstToEvict is LeastUseful, with the idle instances before all others.
func FirstToEvict(a, b Instance) int {
	switch {
	case b.InUse && !a.InUse:
		return -1
	case a.InUse && !b.InUse:
		return 1
	}
	return LeastUseful(a, b)
}

// WarmAhead returns how many instances a version with the given limits should
// have ready when it takes over from v.
func (v Version) WarmAhead(limits v1.Limits, now time.Time) int {
	if len(v.Ready) == 0 && v.Demand == 0 {
		return 0
	}
	busy := 0
	for _, instance := range v.Ready {
		if instance.InUse || now.Sub(instance.LastUsed) < busyWindow {
			busy++
		}
	}
	return min(max(busy, 1), Surge(limits))
}
