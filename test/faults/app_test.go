package faults

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"

	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/harness"
)

//go:embed testdata/index.mjs
var handler string

// A flaw is why a commit must be rejected. They are in the order in which gitfn finds them.
var flaws = []string{"yaml", "conflict", "build", "load", "check"}

// retries holds those of each timer.
var retries = map[string]int{"once": 0, "retried": 1}

// change says how a commit differs from the one before. The function a is new in each.
type change struct {
	flaw      string
	functions []string
	// quiet stops the timers.
	quiet bool
}

// commit makes a commit, and returns its number. Clients call a and b all the time, and
// triggers and asynchronous calls go to b. built has a build, and is mostly cold. rogue is there to misbehave.
func (r *run) commit(c change) int {
	number := len(r.commits)
	write := func(function, flaw string) {
		self, err := json.Marshal(map[string]any{
			"host": r.witness.address.IP, "port": r.witness.address.Port, "function": function, "code": r.code[function], "flaw": flaw,
		})
		r.must(err)
		r.repo.Write(function+"/index.mjs", handler)
		r.repo.Write(function+"/self.json", string(self))
	}
	flawed := "a"
	if c.flaw == "build" {
		flawed = "built"
	}
	changed := append([]string{"a", flawed}, c.functions...)
	if number > 0 && r.commits[number-1].Flaw == "build" {
		changed = append(changed, "built")
	}
	for _, function := range changed {
		r.code[function] = number
		write(function, "")
	}
	write(flawed, c.flaw)

	specs := harness.Environment("node", "poolSize: 2", "maxPoolSize: 2", "resources: {limits: {memory: 192Mi}}", "defaults: {idleTimeout: 2s}") +
		harness.Function("a", "node", "a", `checks: [{path: "/a?kind=check"}]`) +
		harness.Function("b", "node", "b") +
		harness.Function("rogue", "node", "rogue", "timeout: 1s", "maxInstances: 2") +
		harness.Object("Package", "built", "environment: node", "source: {path: built}",
			// Like many, this build never gives the same bytes twice.
			"buildCommand: node index.mjs build && mkdir $DEPLOY_PKG && cp index.mjs self.json $DEPLOY_PKG && head -c 8 /dev/urandom > $DEPLOY_PKG/salt") +
		harness.Object("Function", "built", "package: built", "route: POST /built", "idleTimeout: 1s") +
		harness.Object("HTTPTrigger", "pinned", "functionRef: {name: a, revision: first}", "path: /pinned", "methods: [POST]") +
		// These two have the default settings, under which nothing that was accepted may be lost.
		harness.Object("HTTPTrigger", "later", "functionRef: {name: b}", "path: /later", "methods: [POST]", "async: true") +
		harness.Object("MessageQueueTrigger", "work", "functionRef: {name: b}", "topic: work", r.broker)
	for _, name := range []string{"once", "retried"} {
		specs += harness.Object("TimeTrigger", name, "functionRef: {name: b}", `cron: "* * * * * *"`, "concurrencyPolicy: Allow",
			fmt.Sprint("retries: ", retries[name]), fmt.Sprint("suspend: ", c.quiet))
	}
	switch c.flaw {
	case "yaml":
		specs += "\tbroken: [\n"
	case "conflict":
		specs += harness.Object("HTTPTrigger", "rival", "functionRef: {name: b}", "path: /a", "methods: [POST]")
	}
	r.repo.Write("app.yaml", specs)

	commit := history.Commit{Moment: r.moment(), Revision: r.repo.Commit(fmt.Sprint("Commit ", number)), Flaw: c.flaw, Code: maps.Clone(r.code)}
	r.commits = append(r.commits, commit)
	r.record(func(h *history.History) { h.Commits = r.commits })
	return number
}
