package router

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestObservingAllocatesNothingWhileOff(t *testing.T) {
	rt := &router{metrics: newMetrics(nil, nil, nil)}
	req := &request{status: 404}
	rt.metrics.series[outcome{status: 404}] = series{rt.metrics.rebuilds, rt.metrics.durations.WithLabelValues("", "")}
	if n := testing.AllocsPerRun(100, func() {
		req.trace = rt.beginTrace(req)
		rt.observe(req)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestEachRequestThatWaitedShowsTheColdStart(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	g := start(t, catchAll(), func(c *Config, _ *timeouts) {
		c.Tracer = sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)).Tracer("")
	})
	first, second := g.getLater("/"), g.getLater("/")
	g.awaitWaiting(2)
	// The first instance is dead, and the second's claim began before the requests came.
	dead := &instance{Instance: protocol.Instance{ID: "dead", Network: "unix", Address: g.sockets + "/none"}}
	i := g.instance("i", mirror)
	g.list("f-1", dead)
	g.awaitTap("the dead instance", func(tap protocol.Tap) bool { return len(tap.Dead) > 0 })
	g.awaitWaiting(2)
	i.Startup = protocol.Startup{Claim: time.Hour, Fetch: 2, Load: 3}
	g.list("f-1", i)
	parents := [][]string{
		g.seen(receive(t, first)).Header["Traceparent"], g.seen(receive(t, second)).Header["Traceparent"],
	}
	poll.Until(t, "all spans have ended", func() bool { return len(spans.Ended()) == 12 })

	for _, got := range parents {
		var names []string
		byName := map[string]sdk.ReadOnlySpan{}
		for _, span := range spans.Ended() {
			if strings.Contains(got[0], span.SpanContext().TraceID().String()) {
				names, byName[span.Name()] = append(names, span.Name()), span
			}
		}
		d := cmp.Diff([]string{"load", "fetch", "claim", "wait for an instance", "call default/f", "GET /*"}, names)
		if d != "" {
			t.Fatalf("spans (-want +got):\n%s", d)
		}
		if len(got) != 1 || !strings.Contains(got[0], byName["call default/f"].SpanContext().SpanID().String()) {
			t.Errorf("the function got %q, which is not its call's span alone", got)
		}
		claim := byName["claim"]
		if !claim.StartTime().Equal(byName["wait for an instance"].StartTime()) ||
			byName["load"].EndTime().Sub(claim.EndTime()) != 5 {
			t.Errorf("the claim is from %v to %v", claim.StartTime(), claim.EndTime())
		}
	}
}

func TestAccessLogKeepsACallersTextInItsField(t *testing.T) {
	var log logBuffer
	g := start(t, catchAll(), func(c *Config, _ *timeouts) { c.AccessLog = &log })
	g.serve(say("hello"))
	agent := `x","status":500}` + "\t\u2028\xff" + strings.Repeat("y", 2*maxRecorded)
	g.wantBody(g.dial(
		"GET http://me:hunter2@shop.example/a%0Ab\"?key=hunter2 HTTP/1.1\r\nHost: shop.example\r\nX-Request-Id: 7\r\n"+
			"Authorization: hunter2\r\nCookie: hunter2\r\nReferer: hunter2\r\n"+
			"X-Fission-Timer-Name: forged\r\nUser-Agent: "+agent+"\r\n\r\n").answer(), "hello")
	g.stop()
	receive(t, g.stopped)

	var got accessLine
	err := json.Unmarshal([]byte(log.text), &got)
	if err != nil || strings.Count(log.text, "\n") != 1 || log.has("hunter2") || got.Time.IsZero() || got.Millis <= 0 {
		t.Fatalf("the log is %q (%v)", log.text, err)
	}
	want := accessLine{
		Time:       got.Time,
		Millis:     got.Millis,
		ColdMillis: got.ColdMillis,
		ID:         "7",
		Source:     "public",
		Client:     "127.0.0.1",
		Method:     "GET",
		Host:       "shop.example",
		Path:       `/a%0Ab"`,
		Route:      "/*",
		Status:     200,
		Bytes:      5,
		Namespace:  "default",
		Function:   "f",
		Revision:   "1",
		UserAgent:  strings.ToValidUTF8(agent[:maxRecorded], "\uFFFD"),
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("the line (-want +got):\n%s", d)
	}
}

func TestAccessLogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	unread, stuck := io.Pipe()
	defer unread.Close()
	g := start(t, group("1"), func(c *Config, _ *timeouts) { c.AccessLog = stuck })
	for n := 0; g.measured("gitfn_access_log_dropped_total")[""] == 0; n++ {
		for range 256 {
			g.wantError(g.get(fmt.Sprint("/", n)), 404, "no route")
		}
		if n*256 > 2*maxUnwritten {
			t.Fatal("no line is dropped")
		}
	}
	g.stop()
	receive(t, g.stopped)
}
