package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/otlp"
)

const callerSpan = "00f067aa0ba902b7"

func traceID(n int) string     { return fmt.Sprintf("%032x", n) }
func traceparent(n int) string { return "00-" + traceID(n) + "-" + callerSpan + "-01" }

// tracedApp has outer, which passes its traceparent on to inner. Both answer with what they got.
func tracedApp(write func(name, content string), more ...string) {
	write("inner.sh", `printf %s "$HTTP_TRACEPARENT"`)
	write("outer.js", `module.exports = async ({request}) => {
  const traceparent = request.get("traceparent");
  const inner = await fetch(process.env.GITFN_URL + "/inner", {headers: {traceparent}});
  return {status: 200, body: [traceparent, request.get("tracestate"), await inner.text()].join(" ")};
};`)
	write("app.yaml", harness.Environment("node", "poolSize: 0")+harness.Environment("binary")+harness.Function("inner", "binary", "inner.sh")+
		harness.Object("Function", "outer", "environment: node", "path: outer.js", "route: GET /outer/{id}")+strings.Join(more, ""))
}

func TestTraceparentPassesWhileTracingIsOff(t *testing.T) {
	repo := newRepo(t, "node")
	tracedApp(repo.Write)
	harness.Deploy(t, repo).WantBody("/outer/7", traceparent(1)+" a=b "+traceparent(1), "Traceparent", traceparent(1), "Tracestate", "a=b")
}

func TestTraces(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) { testTraces(t, protocol) })
	}
}

func testTraces(t *testing.T, protocol string) {
	repo, receiver, accessLog := newRepo(t, "node"), otlp.Start(t, protocol), filepath.Join(t.TempDir(), "access.log")
	tracedApp(repo.Write, harness.Function("broken", "node", "broken.js"),
		harness.Object("TimeTrigger", "nightly", "functionRef: {name: inner}", "cron: 0 3 1 1 *"),
		harness.Object("MessageQueueTrigger", "orders", "functionRef: {name: inner}", "topic: orders", "responseTopic: done"))
	repo.Write("broken.js", `throw new Error("hunter2");`)
	commit := repo.CommitAndPush("First")
	up := harness.New(t, repo.Bare, "--trial", "None", "--access-log", accessLog)
	up.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_HEADERS=X-Key=" + otlp.Key,
		"OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=staging",
		"OTEL_BSP_SCHEDULE_DELAY=3600000", // So only the stop sends them.
	}
	up.Start().Wait(commit)

	got := strings.Fields(up.Get("/outer/7?key=hunter2", "Traceparent", traceparent(1), "Tracestate", "a=b", "Authorization", "Bearer hunter2").Body)
	up.Get("/outer/8", "Traceparent", traceparent(2))
	up.Get("/broken", "Traceparent", traceparent(3))
	up.Get("/nowhere", "Traceparent", traceparent(4), "User-Agent", "not \xff UTF-8")
	if unsampled := up.Get("/inner", "Traceparent", strings.TrimSuffix(traceparent(5), "1")+"0").Body; !strings.Contains(unsampled, traceID(5)) || !strings.HasSuffix(unsampled, "-00") {
		t.Errorf("in a trace that is not sampled, the function got %q", unsampled)
	}
	fresh := strings.Split(up.Get("/inner", "Traceparent", "garbage").Body, "-")
	publishTo(t, up.Site, "orders", "{}", "-H", "traceparent: "+traceparent(6)).Want(t, 0)
	up.AwaitOutput([]string{"messages", "done"}, "Traceparent: "+traceparent(6))
	up.Run("timer", "run", "nightly").Want(t, 0)
	up.Stop()

	find := func(name string) otlp.Span {
		t.Helper()
		spans := receiver.Spans()
		at := slices.IndexFunc(spans, func(s otlp.Span) bool { return s.Name == name })
		if at < 0 {
			t.Fatalf("there is no span %q among %v", name, spans)
		}
		return spans[at]
	}
	const cold = "wait for an instance(claim, fetch, load), "
	for _, tc := range []struct{ trace, parent, want string }{
		{traceID(1), callerSpan, "GET /outer/{id}(" + cold + "call default/outer(GET /inner(" + cold + "call default/inner)))"},
		{traceID(2), callerSpan, "GET /outer/{id}(call default/outer(GET /inner(call default/inner)))"},
		{traceID(3), callerSpan, "GET /broken!(wait for an instance!)"},
		{traceID(4), callerSpan, "GET"},
		{traceID(5), callerSpan, ""},
		{traceID(6), callerSpan, "queue orders(call default/inner)"},
		{fresh[1], "", "GET /inner(call default/inner)"},
		{find("timer nightly").Trace, "", "timer nightly(call default/inner)"},
	} {
		if tree := receiver.Tree(tc.trace, tc.parent); tree != tc.want {
			t.Errorf("trace %s is %q, want %q", tc.trace, tree, tc.want)
		}
	}
	parent := func(name string) string { return "00-" + traceID(1) + "-" + find(name).ID + "-01" }
	if want := []string{parent("call default/outer"), "a=b", parent("call default/inner")}; !slices.Equal(got, want) {
		t.Errorf("the functions got %q, want %q", got, want)
	}
	first, wait := find("GET /outer/{id}"), find("wait for an instance")
	if claim, load := find("claim"), find("load"); !slices.IsSorted([]uint64{first.Start, wait.Start, claim.Start, claim.End, load.Start, load.End, wait.End, first.End}) {
		t.Errorf("the cold start's steps are out of order: %v", []otlp.Span{first, wait, claim, load})
	}
	for key, want := range map[string]string{
		"service.name": "gitfn", "deployment.environment.name": "staging", "url.path": "/outer/7", "http.response.status_code": "200",
		"faas.name": "outer", "faas.coldstart": "true", "vcs.ref.head.revision": commit, "client.address": "127.0.0.1",
	} {
		if first.Attributes[key] != want {
			t.Errorf("%s is %q, want %q", key, first.Attributes[key], want)
		}
	}

	log := readFile(accessLog)
	if all := fmt.Sprint(receiver.Spans(), log); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is in the spans or the access log: %s", all)
	}
	sources := map[string]int{}
	for text := range strings.Lines(log) {
		var line struct {
			Source, Path, Trace string
			ColdMs              float64
		}
		must(t)(nil, json.Unmarshal([]byte(text), &line))
		if sources[line.Source]++; line.Path == "/outer/7" && (line.Trace != traceID(1) || line.ColdMs == 0) || line.Path == "/outer/8" && line.ColdMs != 0 {
			t.Errorf("the access log has %s", text)
		}
	}
	if got, want := fmt.Sprint(sources), "map[function:2 public:6 queue:1 timer:1]"; got != want {
		t.Errorf("the access log has lines from %s, want %s", got, want)
	}
}
