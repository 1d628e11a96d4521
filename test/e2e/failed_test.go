package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestFailedWorkOfEveryKindIsKeptUntilItIsRetriedOrDropped(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	w.always(http.StatusServiceUnavailable)
	const ref = "functionRef: {name: hook}"
	repo.Write("app.yaml", asyncApp("retries: 1")+
		harness.Object("MessageQueueTrigger", "orders", ref, "topic: orders", "responseTopic: answers")+
		harness.Object("TimeTrigger", "nightly", ref, "cron: '@yearly'")+
		harness.Object("KubernetesWatchTrigger", "maps", ref, "kind: ConfigMap", "labelSelector: {watched: maps}", "retries: 0"))
	site, onUp := deployAnywhere(t, repo)
	site.Kubectl("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one, labels: {watched: maps}}", "create", "-f", "-").Want(t, 0)
	awaitFailed(t, site, 1)

	const body = `{"call": 1, "password": "in-the-body"}`
	id := accept(t, site, "/hook?token=in-the-query&page=2", body, "Authorization", "Bearer in-a-header", "Cookie", "s=in-a-cookie", "Content-Type", "application/json")
	large := "message" + strings.Repeat("x", 900<<10)
	publishTo(t, site, "orders", large, "-H", "Content-Type: text/plain").Want(t, 0)
	if call := awaitCall(t, site, id, protocol.CallFailed); call.Attempts != 2 || call.Status != http.StatusServiceUnavailable {
		t.Errorf("got %+v", call)
	}
	awaitFailed(t, site, 3)
	site.Run("timer", "run", "nightly").Want(t, 1, "status 503")

	onUp(killAndStart)
	byTrigger := map[string]protocol.FailedWork{}
	for _, failed := range awaitFailed(t, site, 4) {
		if byTrigger[failed.Trigger] = failed; failed.Function != "hook" || !strings.Contains(failed.Error, "status 503") || failed.Time.IsZero() {
			t.Errorf("got %+v", failed)
		}
	}
	site.Run("status").Want(t, 0, "function hook has failed work (4)")
	if n := site.Metric("gitfn_failed_work", `function="hook"`); n != 4 {
		t.Errorf("the metric is %v", n)
	}
	for _, args := range [][]string{{"failed", "show", id}, {"failed", "show", id, "-o", "json"}, {"failed", "list"}, {"calls", "get", id}} {
		if shown := site.Run(args...).Want(t, 0, id); strings.Contains(shown, "in-a-") || strings.Contains(shown, "in-the-") {
			t.Errorf("%v shows a credential:\n%s", args, shown)
		}
	}
	site.Run("failed", "show", id).Want(t, 0, "token=***&page=2", `"call": 1`, "Authorization: ***")
	site.Run("failed", "show", byTrigger["orders"].ID).Want(t, 0, large)

	site.Run("failed", "drop").Want(t, 2, "--all")
	site.Run("failed", "drop", "").Want(t, 2, "empty")
	site.Run("failed", "drop", "--all", "--function", "").Want(t, 2, "empty")
	site.Run("failed", "drop", "nonsense").Want(t, 1, "no failed work has the ID")
	site.Run("failed", "drop", "--function", "other").Want(t, 0, "dropped 0")
	site.Run("failed", "drop", byTrigger["maps"].ID).Want(t, 0, "dropped 1")
	if left := site.Status().Failed; left != 3 {
		t.Errorf("after a drop the status counts %d entries, want 3", left)
	}

	// What fails again is listed again, under its ID.
	site.Run("failed", "retry", id).Want(t, 0, "retried 1")
	w.await(`{"call"`, 4)
	awaitCall(t, site, id, protocol.CallFailed)
	awaitFailed(t, site, 3)

	w.always(http.StatusOK)
	site.Run("failed", "retry", "--all").Want(t, 0, "retried 3")
	awaitCall(t, site, id, protocol.CallSucceeded)
	if last := w.await(`{"call"`, 5)[4]; last.id() != id || string(last.Body) != body || last.Headers["authorization"] != "Bearer in-a-header" {
		t.Errorf("the retry came as %+v", last)
	}
	if got := w.await("message", 2); got[1].id() != got[0].id() || string(got[1].Body) != large {
		t.Error("the message came back changed")
	}
	site.AwaitOutput([]string{"messages", "answers"}, "answer 200", byTrigger["orders"].ID)
	poll.Until(t, "the timer's run has come again", func() bool {
		return strings.Count(fmt.Sprint(w.saw("")), "x-request-id:"+byTrigger["nightly"].ID) == 2
	})
	awaitFailed(t, site, 0)
	// Unless it was restarted, the watch still tells of its last event.
	if status := site.Status(); status.Failed != 0 || strings.Contains(fmt.Sprint(status.Warnings), "failed work") {
		t.Errorf("the status is %+v", status)
	}
}

func TestOnlyThePoisonFails(t *testing.T) {
	for name, send := range map[string]func(*testing.T, *harness.Site, string){
		"messages": func(t *testing.T, site *harness.Site, body string) {
			publishTo(t, site, "in", body, "-H", "Content-Type: text/plain").Want(t, 0)
		},
		"calls": func(t *testing.T, site *harness.Site, body string) {
			accept(t, site, "/hook", body, "Content-Type", octets)
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo := newRepo(t, "node")
			w := newWitness(t, repo)
			repo.Write("app.yaml", asyncApp("retries: 0")+harness.Object("MessageQueueTrigger", "in", "functionRef: {name: hook}", "topic: in"))
			site := harness.Deploy(t, repo)

			// The nine are in flight when the poison first comes, and would be again each time that they went together.
			var handled sync.Map
			poisoned := make(chan struct{})
			poison := sync.OnceFunc(func() { close(poisoned) })
			t.Cleanup(poison)
			w.answerWith(func(r *http.Request, s sighting) int {
				if string(s.Body) == "poison" {
					poison()
					return crashNow
				}
				select {
				case <-poisoned:
					handled.Store(string(s.Body), nil)
				default:
					<-r.Context().Done()
				}
				return http.StatusOK
			})
			for i := range 9 {
				send(t, site, fmt.Sprint("good", i))
			}
			w.await("good", 9)
			send(t, site, "poison")
			failed := awaitFailed(t, site, 1)[0]
			site.Run("failed", "show", failed.ID).Want(t, 0, "\npoison\n", "died")
			w.await("good", 18)
			for i := range 9 {
				if _, ok := handled.Load(fmt.Sprint("good", i)); !ok {
					t.Errorf("good%d was not handled", i)
				}
			}
			if good := len(w.saw("good")); good != 18 || awaitFailed(t, site, 1)[0].Attempts != 1 {
				t.Errorf("the nine came %d times, and the poison is %+v", good, failed)
			}
		})
	}
}

func TestATimersRunIsResumedOrListed(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	timer := func(name string, retries int) string {
		return harness.Object("TimeTrigger", name, "functionRef: {name: hook}", "cron: '@yearly'", "path: /"+name, fmt.Sprint("retries: ", retries))
	}
	repo.Write("app.yaml", asyncApp()+timer("patient", 10)+timer("once", 0)+timer("twice", 1))
	up := serve(t, repo)
	start := func(name string) {
		cmd := up.Command("timer", "run", name)
		must(t)(nil, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // It fails when gitfn goes.
	}

	t.Log("a clean restart while a run waits for a retry")
	w.always(http.StatusInternalServerError)
	start("patient")
	w.await("", 2)
	up.Stop()
	w.always(http.StatusOK)
	before := len(w.saw(""))
	up.Start().AwaitReady()
	if got := w.await("", before+1); got[before].id() != got[0].id() || got[before].Headers["x-gitfn-attempt"] != fmt.Sprint(before+1) {
		t.Errorf("the attempts were %+v", got)
	}

	t.Log("a kill during two runs")
	release := w.hold("")
	start("once")
	start("twice")
	w.await("", before+3)
	up.Kill()
	release()
	up.Start().AwaitReady()
	if failed := awaitFailed(t, up.Site, 1)[0]; failed.Trigger != "once" || failed.Attempts != 1 || !strings.Contains(failed.Error, "gitfn stopped") {
		t.Errorf("got %+v", failed)
	}
	if got := w.await("", before+4); len(got) != before+4 || got[before+3].URL != "/twice" {
		t.Errorf("the attempts were %+v", got)
	}
}
