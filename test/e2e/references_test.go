package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestEveryReferenceServesRoutesAndTimers(t *testing.T) {
	t.Parallel()
	repo := gitserver.New(t)
	say := func(name, text string) {
		repo.Write(name+".sh", fmt.Sprintf(`echo "timer $HTTP_X_FISSION_TIMER_NAME got %s" >&2; printf %[1]s`, text))
	}
	app := harness.Environment("binary") + harness.Function("hello", "binary", "hello.sh") + harness.Function("other", "binary", "other.sh")
	say("hello", "old")
	say("other", "other")
	say("gone", "gone")
	repo.Write("app.yaml", app+harness.Function("gone", "binary", "gone.sh"))
	site := harness.Deploy(t, repo)
	first := site.WantBody("/hello", "old")
	commit, version := first.Revision(), first.Header.Get(protocol.VersionHeader)

	references := map[string]struct{ ref, body string }{
		"name":     {"name: hello", "new"},
		"revision": {"name: hello, revision: '" + commit + "'", "old"},
		"version":  {"name: hello, version: " + version, "old"},
		"weights":  {"weights: {hello: 1, other: 0}", "new"},
	}
	host := "host: ''"
	if harness.OnCluster() {
		host = "host: " + site.Host()
	}
	triggers := func(name, ref string) string {
		ref = "functionRef: {" + ref + "}"
		return harness.Object("HTTPTrigger", name, ref, "path: /"+name, host) + harness.Object("TimeTrigger", name, ref, "cron: '@daily'", "suspend: true")
	}
	loose := triggers("loose-split", "weights: {hello: 1, other: 1, later: 98}")
	app += triggers("git-split", "weights: {hello: 1, other: 1}") + triggers("git-gone", "name: gone, revision: '"+commit+"'")
	for kind, r := range references {
		app, loose = app+triggers("git-"+kind, r.ref), loose+triggers("loose-"+kind, r.ref)
	}
	say("hello", "new")
	repo.Remove("gone.sh")
	repo.Write("app.yaml", app)
	site.Wait(repo.CommitAndPush("Second"))
	site.Kubectl(loose, "apply", "-f", "-").Want(t, 0)

	fire := func(timer, function, text string) {
		t.Helper()
		poll.Until(t, "the timer "+timer+" runs", func() bool {
			run := site.Command("timer", "run", site.Namespace+"/"+timer)
			run.Args = append(run.Args, "--repo=") // A loose timer is no Repository's.
			return harness.Run(t, run).Code == 0
		})
		site.AwaitOutput([]string{"logs", function}, "timer "+timer+" got "+text)
	}
	for _, origin := range []string{"git-", "loose-"} {
		for kind, r := range references {
			site.AwaitBody("/"+origin+kind, r.body)
			answer := site.Get("/" + origin + kind)
			if pinned := r.body == "old"; (answer.Header.Get(protocol.VersionHeader) == version) != pinned || kind == "revision" && answer.Revision() != commit {
				t.Errorf("%s%s answers with %v", origin, kind, answer.Header)
			}
			fire(origin+kind, "hello", r.body)
		}
		bodies := map[string]bool{}
		poll.Until(t, "the weighted route is there", func() bool { return site.Get("/"+origin+"split").Status != http.StatusNotFound })
		poll.Until(t, "both weighted functions have answered", func() bool {
			bodies[site.Get("/"+origin+"split").Body] = true
			return len(bodies) > 1
		})
		if got := strings.Join(slices.Sorted(maps.Keys(bodies)), " "); got != "new other" {
			t.Errorf("%ssplit answers %s", origin, got)
		}
	}
	site.WantBody("/git-gone", "gone")
	fire("git-gone", "gone", "gone")
}
