package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestKillAtEachStepLeavesOneWholeCommit(t *testing.T) {
	repo := newRepo(t, "node")
	names := []string{"a", "b", "c"}
	writeApp(repo, "node", "start", names...)
	up := serve(t, repo, "--verbose")
	texts := map[string]string{repo.Git("rev-parse", "HEAD"): "start"}

	for _, step := range []string{"name=load", "name=validate", "name=record", "name=prepare", "name=flip", "name=confirm", " live in "} {
		before := repo.Git("rev-parse", "HEAD")
		writeApp(repo, "node", step, names...)
		after := repo.Commit("Next")
		texts[after] = step
		up.KillAt(step)
		repo.Push()
		up.Exit()

		// With the source gone, what serves is just what the kill left.
		rename(t, repo.Bare, repo.Bare+".away")
		up.Start().AwaitReady()
		serving := up.Get("/a").Revision()
		flipped := step == "name=confirm" || step == " live in "
		if serving != after && (serving != before || flipped) {
			t.Fatalf("killed at %s: %q serves; it was %s, and %s was pushed", step, serving, before, after)
		}
		for _, name := range names {
			if got := up.WantBody("/"+name, texts[serving]).Revision(); got != serving {
				t.Errorf("killed at %s: %s answers for %s, and a for %s", step, name, got, serving)
			}
		}
		poll.Until(t, "the status shows what serves", func() bool {
			status := up.Status()
			return status.State == v1.Unreachable && status.Live == serving
		})

		rename(t, repo.Bare+".away", repo.Bare)
		up.Wait(after)
		up.WantBody("/c", step)
	}
}

func rename(t *testing.T, from, to string) {
	t.Helper()
	if err := os.Rename(from, to); err != nil {
		t.Fatal(err)
	}
}

func TestNoChildOutlivesKill(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("parent", "node", "parent.js"))
	repo.Write("parent.js", `const child = require('child_process').spawn('sleep', ['600']);
		module.exports = async () => ({status: 200, body: "started"});`)
	up := serve(t, repo)
	up.Get("/parent")
	sleeping := up.Descendants("sleep 600")
	if len(sleeping) != 1 {
		t.Fatalf("the function has the children %v", sleeping)
	}
	family := up.Descendants("")
	up.Kill()
	poll.Until(t, "all of gitfn's processes have gone", func() bool { return !slices.ContainsFunc(family, harness.IsRunning) })
}

// gated is a Node handler that notes its start in DIR/started, and answers text once DIR/gate exists.
func gated(dir, text string) string {
	return fmt.Sprintf(`const fs = require('fs');
		module.exports = async () => {
			fs.appendFileSync(%q, 'x');
			while (!fs.existsSync(%q)) await new Promise(resolve => setTimeout(resolve, 10));
			return {status: 200, body: %q};
		};`, filepath.Join(dir, "started"), filepath.Join(dir, "gate"), text)
}

// begin sends a request to a gated handler. The function that it returns opens the gate and returns the answer.
func begin(t *testing.T, url, dir string, headers ...string) (finish func() harness.Answer) {
	t.Helper()
	answered := make(chan harness.Answer, 1)
	go func() {
		answer, err := harness.Send(http.MethodGet, url, "", headers...)
		if err != nil {
			answer.Body = err.Error()
		}
		answered <- answer
	}()
	poll.Until(t, "the call has started", func() bool { return readFile(filepath.Join(dir, "started")) != "" })
	return func() harness.Answer {
		writeFile(t, filepath.Join(dir, "gate"), "")
		return <-answered
	}
}

func TestInterruptDrainsAndTheNextRunKeepsTheRelease(t *testing.T) {
	repo, dir := newRepo(t, "node"), t.TempDir()
	writeApp(repo, "node", "", "slow")
	repo.Write("slow.js", "console.log('said before the restart');\n"+gated(dir, "finished"))
	up := serve(t, repo)
	token := up.Run("token").Want(t, 0)
	up.Run("up", repo.Bare, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0").Want(t, 1, up.Data)

	finish := begin(t, up.URL+"/slow", dir)
	up.Signal(syscall.SIGINT)
	poll.Until(t, "gitfn is stopping", func() bool { return strings.Contains(up.Log(), "stopping") })
	if answer := finish(); answer.Body != "finished" {
		t.Errorf("the open request got %d %q", answer.Status, answer.Body)
	}
	if code := up.Exit(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	up.Run("status").Want(t, 1, "no `gitfn up` answers")

	// The new flags hold, though no commit has come; and they would prune everything.
	repo.Write("elsewhere/none.yaml", "")
	commit := repo.CommitAndPush("Add an empty folder of specs")
	up.Args = append(up.Args, "--path", "elsewhere")
	up.Start().Run("wait", commit).Want(t, 1, "Held")
	up.Run("logs", "slow").Want(t, 0, "said before the restart")
	up.WantBody("/slow", "finished")
	up.Run("token").Want(t, 0, token)
	up.Stop()
}
