package e2e

import (
	"os"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// awaitEvent returns once `kubectl describe` shows an Event with all the texts in its line.
func awaitEvent(t *testing.T, site *harness.Site, object string, texts ...string) {
	t.Helper()
	poll.Until(t, object+" has the Event "+strings.Join(texts, " "), func() bool {
		_, events, _ := strings.Cut(site.Kubectl("", "describe", object).Output, "\nEvents:")
		for line := range strings.Lines(events) {
			found := true
			for _, text := range texts {
				found = found && strings.Contains(line, text)
			}
			if found {
				return true
			}
		}
		return false
	})
}

func TestEvents(t *testing.T) {
	const main = "repositories.gitfn.dev/main"
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "shop")
	site := harness.Deploy(t, repo)
	first := site.Status().Live[:7]
	awaitEvent(t, site, main, "Normal", "Live", "gitfn-reconciler", first+" is live")

	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("shop", "binray", "shop.sh"))
	bad := repo.CommitAndPush("Break")
	site.Run("wait", bad).Want(t, 1)
	awaitEvent(t, site, main, "Warning", "Rejected", bad[:7], "app.yaml:", "binray")

	repo.Write("app.yaml", harness.Environment("binary"))
	site.Run("wait", repo.CommitAndPush("Prune")).Want(t, 1)
	awaitEvent(t, site, main, "Warning", "Held", "gitfn approve")

	site.SetSecret("db", "password", "hunter2")
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("shop", "binary", "shop.sh", "secrets: [db]", "idleTimeout: 1s"))
	second := repo.CommitAndPush("Mend")
	site.Wait(second)
	site.Run("secret", "delete", "db").Want(t, 0)
	poll.Until(t, "the function cannot start", func() bool {
		return site.Metric("gitfn_instances") == 0 && site.Get("/shop").Status == 503
	})
	awaitEvent(t, site, "functions.gitfn.dev/shop", "Warning", "CannotStart", "gitfn-poolmgr", "db")

	// The same Event again is a count.
	for i := range 2 {
		site.Run("rollback").Want(t, 0)
		awaitEvent(t, site, main, "Warning", "RolledBack", "from "+second[:7]+" to "+first, []string{"", "(x2 "}[i])
		if i == 0 {
			site.SetSecret("db", "password", "hunter2")
			site.Run("resume").Want(t, 0)
			site.Wait(second)
		}
	}
	site.Run("resume").Want(t, 0)

	if !harness.OnCluster() {
		must(t)(nil, os.Rename(repo.Bare, repo.Bare+".away"))
		awaitEvent(t, site, main, "Warning", "Unreachable")
		must(t)(nil, os.Rename(repo.Bare+".away", repo.Bare))
		awaitEvent(t, site, main, "Normal", "Reachable")
	}
	site.Kubectl("", "get", "events").Want(t, 0, "repository/main", "function/shop", "Suspended", "Resumed")
}
