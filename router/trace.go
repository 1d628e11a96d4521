package router

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/router/internal/balancer"
)

// requestTrace is the spans of one request. It is nil while tracing is off.
//
// The router makes all the spans, including those of a cold start, for which poolmgr reports the
// times. That way every request that waited for the start shows it, not only the first.
type requestTrace struct {
	tracer trace.Tracer
	// within has the server span, which is the parent of the wait and the call.
	within       context.Context
	server, call trace.Span

	// The wait is from began until acquired, if waited is set.
	began, acquired time.Time
	waited          bool
	// slot is the last that the request got. It is nil if the request got none.
	slot *balancer.Slot
}

// beginTrace starts a request's server span, as a child of the caller's if that has one.
func (rt *router) beginTrace(req *request) *requestTrace {
	if rt.tracer == nil {
		return nil
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(req.Header))
	// The function gets the router's span as its parent instead.
	delete(req.Header, "Traceparent")
	if !trace.SpanContextFromContext(parent).IsValid() {
		delete(req.Header, "Tracestate")
	}
	t := &requestTrace{tracer: rt.tracer, began: time.Now()}
	t.within, t.server = rt.tracer.Start(parent, req.spanName(),
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(req.start))
	return t
}

// spanName uses no text that a caller can choose freely, since tracing backends index by name.
func (req *request) spanName() string {
	if source, name := req.source(); req.origin == fromPart {
		return strings.TrimSpace(source + " " + name)
	}
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
		http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return strings.TrimSpace(req.Method + " " + req.route())
	}
	return strings.TrimSpace("HTTP " + req.route())
}

// attempt notes the end of a wait for a slot, and starts the span of the call if there is one.
// The span of an earlier attempt, which no instance took, is never ended and so never exported.
func (t *requestTrace) attempt(req *request, call *proxy.Call, slot *balancer.Slot) {
	t.waited = t.slot != nil || slot == nil || slot.Waited()
	if t.acquired, t.slot, t.call = time.Now(), slot, nil; slot == nil {
		return
	}
	var within context.Context
	within, t.call = t.tracer.Start(t.within, "call "+req.function.String(), trace.WithSpanKind(trace.SpanKindClient))
	header := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(within, header)
	call.Traceparent = header["traceparent"]
}

// endTrace ends a request's spans. It returns the server span's IDs, which are zero while tracing is off.
func (rt *router) endTrace(req *request) trace.SpanContext {
	t := req.trace
	if t == nil { // It reached no function.
		if t = rt.beginTrace(req); t == nil {
			return trace.SpanContext{}
		}
	}
	if t.server.IsRecording() {
		if t.waited {
			t.recordWait()
		}
		if t.call != nil {
			endSpan(t.call, req.status, http.StatusBadRequest)
		}
		t.server.SetAttributes(req.attributes()...)
		endSpan(t.server, req.status, http.StatusInternalServerError)
	}
	return t.server.SpanContext()
}

// endSpan ends a span, as failed if the status is failedFrom or above. OpenTelemetry counts 4xx
// as a failure of a client span, but not of a server span.
func endSpan(span trace.Span, status, failedFrom int) {
	span.SetAttributes(attribute.Int("http.response.status_code", status))
	if status >= failedFrom && status != statusLeft {
		span.SetAttributes(attribute.String("error.type", strconv.Itoa(status)))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func (t *requestTrace) recordWait() {
	within, wait := t.tracer.Start(t.within, "wait for an instance", trace.WithTimestamp(t.began))
	defer wait.End(trace.WithTimestamp(t.acquired))
	if t.slot == nil {
		// The real cause is left out, since it can be a function's own output.
		wait.SetStatus(codes.Error, "the request got no instance")
		return
	}
	// The steps are laid out backwards from when the router learnt of the instance. That uses
	// only durations, so poolmgr's clock need not agree with the router's.
	end, startup := t.slot.Listed(), t.slot.Startup()
	for _, step := range []struct {
		name string
		took time.Duration
	}{{"load", startup.Load}, {"fetch", startup.Fetch}, {"claim", startup.Claim}} {
		start := end.Add(-step.took)
		if start.Before(t.began) { // The request arrived during this step.
			start = t.began
		}
		if start.Before(end) {
			_, span := t.tracer.Start(within, step.name, trace.WithTimestamp(start))
			span.End(trace.WithTimestamp(end))
		}
		end = start
	}
}

// attributes leaves out the query and the headers, which can hold credentials.
func (req *request) attributes() []attribute.KeyValue {
	source, name := req.source()
	var all []attribute.KeyValue
	for _, pair := range [][2]string{
		{"http.request.method", recorded(req.Method)},
		{"http.route", req.route()},
		{"url.path", recorded(req.path)},
		{"server.address", recorded(req.Host)},
		{"client.address", req.clientAddress()},
		{"user_agent.original", recorded(req.UserAgent())},
		{"k8s.namespace.name", req.function.Namespace},
		{"faas.name", req.function.Name},
		{"faas.invocation_id", req.id},
		{"faas.version", req.w.Header().Get(protocol.VersionHeader)},
		{"vcs.ref.head.revision", req.w.Header().Get(protocol.RevisionHeader)},
		{"gitfn.source", source},
		{"gitfn.source.name", name},
	} {
		if pair[1] != "" {
			all = append(all, attribute.String(pair[0], pair[1]))
		}
	}
	if req.function.Name != "" {
		all = append(all, attribute.Bool("faas.coldstart", req.instanceAt.After(req.start)))
	}
	return all
}
