package router

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/router/internal/guard"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var errStopping = wire.Errorf(http.StatusServiceUnavailable, "the router is stopping; try again")

func (rt *router) servePublic(w http.ResponseWriter, r *http.Request) {
	req := newRequest(w, r, fromOutside)
	req.proxies = rt.proxies
	defer rt.observe(req)
	t, err := rt.admit(req)
	if err != nil {
		req.fail(err)
		return
	}
	if rt.servePreview(req, t) {
		return
	}
	match := req.find(func(method string) route.Match[*binding] { return t.match(method, r.Host, req.path) })
	if !match.Found && rt.fallback != nil {
		rt.metrics.fallbacks.Inc()
		rt.fallback.serve(req)
		return
	}
	rt.serveMatch(req, t, match)
}

// asCaller holds a pod's token to the calls of the function that it names.
func asCaller(r *http.Request, scope wire.Scope) bool {
	// The revision and the version only pick among the caller's own commits.
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return proxy.Reserved(name) && name != protocol.RevisionHeader && name != protocol.VersionHeader
	})
	r.Header.Set(protocol.CallerHeader, scope.Caller)
	return scope.Caller != ""
}

func (rt *router) serveInternal(w http.ResponseWriter, r *http.Request) {
	req, serve := newRequest(w, r, fromPart), rt.servePart
	if _, ok := r.Header[protocol.CallerHeader]; ok {
		req.origin, serve = fromFunction, rt.serveCaller
	} else if rest, ok := strings.CutPrefix(req.path, "/channels/"); ok && r.Method == http.MethodGet {
		rt.serveSequence(req, rest)
		return
	} else if r.URL.Path == "/traffic" && r.Method == http.MethodPost {
		wire.WriteJSON(w, http.StatusOK, rt.metrics.takeTraffic())
		return
	} else if channel, ok := strings.CutPrefix(r.URL.Path, "/counts/"); ok && r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(rt.table.Load().counts(channel)) // The caller sees a broken answer.
		return
	}
	defer rt.observe(req)
	t, err := rt.admit(req)
	if err != nil {
		req.fail(err)
		return
	}
	serve(req, t)
}

// admit returns the one table that a request sees.
func (rt *router) admit(req *request) (*table, error) {
	if req.headerBytes() > rt.limits.HeaderBytes {
		return nil, wire.Errorf(http.StatusRequestHeaderFieldsTooLarge, "the request's URL and headers exceed the limit of %s", size(int64(rt.limits.HeaderBytes)))
	}
	if req.origin == fromPart {
		select {
		case <-rt.stopping:
			return nil, errStopping
		default:
		}
		channel, release := req.Header.Get(protocol.ChannelHeader), req.Header.Get(protocol.ReleaseHeader)
		if channel != "" {
			return rt.awaitChannel(req, channel, cmp.Or(req.Header.Get(protocol.SequenceHeader), "0"), release, time.After(rt.patience.table))
		} else if release != "" {
			return nil, wire.Errorf(http.StatusBadRequest, "%s needs %s", protocol.ReleaseHeader, protocol.ChannelHeader)
		}
	}
	if t := rt.table.Load(); t.state != nil {
		return t, nil
	}
	// A 404 before the first State would be a lie.
	return rt.await(req, time.After(rt.patience.table), func(t *table) bool { return t.state != nil })
}

// awaitChannel returns a table that has a Channel at a sequence or a later one, and its Release if one is named.
func (rt *router) awaitChannel(req *request, channel, sequence, release string, timeout <-chan time.Time) (*table, error) {
	number, err := strconv.ParseInt(sequence, 10, 64)
	if err != nil {
		return nil, wire.Errorf(http.StatusBadRequest, "the sequence %q is not a number", sequence)
	}
	return rt.await(req, timeout, func(t *table) bool {
		return t.reached(channel, number) && (release == "" || releaseOf(t.state.Channel(channel), release) != nil)
	})
}

// await returns the first table, from now on, that is good enough.
func (rt *router) await(req *request, timeout <-chan time.Time, good func(*table) bool) (*table, error) {
	for {
		t := rt.table.Load()
		if good(t) {
			return t, nil
		}
		select {
		case <-t.replaced:
		case <-timeout:
			return nil, wire.Errorf(http.StatusServiceUnavailable, "the router has not caught up with what is live; try again")
		case <-rt.stopping:
			return nil, errStopping
		case <-req.Context().Done():
			return nil, errLeft
		}
	}
}

// serveSequence answers GET /channels/NAME/SEQUENCE, however long that takes.
func (rt *router) serveSequence(req *request, rest string) {
	escaped, sequence, _ := strings.Cut(rest, "/")
	channel, _ := url.PathUnescape(escaped) // net/http has refused a bad escape.
	if _, err := rt.awaitChannel(req, channel, sequence, "", nil); err != nil {
		req.fail(err)
		return
	}
	req.w.WriteHeader(http.StatusNoContent)
}

// servePart answers at protocol.FunctionPath and protocol.RoutesPrefix.
func (rt *router) servePart(req *request, t *table) {
	// From the loose Group, a name leads to whatever serves under it in production.
	group, release := t.state.Loose, req.Header.Get(protocol.ReleaseHeader)
	if channel := t.state.Channel(req.Header.Get(protocol.ChannelHeader)); release != "" {
		group = releaseOf(channel, release)
	} else if channel != nil && (channel.Preview != nil || req.Header[protocol.ReferenceHeader] != nil) {
		group = cmp.Or(channel.Live, &live.Group{})
	}
	if rest, ok := strings.CutPrefix(req.path, protocol.FunctionsPrefix); ok {
		rt.serveFunction(req, t, group, rest)
	} else if rest, ok := strings.CutPrefix(req.path, protocol.RoutesPrefix+"/"); ok && release != "" {
		req.path = "/" + rest
		rt.serveMatch(req, t, req.find(func(method string) route.Match[*binding] { return t.scopes[group].match(method, req.Host, req.path) }))
	} else {
		req.fail(errNoRoute)
	}
}

// serveFunction answers at NAMESPACE/NAME/PATH, within a Group.
func (rt *router) serveFunction(req *request, t *table, group *live.Group, rest string) {
	var key types.NamespacedName
	key.Namespace, rest, _ = strings.Cut(rest, "/")
	key.Name, rest, _ = strings.Cut(rest, "/")
	req.path = "/" + rest

	_, name := t.state.Homes(key)
	if v1.IsPreviewKey(key) && req.Header.Get(protocol.ReleaseHeader) == "" {
		_, home := t.state.Function(key)
		group = cmp.Or(home, &live.Group{})
	}
	ref, what := v1.FunctionReference{Name: name.Name}, key.String()
	if text := req.Header.Get(protocol.ReferenceHeader); text != "" {
		ref = v1.FunctionReference{}
		if err := json.Unmarshal([]byte(text), &ref); err != nil {
			req.fail(wire.Errorf(http.StatusBadRequest, "%s is not a function reference: %v", protocol.ReferenceHeader, err))
			return
		}
		if what = key.Namespace + "/" + strings.Join(ref.Names(), " or "); ref.Pinned() {
			what += " at " + cmp.Or(ref.Revision, ref.Version)
		}
	}
	targets := t.state.Targets(group, key.Namespace, ref)
	if len(targets) == 0 {
		req.fail(wire.Errorf(http.StatusNotFound, "no function %s is live", what))
		return
	}
	rt.invoke(req, targets.Pick(), req.path, nil)
}

// serveCaller answers a call that a function made through $GITFN_URL.
func (rt *router) serveCaller(req *request, t *table) {
	var caller types.NamespacedName
	caller.Namespace, caller.Name, _ = strings.Cut(req.Header.Get(protocol.CallerHeader), "/")
	scope := t.scopeOf(caller, req.Header.Get(protocol.RevisionHeader), req.Header.Get(protocol.VersionHeader))
	if scope == nil {
		req.fail(wire.Errorf(http.StatusForbidden, "the calling function %s has been removed, and can call no route", caller))
		return
	}
	if topic, ok := strings.CutPrefix(req.path, protocol.TopicsPath+"/"); ok {
		rt.serveTopic(req, caller, topic)
		return
	}
	rt.serveMatch(req, t, scope.match(req.Method, req.Host, req.path))
}

func (rt *router) serveMatch(req *request, t *table, match route.Match[*binding]) {
	switch {
	case match.Found:
		req.trigger = match.Value.trigger
		for _, c := range t.canaries {
			if group := match.Value.group; c.has(group) && req.origin != fromPart {
				req.tally, req.inCanary = c.tally, group == c.Candidate
			}
		}
		switch g, to := match.Value.guard, match.Value.targets.Pick(); {
		case g != nil && !req.pass(g, to):
		case req.isAsync():
			rt.accept(req, t, match)
		default:
			rt.invoke(req, to, match.Path, match.Params)
		}
	case len(match.Allow) > 0:
		if cors := match.Value.cors(); cors != nil && guard.Preflight(req.Request) == "" {
			req.w = cors.Wrap(req.w, req.Request)
		}
		allow := strings.Join(match.Allow, ", ")
		req.w.Header().Set("Allow", allow)
		req.fail(wire.Errorf(http.StatusMethodNotAllowed, "no route at this path takes this method; use one of %s", allow))
	default:
		req.fail(errNoRoute)
	}
}
