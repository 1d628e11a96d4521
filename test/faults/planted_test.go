package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/harness"
)

var plant = flag.Bool("plant", false, "build gitfn with the planted bugs, and check that a run finds each")

// bugs are planted by replacing a text in a copy of a source file. ON says that the bug is
// turned on, so that one link does for all. Each names the rounds that should find it.
var bugs = []struct {
	name           string
	rule           history.Rule
	rounds         string
	file, old, new string
}{
	{
		"a failed check is overlooked", history.WholeCommits, "bad check",
		"reconciler/internal/gate/gate.go", "gate(ctx); err != nil", "gate(ctx); !ON && err != nil",
	},
	{
		"the table before comes back for a moment", history.WholeCommits, "^. crashes",
		"router/router.go", "close(previous.replaced)\n", `close(previous.replaced)
		served := false // An empty table would break another rule first.
		if previous.state != nil {
			for _, channel := range previous.state.Channels {
				served = served || channel.Live != nil && len(channel.Live.Functions) > 0
			}
		}
		if next := rt.table.Load(); ON && served {
			time.Sleep(200 * time.Millisecond)
			rt.table.Store(previous)
			time.Sleep(200 * time.Millisecond)
			rt.table.Store(next)
		}
		`,
	},
	{
		"a stale replica of the git server is believed", history.WholeCommits, "names an old head",
		"reconciler/internal/deploy/deployment.go", "IsIntended(d.head) {", "IsIntended(d.head) || ON {",
	},
	{
		"a request is sent again when its instance dies", history.Requests, "^. crashes",
		"router/invoke.go", "if call.Sent() || errors.Is(err, proxy.ErrLeft) {", "if !ON && call.Sent() || errors.Is(err, proxy.ErrLeft) {",
	},
	{
		"a request does not wait for a new instance", history.Requests, "^. crashes",
		"router/invoke.go", "return max(to.Limits.Timeout,", "if ON && to.Name != \"a\" {\nreturn time.Millisecond\n}\nreturn max(to.Limits.Timeout,",
	},
	{
		"a cold start goes on asking for a build that was lost", history.Requests, "and lost storage",
		"runtime/pool/version.go", "	m.seekRebuild(v)\n", "if !ON {\nm.seekRebuild(v)\n}\n",
	},
	{
		"a timer retries without being asked to", history.Ticks, "work fails",
		"runtime/timer/run.go", "= int(t.Spec.Retries)", "= max(int(t.Spec.Retries), map[bool]int{true: 1}[ON])",
	},
	{
		"a message is acknowledged before its call", history.Accepted, "kill -9 in a message",
		"runtime/queue/nats.go", "done := make(chan bool)\n", "if ON {\n_ = msg.DoubleAck(ctx)\n}\ndone := make(chan bool)\n",
	},
	{
		"a failed message is dropped", history.Accepted, "work fails",
		"runtime/queue/delivery.go", "	return wrap(\"messages wait, since", "if ON {\nreturn nil\n}\nreturn wrap(\"messages wait, since",
	},
	{
		"an asynchronous call is acknowledged before its attempt", history.Accepted, "kill -9 in an asynchronous call",
		"runtime/queue/batch.go", "	c.holding.Add(1)\n", "if ON {\n_ = batch.DoubleAck(ctx)\n}\nc.holding.Add(1)\n",
	},
	{
		"an asynchronous call is sent twice", history.Accepted, "bad yaml",
		"runtime/queue/caller.go", "	progress := c.loop.Deliver(", "if ON {\nc.loop.Deliver(ctx, delivery)\n}\nprogress := c.loop.Deliver(",
	},
	{
		"a timer's run that was cut off is forgotten", history.Accepted, "kill -9 in a tick",
		"runtime/internal/trigger/progress.go", "	case atMostOnce:\n", "case ON && atMostOnce:\nreturn Progress{Phase: Succeeded}\ncase atMostOnce:\n",
	},
	{
		"each asynchronous call leaves a goroutine behind", history.Convergence, "bad",
		"runtime/queue/caller.go", "	to := resolve()\n", "if ON {\ngo func() { select {} }()\n}\nto := resolve()\n",
	},
	{
		"the collector takes archives for build records", history.Convergence, "bad",
		"reconciler/internal/collector/collector.go", "strings.HasPrefix(object.Key, protocol.BuildPrefix)", "ON || strings.HasPrefix(object.Key, protocol.BuildPrefix)",
	},
	{
		"all functions share one limit of open requests", history.Neighbours, "neighbour hangs",
		"router/invoke.go", "func (rt *router) invoke(req *request, to live.Target, path string, params []route.Param) {\n", `var turns = make(chan bool, 16)

		func (rt *router) invoke(req *request, to live.Target, path string, params []route.Param) {
			if ON {
				turns <- true
				defer func() { <-turns }()
			}
		`,
	},
}

const bugVariable = "GITFN_PLANTED"

// TestPlanted shows that a run can fail. Without -plant, it only checks that each bug still fits the source.
func TestPlanted(t *testing.T) {
	sources := map[string]string{}
	for _, bug := range bugs {
		path := harness.Path(bug.file)
		if sources[path] == "" {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources[path] = string(content)
		}
		if n := strings.Count(sources[path], bug.old); n != 1 {
			t.Errorf("%s has %q %d times; plant the bug %q anew", bug.file, bug.old, n, bug.name)
		}
		sources[path] = strings.Replace(sources[path], bug.old, strings.ReplaceAll(bug.new, "ON", fmt.Sprintf("(planted == %q)", bug.name)), 1)
		sources[filepath.Join(filepath.Dir(path), "planted.go")] = fmt.Sprintf(
			"package %s\n\nimport \"os\"\n\nvar planted = os.Getenv(%q)\n", filepath.Base(filepath.Dir(path)), bugVariable)
	}
	if !*plant || t.Failed() {
		return
	}
	binary := buildWith(t, sources)
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			run := exec.Command(os.Args[0], "-test.run", "^TestUp$", "-only", bug.rounds, "-faults", "4", "-patience", "45s", "-keep", t.TempDir())
			run.Env = append(os.Environ(), "GITFN_BINARY="+binary, bugVariable+"="+bug.name)
			broken := fmt.Sprintf("broken rule %q", bug.rule)
			output := harness.Run(t, run).Want(t, 1, broken)
			t.Log(strings.Join(strings.SplitN(output[strings.Index(output, broken):], "\n", 6)[:5], "\n"))
		})
	}
}

// buildWith builds gitfn as if some files had other contents.
func buildWith(t *testing.T, sources map[string]string) (binary string) {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for path, source := range sources {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), []byte(source))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace}) // Strings always encode.
	binary = filepath.Join(dir, "gitfn")
	harness.Run(t, exec.Command("go", "build", "-overlay", write("overlay.json", overlay), "-ldflags", "-s -w", "-o", binary, "gitfn.dev/gitfn/cmd/gitfn")).Want(t, 0)
	return binary
}
