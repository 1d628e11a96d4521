package pool

import (
	"slices"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxRetained is how many replaced versions of a function keep their instances.
// Without it, a push each second would leave sixty versions loaded.
const maxRetained = 3

// place gives a version its standing and limits in a State.
func (v *version) place(state *live.State, now time.Time) {
	served := v.standing == policy.Serving
	if limits, serves := v.role(state); serves {
		if !served {
			// Restart the idle clocks, so that the wait for the flip does not count as idle
			// time.
			for _, i := range v.instances {
				i.LastUsed = now
			}
		}
		v.standing, v.limits = policy.Serving, limits
		if !served || v.hold.count <= v.limits.MinInstances || v.hold.over(state, v, now) {
			v.hold = hold{}
		}
		return
	}
	if served {
		// Restart the idle clocks of the minimum instances. They may have been idle for long,
		// and a rollback should find them still running.
		instances := v.in(ready)
		for _, i := range instances[:min(len(instances), v.limits.MinInstances)] {
			i.LastUsed = now
		}
	}
	if v.hold.over(state, v, now) {
		v.hold = hold{}
	}
	if f := v.inCandidate(state); f != nil {
		v.standing, v.limits = policy.Prepared, f.Limits
	} else if v.hold.count > 0 || len(v.preparations) > 0 {
		v.standing = policy.Prepared
	} else {
		v.placeReplaced(state)
	}
}

// role finds out whether a version takes traffic: as the live one, as a canary, or for a pin.
func (v *version) role(state *live.State) (limits v1.Limits, serves bool) {
	v.canaryWeight, v.pinned = 0, false
	channels, name := state.Homes(v.function.key)
	pin := state.Loose.Version(v.function.key, v.name)
	if serving, _ := state.Function(v.function.key); serving != nil && serving.Version == v.name {
		limits, serves = serving.Limits, true
	}
	for _, channel := range channels {
		if canary := channel.Canary(); canary != nil && canary.Functions[name] != nil {
			switch f := canary.Functions[name]; {
			case f.Version == v.name && serves:
				return policy.Either(limits, f.Limits), true
			case f.Version == v.name:
				v.canaryWeight = channel.CanaryWeight
				return f.Limits, true
			}
		}
		for _, group := range []*live.Group{channel.Live, channel.Canary()} {
			if f := group.Version(name, v.name); f != nil {
				pin = f
			}
		}
	}
	if v.pinned = !serves && pin != nil; v.pinned {
		return pin.Limits, true
	}
	return limits, serves
}

// inCandidate returns the version as a commit that is being prepared has it, or nil.
func (v *version) inCandidate(state *live.State) *live.Function {
	channels, name := state.Homes(v.function.key)
	for _, channel := range channels {
		if f := channel.Candidate.Version(name, v.name); f != nil {
			return f
		}
	}
	return nil
}

// placeReplaced is place for a version that neither serves nor is about to.
func (v *version) placeReplaced(state *live.State) {
	v.standing = policy.Unlisted
	serving, _ := state.Function(v.function.key)
	channels, name := state.Homes(v.function.key)
	var newer []string
	for _, channel := range channels {
		for _, group := range channel.Retained {
			if f := group.Version(name, v.name); f != nil {
				if v.limits = f.Limits; len(newer) < maxRetained {
					v.standing = policy.Retained
				}
				return
			}
			f := group.Functions[name]
			isReplaced := f != nil && (serving == nil || f.Version != serving.Version)
			if isReplaced && !slices.Contains(newer, f.Version) {
				newer = append(newer, f.Version)
			}
		}
	}
}

// shareWithCanary sets the ceilings of the live version and its canary.
func (f *function) shareWithCanary() {
	var serving, canary *version
	for _, v := range f.versions {
		if v.ceiling = 0; v.canaryWeight > 0 {
			canary = v
		} else if v.standing == policy.Serving && !v.pinned {
			serving = v
		}
	}
	if serving != nil && canary != nil {
		serving.ceiling, canary.ceiling = policy.Share(serving.facts(), canary.facts(), canary.canaryWeight)
	}
}
