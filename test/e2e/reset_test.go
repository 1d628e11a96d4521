package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

func pushHello(repo *gitserver.Repo, text string) string {
	writeApp(repo, "binary", text, "hello")
	return repo.CommitAndPush(text)
}

func wentBack(from, to string) string { return "went back from " + from[:7] + " to " + to[:7] }

// wantPendingReset checks that a fetch from now on finds a step back, and that this waits.
func wantPendingReset(t *testing.T, up *harness.Up, live, old string) {
	t.Helper()
	up.Wait(live)
	up.AwaitOutput([]string{"status"}, "Pending, latest commit "+old[:7]+", serving "+live[:7], wentBack(live, old), "after 60 s")
}

func TestOlderCopyOfTheGitServerDoesNotTakeProductionBack(t *testing.T) {
	repo := newRepo(t, "binary")
	old, other := pushHello(repo, "old"), repo.Bare+".other"
	repo.Git("clone", "--quiet", "--bare", "--no-local", repo.Bare, other)
	swap := func() {
		must(t)(nil, os.Rename(repo.Bare, other+".moving"))
		must(t)(nil, os.Rename(other, repo.Bare))
		must(t)(nil, os.Rename(other+".moving", other))
	}
	up := harness.Start(t, repo.HTTP(gitserver.HTTPOptions{}).URL, "--interval", "200ms")
	up.Wait(old) // This must not count later.
	// More than one fetch brings.
	for range 25 {
		repo.Commit("Between")
	}
	live := pushHello(repo, "live")
	up.Wait(live)

	swap()
	wantPendingReset(t, up, live, old)
	up.Run("wait", "--timeout", "1s").Want(t, 3) // It names no commit.
	// Now neither the cache nor the server has the live commit.
	restoreBackup(t, up)
	wantPendingReset(t, up, live, old)
	swap()
	up.AwaitOutput([]string{"status"}, "Live, serving "+live[:7])
	if history := up.Run("history").Want(t, 0); strings.Contains(history, "went back") {
		t.Errorf("production has moved:\n%s", history)
	}

	swap()
	up.Wait(old)
	up.WantBody("/hello", "old")
	restoreBackup(t, up)
	up.Run("wait").Want(t, 0, "the branch "+wentBack(live, old))
	up.Wait(pushHello(repo, "fixed"))
	up.Run("history").Want(t, 0, "old (the branch went back from "+live[:7]+")")
	if status := up.Status(); len(status.Warnings) > 0 {
		t.Errorf("the warning stays: %v", status.Warnings)
	}
}

func TestOnlyTheWebhookOfAResetConfirmsIt(t *testing.T) {
	repo := newRepo(t, "binary")
	old := pushHello(repo, "old")
	up := harness.New(t, repo.HTTP(gitserver.HTTPOptions{}).URL, "--interval", "200ms")
	up.Env = []string{"GITFN_WEBHOOK_SECRET=shared"}
	up.Start().Wait(old)
	hook := func(token, branch, before, after string, want int) {
		t.Helper()
		body := fmt.Sprintf(`{"ref": "refs/heads/%s", "before": %q, "after": %q}`, branch, before, after)
		if answer := up.Do(http.MethodPost, up.AdminURL+"/hooks/default/main", body, "X-Gitlab-Token", token); answer.Status != want {
			t.Fatalf("the webhook got %d %s", answer.Status, answer.Body)
		}
	}
	none := strings.Repeat("0", 40)
	hook("shared", "main", none, old, http.StatusAccepted)
	live := pushHello(repo, "live")
	up.Wait(live)

	repo.GitIn(repo.Bare, "update-ref", "refs/heads/main", old)
	wantPendingReset(t, up, live, old)
	hook("shared", "main", old, live, http.StatusAccepted)
	hook("shared", "hotfix", none, old, http.StatusAccepted)
	hook("forged", "main", live, old, http.StatusUnauthorized)
	wantPendingReset(t, up, live, old)

	hook("shared", "main", live, old, http.StatusAccepted)
	up.Run("wait", "--timeout", "40s").Want(t, 0, "Live, serving "+old[:7]) // It names no commit.
}

func TestTagsAndPreviewsWaitBeforeTheyGoBackToo(t *testing.T) {
	repo := newRepo(t, "binary")
	old, live := pushHello(repo, "old"), pushHello(repo, "live")
	feature, later := pushHello(repo, "feature"), pushHello(repo, "later")
	set := func(ref, commit string) { repo.GitIn(repo.Bare, "update-ref", ref, commit) }
	set("refs/tags/v1", old)
	set("refs/tags/stable", live)
	set("refs/heads/feature/x", later)
	up := harness.Start(t, repo.HTTP(gitserver.HTTPOptions{}).URL, "--interval", "200ms", "--previews", "feature/*", "--tag", "stable")
	up.Wait(live)
	up.Wait(later)

	set("refs/tags/stable", old)
	set("refs/heads/feature/x", feature)
	up.AwaitOutput([]string{"status"}, "the tag "+wentBack(live, old)+", or", "the branch "+wentBack(later, feature)+", or")
	up.Wait(feature)
	up.WantBody("/hello", "feature", "Host", "feature-x.localhost")
	up.WantBody("/hello", "live")

	// To choose another tag is to mean it.
	up.Stop()
	up.Args[len(up.Args)-1] = "v1"
	up.Start().Run("wait", "--timeout", "50s").Want(t, 0, "Live, serving "+old[:7])
}

func TestLocalResetGoesLiveAtOnceAndIsSaid(t *testing.T) {
	repo := newRepo(t, "binary")
	old, live := pushHello(repo, "old"), pushHello(repo, "live")
	up := harness.Start(t, repo.Bare)
	up.Wait(live)
	repo.GitIn(repo.Bare, "update-ref", "refs/heads/main", old)
	up.Run("wait", "--timeout", "50s").Want(t, 0, "Live, serving "+old[:7], wentBack(live, old))
	up.Run("history", "-o", "json").Want(t, 0, `"wentBackFrom": "`+live+`"`)
}
