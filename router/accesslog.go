package router

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"gitfn.dev/gitfn/internal/protocol"
)

const (
	// maxUnwritten is how many lines can wait for a slow writer. More are dropped.
	maxUnwritten = 4096
	// maxBatch is about the most bytes in one write.
	maxBatch = 64 << 10
)

// accessLog writes a line of JSON for each request, on a goroutine of its own.
type accessLog struct {
	lines      chan *accessLine
	dropped    prometheus.Counter
	stop, done chan struct{}
}

// accessLine leaves out the query and the headers, which can hold credentials.
type accessLine struct {
	Time       time.Time `json:"time"`
	ID         string    `json:"id"`
	Source     string    `json:"source"`
	SourceName string    `json:"sourceName,omitempty"`
	Client     string    `json:"client,omitempty"`
	Subject    string    `json:"subject,omitempty"`
	Method     string    `json:"method"`
	Host       string    `json:"host,omitempty"`
	Path       string    `json:"path"`
	Route      string    `json:"route,omitempty"`
	Status     int       `json:"status"`
	Bytes      int64     `json:"bytes"`
	Millis     float64   `json:"ms"`
	ColdMillis float64   `json:"coldMs,omitempty"`
	Namespace  string    `json:"namespace,omitempty"`
	Function   string    `json:"function,omitempty"`
	Revision   string    `json:"revision,omitempty"`
	UserAgent  string    `json:"userAgent,omitempty"`
	Trace      string    `json:"trace,omitempty"`
}

func newAccessLog(to io.Writer, dropped prometheus.Counter, log *slog.Logger) *accessLog {
	a := &accessLog{
		lines:   make(chan *accessLine, maxUnwritten),
		dropped: dropped,
		stop:    make(chan struct{}),
		done:    make(chan struct{}),
	}
	go a.write(to, log)
	return a
}

// add never blocks.
func (a *accessLog) add(req *request, span trace.SpanContext) {
	millis := func(d time.Duration) float64 { return float64(max(d, 0).Microseconds()) / 1000 }
	line := &accessLine{
		Time:       req.start.UTC(),
		ID:         req.id,
		Client:     req.clientAddress(),
		Subject:    recorded(req.identity.Subject),
		Method:     recorded(req.Method),
		Host:       recorded(req.Host),
		Path:       recorded(req.path),
		Route:      req.route(),
		Status:     req.status,
		Bytes:      req.relayed,
		Millis:     millis(time.Since(req.start)),
		ColdMillis: millis(req.instanceAt.Sub(req.start)),
		Namespace:  req.function.Namespace,
		Function:   req.function.Name,
		Revision:   req.w.Header().Get(protocol.RevisionHeader),
		UserAgent:  recorded(req.UserAgent()),
	}
	line.Source, line.SourceName = req.source()
	if span.IsValid() {
		line.Trace = span.TraceID().String()
	}
	select {
	case a.lines <- line:
	default:
		a.dropped.Inc()
	}
}

// write writes only whole lines, so that they do not mix with other output to the same file.
func (a *accessLog) write(to io.Writer, log *slog.Logger) {
	defer close(a.done)
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	for failing := false; ; batch.Reset() {
		select {
		case line := <-a.lines:
			_ = encoder.Encode(line) // Strings and numbers always encode.
		case <-a.stop:
			if len(a.lines) == 0 {
				return
			}
		}
		for len(a.lines) > 0 && batch.Len() < maxBatch {
			_ = encoder.Encode(<-a.lines)
		}
		n, err := to.Write(batch.Bytes())
		if err != nil {
			a.dropped.Add(float64(bytes.Count(batch.Bytes()[n:], []byte{'\n'})))
			if !failing {
				log.Warn("cannot write the access log, so its lines are dropped", "error", err)
			}
		}
		failing = err != nil
	}
}

// close waits up to a second for the last lines to be written.
func (a *accessLog) close() {
	close(a.stop)
	select {
	case <-a.done:
	case <-time.After(time.Second):
	}
}
