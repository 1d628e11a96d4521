package router

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// scope is the routes that one function can call.
type scope struct {
	bindings []*binding
	// preview is nil unless the routes have served on a preview's host.
	preview *route.Table[*binding]

	// These are built on the first call, since in most Releases no function calls another.
	once            sync.Once
	hosted, anyHost route.Table[*binding]
}

// scopeOf returns the routes that a function can call, or nil if the function is unknown.
// revision is the commit that the call asks for, and version is the one that the caller runs.
func (t *table) scopeOf(caller types.NamespacedName, revision, version string) *scope {
	channels := t.channels
	homes, name := t.state.Homes(caller)
	if v1.IsPreviewKey(caller) {
		channels = slices.Collect(maps.Values(homes))
	}
	if channel := channelOf(channels, name); channel != nil && t.state.Loose.Functions[caller] == nil {
		return cmp.Or(t.scopes[groupOf(channel, name, revision, version)], &scope{})
	}
	if t.state.Loose.Has(caller) {
		return cmp.Or(t.loose[caller.Namespace], &scope{})
	}
	return nil
}

// channelOf returns the Channel that has a function, or nil. A function that has moved can be in
// two, so the Channel in which it is live comes first.
func channelOf(channels []*live.Channel, function types.NamespacedName) *live.Channel {
	for _, channel := range channels {
		if channel.Live != nil && channel.Live.Functions[function] != nil {
			return channel
		}
	}
	for _, channel := range channels {
		if slices.ContainsFunc(channel.Groups(), func(g *live.Group) bool { return g.Has(function) }) {
			return channel
		}
	}
	return nil
}

// groupOf returns the commit whose routes a function's call reaches. That is the revision that
// it asks for, else the candidate if only that has the caller's version, else the live commit,
// which can be nil.
func groupOf(channel *live.Channel, caller types.NamespacedName, revision, version string) *live.Group {
	own := channel.Live
	if own.Version(caller, version) == nil && channel.Candidate.Version(caller, version) != nil {
		own = channel.Candidate
	}
	// One commit can have several Releases, so the caller's own is preferred.
	if revision == "" || own != nil && own.Revision == revision {
		return own
	}
	for _, group := range channel.Groups() {
		if group.Revision == revision {
			return group
		}
	}
	return own
}

// match finds the route for a function's call. The call's Host is usually a loopback address, so
// if no route matches on that host, the routes' hosts are ignored.
func (s *scope) match(method, host, path string) route.Match[*binding] {
	s.once.Do(func() {
		for _, b := range byHost(s.bindings) {
			s.anyHost.Add(b.route.WithoutHost(), b)
			if b.trigger.Spec.Host != "" {
				s.hosted.Add(b.route, b)
			}
		}
	})
	if match := s.hosted.Match(method, host, path); match.Found {
		return match
	}
	return s.anyHost.Match(method, "", path)
}

// byHost puts routes in the order in which they win once their hosts are ignored.
func byHost(bindings []*binding) []*binding {
	return slices.SortedStableFunc(slices.Values(bindings), func(a, b *binding) int {
		return cmp.Compare(a.trigger.Spec.Host, b.trigger.Spec.Host)
	})
}
