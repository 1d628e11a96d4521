package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestTimerFiresEachTickOnceAcrossPushesAndAKill(t *testing.T) {
	repo, file := newRepo(t), filepath.Join(t.TempDir(), "ticks")
	writeApp(repo, "binary", "0", "other")
	repo.Write("tick.sh", `echo "$HTTP_X_FISSION_TIMER_NAME $HTTP_X_REQUEST_ID" >> `+file)
	repo.Write("timer.yaml", harness.Object("Function", "tick", "environment: binary", "path: tick.sh")+
		harness.Object("TimeTrigger", "often", "functionRef: {name: tick}", "cron: '@every 2s'", "concurrencyPolicy: Allow")+
		harness.Object("TimeTrigger", "paused", "functionRef: {name: tick}", "cron: '* * * * * *'", "suspend: true"))
	up := serve(t, repo)
	ticks := func() int { return strings.Count(readFile(file), "often ") }

	// Pushes come faster than ticks: a timer that started over with each would never fire.
	for n := 1; ticks() < 3; n++ {
		if n > 300 {
			t.Fatal("pushes keep the timer from firing")
		}
		writeApp(repo, "binary", strconv.Itoa(n), "other")
		up.Wait(repo.CommitAndPush("Unrelated"))
		time.Sleep(200 * time.Millisecond) // This sets the rate of the pushes.
	}
	up.Kill()
	before := ticks()
	up.Start()
	poll.Until(t, "ticks go on after the restart", func() bool { return ticks() >= before+2 })

	up.Run("timer", "run", "paused").Want(t, 0, "succeeded")
	seen := map[string]bool{}
	for line := range strings.Lines(readFile(file)) {
		if seen[line] {
			t.Errorf("fired twice: %s", line)
		}
		seen[line] = true
	}
	if n := strings.Count(readFile(file), "paused "); n != 1 {
		t.Errorf("a suspended timer that was run once fired %d times", n)
	}
	poll.Until(t, "the status has the last and the next run", func() bool {
		trigger, err := typedClient(t, up.Site).TimeTriggers("default").Get(t.Context(), "often", metav1.GetOptions{})
		must(t)(nil, err)
		status := trigger.Status
		return status.LastRun != nil && status.LastRun.Result == "Succeeded" && status.NextRun != nil && len(status.Conditions) == 1
	})
}

func TestPrivateCallStaysOnItsCommit(t *testing.T) {
	repo, dir := newRepo(t, "node", "python"), t.TempDir()
	repo.Write("app.yaml", harness.Environment("node")+harness.Environment("python")+harness.Function("front", "node", "front.js")+
		harness.Object("Function", "back", "environment: python", "path: back.py")+
		harness.Object("HTTPTrigger", "back", "functionRef: {name: back}", "path: /back", "visibility: Internal"))
	repo.Write("front.js", strings.Replace(gated(dir, ""), "module.exports =", "const pause =", 1)+`
		module.exports = async ({request}) => {
			await pause();
			const ask = async (revision) => {
				const response = await fetch(process.env.GITFN_URL + '/back', {headers: revision ? {'X-Gitfn-Revision': revision} : {}});
				return await response.text() + '@' + response.headers.get('X-Gitfn-Revision');
			};
			return {status: 200, body: [await ask(request.get('X-Gitfn-Revision')), await ask(), await ask('f'.repeat(40))].join(' ')};
		};`)
	repo.Write(harness.Handler("python", "back", "old"))
	repo.Write("repository.yaml", harness.Object("Repository", "shop", "host: shop.example"))
	up := serve(t, repo, "--repository", filepath.Join(repo.Work, "repository.yaml"))
	old := repo.Git("rev-parse", "HEAD")
	for _, request := range [][2]string{{"/back", "shop.example"}, {"/front", "other.example"}} {
		if answer := up.Get(request[0], "Host", request[1]); answer.Status != http.StatusNotFound {
			t.Errorf("%v from outside: %d", request, answer.Status)
		}
	}

	finish := begin(t, up.URL+"/front", dir, "Host", "shop.example")
	repo.Write(harness.Handler("python", "back", "new"))
	next := repo.CommitAndPush("Second")
	up.Wait(next)
	if got, want := finish().Body, fmt.Sprintf("old@%s new@%s new@%[2]s", old, next); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
