package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestPreviews(t *testing.T) {
	repo := newRepo(t, "node")
	write := func(text string) {
		repo.Write("show.js", `let calls = 0;
module.exports = async ({request}) => ({status: 200, body: request.query.calls ? String(++calls) : ["`+text+`", process.env.STAGE, process.env.PASSWORD].join(" ")});`)
	}
	write("one")
	repo.Write("production.env", "STAGE=production")
	repo.Write("preview.env", "STAGE=preview")
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("show", "node", "show.js",
		"env: [{name: STAGE, value: '${STAGE}'}, {name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]"))
	first := repo.CommitAndPush("First")
	site := harness.Follow(t, repo)
	site.SetSecret("db", "password", "real")
	host := func(label string) string { return label + ".localhost" }
	setSpec(t, site, `{"vars": "production.env", "previews": {"branches": "try*", "vars": "preview.env", "max": 2}}`)
	site.Wait(first)
	stop := harness.SteadyLoad(t, site.URL+"/show")
	push := func(branch string) (commit string) {
		commit = strings.TrimSpace(repo.Git("rev-parse", "HEAD"))
		repo.Git("push", "--quiet", "--force", repo.Bare, "HEAD:refs/heads/"+branch)
		return commit
	}
	await := func(branch, commit string, state v1.State) (found v1.PreviewStatus) {
		t.Helper()
		poll.Until(t, branch+" is "+string(state), func() bool {
			for _, found = range repositoryStatus(t, site).Previews {
				if found.Branch == branch {
					return found.Latest == commit && found.State == state
				}
			}
			return false
		})
		return found
	}

	// The same code as production's runs in an instance of its own, without production's Secret.
	push("other")
	if preview := await("try/Cart", push("try/Cart"), v1.Live); preview.Host != host("try-cart") || len(preview.Warnings) == 0 {
		t.Errorf("want the branch's host, and a warning about the Secret: %+v", preview)
	}
	site.WantBody("/show", "one preview ", "Host", host("try-cart"))
	site.WantBody("/show?calls=1", "1")
	site.WantBody("/show?calls=1", "1", "Host", host("try-cart"))
	site.SetSecret("db"+v1.PreviewSecretSuffix, "password", "stand-in")
	poll.Until(t, "the preview gets its own Secret", func() bool { return site.Get("/show", "Host", host("try-cart")).Body == "one preview stand-in" })

	// A bad commit leaves the branch's last good one serving.
	write("two")
	repo.Commit("Two")
	second := push("try/Cart")
	site.Wait(second)
	repo.Write("bad.yaml", harness.Function("bad", "nowhere", "show.js"))
	repo.Commit("Break")
	if preview := await("try/Cart", push("try/Cart"), v1.Rejected); preview.Live != second || preview.Problems[0].File != "bad.yaml" {
		t.Errorf("%+v", preview)
	}
	site.WantBody("/show", "two preview stand-in", "Host", host("try-cart"))

	// A branch whose host is taken gets another, and one past the limit waits for a place.
	repo.Git("reset", "--quiet", "--hard", first)
	twin := await("try-cart", push("try-cart"), v1.Live)
	site.WantBody("/show", "one preview stand-in", "Host", twin.Host)
	push("try-late")
	site.AwaitOutput([]string{"status"}, `such as "try-late", get no preview, as the limit is 2`)
	repo.Git("push", "--quiet", repo.Bare, ":try/Cart")
	await("try-late", first, v1.Live)
	poll.Until(t, "the preview goes with its branch", func() bool { return site.Get("/show", "Host", host("try-cart")).Status == http.StatusNotFound })

	// Previews serve without git, and go when they are turned off.
	must(t)(nil, os.Rename(repo.Bare, repo.Bare+".away"))
	setSpec(t, site, `{"interval": "2s"}`)
	poll.Until(t, "the source is missed", func() bool { return site.Status().State == v1.Unreachable })
	site.WantBody("/show", "one preview stand-in", "Host", twin.Host)
	setSpec(t, site, `{"previews": null}`)
	poll.Until(t, "the previews go", func() bool { return !strings.Contains(site.Get("/show", "Host", twin.Host).Body, "preview stand-in") })

	for _, exchange := range stop() {
		if exchange.Body != "one production real" {
			t.Fatalf("production answered %q", exchange.Body)
		}
	}
}

func TestCheckingOutABranchLeavesProductionAlone(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	first := repo.Commit("First")
	up := harness.Start(t, repo.Work, "--previews", "feature/*")
	up.Wait(first)
	repo.Git("switch", "--create", "feature/cart")
	writeApp(repo, "binary", "two", "hello")
	branch := repo.Commit("Try a cart")
	for _, then := range []func(){func() {}, func() { up.Stop(); up.Start() }, func() { repo.Git("switch", "--detach") }} {
		then()
		up.Run("wait", branch).Want(t, 0, "preview feature/cart: Live")
		up.WantBody("/hello", "two", "Host", "feature-cart.localhost")
		up.WantBody("/hello", "one")
	}

	// Its host never leads to production, not even for a router that has not seen it.
	up.Stop()
	repo.Git("switch", "main")
	repo.Git("branch", "--delete", "--force", "feature/cart")
	up.Start().Wait(first)
	up.Stop()
	up.Start().Wait(first)
	poll.Until(t, "the host is closed", func() bool {
		return strings.Contains(up.Get("/hello", "Host", "feature-cart.localhost").Body, "no preview")
	})
}

func TestPreviewIsRetriedAndAwaitedDuringASuspensionAndLosesSecretsAtOnce(t *testing.T) {
	repo, flag := newRepo(t, "binary"), filepath.Join(t.TempDir(), "flag")
	app := harness.Environment("binary") + harness.Function("show", "binary", "show.sh", "envFrom: [{secretRef: {name: db}}]")
	repo.Write("app.yaml", app)
	repo.Write("show.sh", `printf %s "$PASSWORD"`)
	first := repo.CommitAndPush("First")
	up := startWith(t, repo, "previews: {branches: try, secrets: true}", "interval: 1h")
	up.SetSecret("db", "PASSWORD", "real")
	up.Wait(first)
	push := func(message string) string {
		commit := repo.Commit(message)
		repo.Git("push", repo.Bare, "HEAD:refs/heads/try")
		return commit
	}

	// The check fails for a cause outside the commit, and then for want of the Secret.
	repo.Write("app.yaml", app+"  checks: [{expect: {body: real}}]\n")
	repo.Write("show.sh", `test -e `+flag+` && printf %s "$PASSWORD"`)
	checked := push("Check it")
	up.Run("wait", checked).Want(t, 1, "preview try: Rejected")
	must(t)(nil, os.WriteFile(flag, nil, 0o600))
	up.Run("retry").Want(t, 0)
	up.Run("wait", checked).Want(t, 0, "preview try: Live")

	up.Run("suspend").Want(t, 0)
	repo.Write("README", "More")
	more := push("More")
	up.Run("wait", more).Want(t, 0, "preview try: Live")
	up.WantBody("/show", "real", "Host", "try.localhost")
	repo.Push()
	up.Run("wait", more).Want(t, 1, "Suspended")

	setSpec(t, up.Site, `{"previews": {"secrets": false}}`)
	up.AwaitOutput([]string{"status"}, "preview try: Rejected")
	poll.Until(t, "the preview has stopped", func() bool { return up.Get("/show", "Host", "try.localhost").Status == http.StatusNotFound })
	up.WantBody("/show", "real")
}
