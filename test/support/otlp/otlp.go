// Package otlp receives spans as an OpenTelemetry collector does, over HTTP or gRPC.
package otlp

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"gitfn.dev/gitfn/test/support/need"
)

// Key is the X-Key header that a Receiver wants.
const Key = "collector-key"

// Span is a span, with its IDs in hex. Attributes has its resource's too.
type Span struct {
	Trace, ID, Parent, Name string
	Start, End              uint64
	Failed                  bool
	Attributes              map[string]string
}

// Receiver keeps all that it gets.
type Receiver struct {
	collector.UnimplementedTraceServiceServer
	URL string

	mu    sync.Mutex
	spans []Span
}

// Start starts a Receiver that refuses any protocol but the one named, as in $OTEL_EXPORTER_OTLP_PROTOCOL.
func Start(t testing.TB, protocol string) *Receiver {
	listener := need.Listener(t)
	r := &Receiver{URL: "http://" + listener.Addr().String()}
	var handler http.Handler = http.HandlerFunc(r.serveHTTP)
	if protocol == "grpc" {
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		handler = server
	}
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Key") != Key {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, req)
	})}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return r
}

func (r *Receiver) serveHTTP(w http.ResponseWriter, req *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(req.Body); err != nil || req.URL.Path != "/v1/traces" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = r.Export(req.Context(), &export)
}

// Export implements collector.TraceServiceServer.
func (r *Receiver) Export(_ context.Context, export *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range export.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				span := Span{
					Trace: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId), Parent: hex.EncodeToString(s.ParentSpanId), Name: s.Name,
					Start: s.StartTimeUnixNano, End: s.EndTimeUnixNano, Failed: s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR, Attributes: map[string]string{},
				}
				for _, a := range slices.Concat(resource.Resource.Attributes, s.Attributes) {
					value := a.Value.ProtoReflect()
					span.Attributes[a.Key] = fmt.Sprint(value.Get(value.WhichOneof(value.Descriptor().Oneofs().Get(0))))
				}
				r.spans = append(r.spans, span)
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

// Spans returns all so far, in order of their start.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(r.spans), func(a, b Span) int { return int(a.Start - b.Start) })
}

// Tree writes the spans under a parent, as in "a(b, c!)". A failed one has the "!".
func (r *Receiver) Tree(trace, parent string) string {
	var children []string
	for _, span := range r.Spans() {
		if span.Trace == trace && span.Parent == parent {
			text := span.Name
			if span.Failed {
				text += "!"
			}
			if below := r.Tree(trace, span.ID); below != "" {
				text += "(" + below + ")"
			}
			children = append(children, text)
		}
	}
	return strings.Join(children, ", ")
}
