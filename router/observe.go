package router

import (
	"strings"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
)

// maxRecorded bounds each text of a caller's in a span or a line of the access log.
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
	// A message can bring any header but X-Fission-*, so those come first.
	for _, trigger := range [][2]string{{"timer", "X-Fission-Timer-Name"}, {"queue", "X-Fission-MQTrigger-Topic"}, {"watch", "X-Kubernetes-Object-Type"}} {
		if name := req.Header.Get(trigger[1]); name != "" {
			return trigger[0], recorded(name)
		}
	}
	if req.Header[protocol.ReleaseHeader] != nil {
		return "check", ""
	}
	return "invoke", ""
}

// recorded makes a caller's text fit to keep. One span with bad UTF-8 would fail the export of its whole batch.
func recorded(text string) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxRecorded)]), "\uFFFD")
}
