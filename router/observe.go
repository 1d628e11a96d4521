package router

import (
	"strings"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
)

// maxRecorded bounds each text from a caller that goes into a span or the access log.
const maxRecorded = 1 << 10

// observe records a request that has ended.
func (rt *router) observe(req *request) {
	rt.metrics.observe(req)
	if rt.tracer == nil && rt.accessLog == nil {
		return
	}
	span := rt.endTrace(req)
	if rt.accessLog != nil {
		rt.accessLog.add(req, span)
	}
}

// route returns the pattern that the request matched, if it matched one.
func (req *request) route() string {
	if req.trigger == nil {
		return ""
	}
	return api.RoutePath(&req.trigger.Spec)
}

// source says what sent the request, with the name of a timer or a topic, or the kind that is watched.
func (req *request) source() (source, name string) {
	switch req.origin {
	case fromOutside:
		return "public", ""
	case fromFunction:
		return "function", req.Header.Get(protocol.CallerHeader)
	}
	if req.Header[protocol.StoredPrefix+fullURLHeader] != nil {
		return "async", ""
	}
	// A queue's message can carry any header except X-Fission-*, and so could pose as a watch's
	// event. That is why the watch comes last.
	for _, trigger := range []struct{ source, header string }{
		{"timer", "X-Fission-Timer-Name"},
		{"queue", "X-Fission-MQTrigger-Topic"},
		{"watch", "X-Kubernetes-Object-Type"},
	} {
		if name := req.Header.Get(trigger.header); name != "" {
			return trigger.source, recorded(name)
		}
	}
	if req.Header[protocol.ReleaseHeader] != nil {
		return "check", ""
	}
	return "invoke", ""
}

// recorded shortens a caller's text and makes it valid UTF-8. One span with invalid UTF-8 would
// fail the export of its whole batch.
func recorded(text string) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxRecorded)]), "\uFFFD")
}
