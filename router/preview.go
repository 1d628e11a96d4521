package router

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var errNoPreview = wire.Errorf(http.StatusNotFound,
	"there is no preview on this host; `gitfn status` lists those that there are")

// addPreviews must run after production's routes are added, since those keep their hosts.
func (t *table) addPreviews() {
	t.previews = map[string]*route.Table[*binding]{}
	for _, name := range slices.Sorted(maps.Keys(t.state.Previews)) {
		channel := t.state.Previews[name]
		host := route.HostName(channel.Preview.Host)
		granted, own := t.state.Grants.Host(channel.Repository.Namespace, host)
		if host == "" || t.hosts[host] != nil || t.previews[host] != nil || granted && !own {
			continue
		}
		t.previews[host] = &route.Table[*binding]{}
		if channel.Live != nil {
			t.previews[host] = t.scopes[channel.Live].previewRoutes()
		}
	}

	t.previewDomains = map[string][]string{}
	for _, channel := range t.channels {
		if domain := route.HostName(channel.PreviewDomain); domain != "" {
			t.previewDomains[domain] = append(t.previewDomains[domain], channel.Repository.Namespace)
		}
	}
}

// previewRoutes returns the public routes, with their hosts ignored. It needs no lock, because
// only newTable calls it.
func (s *scope) previewRoutes() *route.Table[*binding] {
	if s.preview == nil {
		s.preview = &route.Table[*binding]{}
		for _, b := range byHost(s.bindings) {
			if b.isPublic() {
				s.preview.Add(b.route.WithoutHost(), b)
			}
		}
	}
	return s.preview
}

// servePreview answers a request if its host is one for previews, and reports whether it has.
func (rt *router) servePreview(req *request, t *table) bool {
	if len(t.previews)+len(t.previewDomains) == 0 {
		return false
	}
	host := route.HostName(req.Host)
	if routes := t.previews[host]; routes != nil {
		rt.serveMatch(req, t, req.find(func(method string) route.Match[*binding] {
			return routes.Match(method, "", req.path)
		}))
		return true
	}
	hasRoute := func(c *canary) bool { return c.liveFirst.hosted.Match(req.Method, host, req.path).Found }
	if t.keptForPreviews(host) && !slices.ContainsFunc(t.canaries, hasRoute) {
		req.fail(errNoPreview)
		return true
	}
	return false
}

// keptForPreviews reports whether a host could be a preview's. Production's routes without a
// host answer on any other host. They must not get a request that was meant for a preview which
// has gone, or is not there yet.
func (t *table) keptForPreviews(host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return t.hosts[host] == nil && slices.ContainsFunc(t.previewDomains[domain], func(namespace string) bool {
		granted, own := t.state.Grants.Host(namespace, host)
		return own || !granted && domain == v1.LocalDomain
	})
}
