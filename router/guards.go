package router

import (
	"net/http"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/router/internal/guard"
	"gitfn.dev/gitfn/specs/route"
)

// find matches a request to a route. A CORS preflight is matched by the method that it asks
// about, if that route has CORS.
//
// If no route takes the method, Value is another route at the same path, or nil. Its CORS
// headers let a web page read the 405.
func (req *request) find(match func(method string) route.Match[*binding]) route.Match[*binding] {
	if method := guard.Preflight(req.Request); method != "" {
		if asked := match(method); asked.Found && asked.Value.cors() != nil {
			return asked
		}
	}
	found := match(req.Method)
	if !found.Found && len(found.Allow) > 0 {
		found.Value = match(found.Allow[0]).Value
	}
	return found
}

func (b *binding) cors() *guard.CORS {
	if b == nil || b.guard == nil {
		return nil
	}
	return b.guard.CORS
}

// pass applies a route's guards, and reports whether the request may go on. If not, it has been
// answered. Calls from functions skip the guards. A commit's checks must authenticate, but have
// no rate limit.
func (req *request) pass(g *guard.Guard, to live.Target) bool {
	if req.origin == fromFunction {
		return true
	}
	if g.CORS != nil {
		req.w = g.CORS.Wrap(req.w, req.Request)
	}
	var err error
	switch {
	case g.CORS != nil && guard.Preflight(req.Request) != "":
		if err = g.CORS.AnswerPreflight(req.w, req.Request); err == nil {
			req.status = http.StatusNoContent
			return false
		}
	case req.origin == fromOutside:
		req.identity, err = g.Admit(req.Request, req.client(), req.w.Header())
	case req.Header[protocol.SubjectHeader] == nil:
		req.identity, err = g.Identify(req.Request, req.w.Header())
	}
	if err != nil {
		req.refuse(err, to)
	}
	return err == nil
}

// refuse answers with a guard's error. Only a 5xx counts against a canary: strangers' 401s and
// 429s must not fail it, but a commit that has no keys, and so lets nobody in, must fail.
func (req *request) refuse(err error, to live.Target) {
	req.function, req.instanceAt = to.Key(), req.start
	if wire.StatusOf(err) >= http.StatusInternalServerError {
		if req.Context().Err() != nil { // The caller left while the keys were awaited.
			err = errLeft
		}
		req.count(wire.StatusOf(err))
	}
	req.fail(err)
}
