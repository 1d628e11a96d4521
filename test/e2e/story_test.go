package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// The developer has git, the forge and the Repository's token. Polls are an hour apart, so
// what happens before any `gitfn wait` is the work of the webhook.
func TestFromABranchToAGreenCommit(t *testing.T) {
	harness.NotOnCluster(t)
	repo := newRepo(t, "binary")
	forge := repo.Gitea()
	writeApp(repo, "binary", "one", "cart", "healthy")
	first := repo.CommitAndPush("First")
	up := harness.New(t, forge.URLWithToken(), "--forge", "gitea", "--previews", "feature/*", "--interval", "1h")
	up.Env = []string{"GITFN_WEBHOOK_SECRET=hook-secret"}
	up.Start().Wait(first)
	forge.AddWebhook(up.AdminURL+"/hooks/default/main", "hook-secret")
	setSpec(t, up.Site, `{"rollout": {"steps": [30, 60], "interval": "200ms", "minRequests": 10, "maxSlowdown": "30s"}}`)
	developer := newJob(t, up, repo.Work, "default/main")
	developer.run("wait").Want(t, 0)
	stop := harness.SteadyLoad(t, up.URL+"/healthy")

	const production, preview, host = "gitfn/default/main", "gitfn/default/main/preview", "feature-coupons.localhost"
	awaitMark := func(commit, context, state, text string, meanwhile func()) (mark gitserver.CommitStatus) {
		t.Helper()
		poll.Until(t, "the forge shows "+state+" with "+text, func() bool {
			meanwhile()
			mark = forge.Status(commit, context)
			return mark.State == state && strings.Contains(mark.Description, text)
		})
		return mark
	}
	idle := func() {}
	order := func() {
		for range 5 {
			up.Do(http.MethodPost, "/cart", "an order")
		}
	}

	// A branch, whose fault shows only on an order.
	repo.Git("switch", "--create", "feature/coupons")
	repo.Write("cart.sh", "echo with coupons >&2; [ -z \"$(cat)\" ] && printf two\n")
	feature := repo.Commit("Take coupons")
	developer.run("diff").Want(t, 0, "default/cart restarts: code")
	repo.Git("push", "origin", "feature/coupons")

	// Its preview.
	url := awaitMark(feature, preview, "success", "", idle).URL
	if !strings.Contains(url, host) {
		t.Errorf("the commit links to %q, not to its preview", url)
	}
	developer.run("wait").Want(t, 0, "preview feature/coupons: Live", url)
	developer.run("status").Want(t, 0, "Live, serving "+first[:7], url)
	up.WantBody("/cart", "two", "Host", host)
	up.WantBody("/cart", "one")
	up.Run("invoke", "cart", "--preview", "feature/coupons").Want(t, 0, "two")
	poll.Until(t, "the preview's logs show", func() bool {
		return strings.Contains(developer.run("logs", "cart", "--preview", "feature/coupons").Output, "with coupons")
	})
	if output := developer.run("logs", "cart").Want(t, 0); strings.Contains(output, "with coupons") {
		t.Errorf("production's logs have the preview's:\n%s", output)
	}

	// The merge ends the preview, and starts a canary.
	repo.Git("switch", "main")
	repo.Git("merge", "--no-ff", "--message", "Merge the coupons", "feature/coupons")
	merge := strings.TrimSpace(repo.Git("rev-parse", "HEAD"))
	repo.Git("push", "origin", "main", ":feature/coupons")
	awaitMark(merge, production, "pending", "Canary at 30%", idle)
	waiting, progress := developer.start("wait", "--timeout", "5m")
	if line, _ := progress.ReadString('\n'); !strings.HasPrefix(line, "canary "+merge[:7]+" takes 30% of the requests, in step 1 of 2") {
		t.Errorf("during the canary, `gitfn wait` printed %q", line)
	}
	poll.Until(t, "the preview has gone", func() bool {
		return len(up.Status().Previews) == 0 && up.Get("/cart", "Host", host).Revision() != feature
	})

	// Orders fail on it, so it is rolled back.
	awaitMark(merge, production, "failure", "app.yaml:", order)
	ended(waiting, progress).Want(t, 1, "the canary was rolled back", "serving "+first[:7])
	for range 10 {
		if answer := up.Do(http.MethodPost, "/cart", "an order"); answer.Body != "one" {
			t.Fatalf("after the rollback: %+v", answer)
		}
	}

	// The fix passes every step.
	repo.Write("cart.sh", "printf three\n")
	fix := repo.CommitAndPush("Take orders again")
	awaitMark(fix, production, "success", "Live", order)
	developer.run("wait").Want(t, 0, "Live, serving "+fix[:7])
	up.WantBody("/cart", "three")
	developer.run("history").Want(t, 0, fix[:7]+"  Live", merge[:7]+"  Failed", first[:7]+"  Replaced")
	if status := up.Status(); status.State != v1.Live || status.Canary != nil || forge.Status(merge, production).State != "failure" {
		t.Errorf("at the end: %+v, and the merge is marked %+v", status, forge.Status(merge, production))
	}
	if slices.ContainsFunc(stop(), func(e harness.Exchange) bool { return e.Revision() == feature }) {
		t.Error("the preview took a request of production's")
	}
}
