//go:build cluster && release

package cluster

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// release.sh installs the release, and then runs this.
func TestUpgradeFromTheReleaseFailsNoRequest(t *testing.T) {
	cluster, repo, site := deployProbe(t, "minInstances: 1")
	writeRelay(repo)
	repo.Write("timer.yaml", harness.Object("TimeTrigger", "tick", "functionRef: {name: probe}", "cron: '@every 1s'"))
	site.Wait(repo.CommitAndPush("Add a caller"))
	tokens := []string{site.Token(), strings.TrimSpace(site.Run("token", "--repo", site.Namespace+"/main").Want(t, 0))}
	before := names(cluster.Pods(site.Namespace, harness.Instances))

	stop := harness.SteadyLoad(t, site.URL+"/probe", site.URL+"/relay")
	helm(t, "upgrade", "gitfn", harness.Path("deploy", "chart"), "--reset-then-reuse-values", "--set", "images.tag=test")
	awaitRollout(t, cluster)
	poll.Until(t, "the release's pods have been replaced", func() bool {
		return !slices.ContainsFunc(names(cluster.Pods(site.Namespace, harness.Instances)), func(pod string) bool { return slices.Contains(before, pod) })
	})
	t.Logf("%d requests", len(stop()))

	poll.Until(t, "the new timer has fired", func() bool { return site.Metric("gitfn_timer_runs_total", `result="Succeeded"`) > 0 })
	if failed := site.Metric("gitfn_timer_runs_total", `result="Failed"`); failed > 0 {
		t.Errorf("%v runs of the timer failed", failed)
	}

	t.Log("an hour later, the pods serve on without the key that was shared")
	pod := site.Get("/relay").Header.Get("Pod")
	cluster.Kubectl("", "patch", "secret", "gitfn-key", "--patch", `{"stringData": {"shared-until": "2020-01-01T00:00:00Z"}}`).Want(t, 0)
	for _, deployments := range []string{"deployment/gitfn-reconciler", "deployments"} {
		cluster.Kubectl("", "rollout", "restart", deployments).Want(t, 0)
		awaitRollout(t, cluster)
	}
	if now := site.WantBody("/relay", "one").Header.Get("Pod"); now != pod {
		t.Errorf("%s serves in place of %s", now, pod)
	}

	reconciler := "http://" + cluster.Pods(harness.System, harness.Part("reconciler"))[0].Status.PodIP + ":8889"
	for _, token := range tokens {
		if answer := site.Get(reconciler+"/api/status?repo="+site.Namespace+"/main", "Authorization", "Bearer "+token); answer.Status != http.StatusOK {
			t.Errorf("a token from before the upgrade gets %d", answer.Status)
		}
	}
	writeProbe(repo, "two")
	site.Wait(repo.CommitAndPush("After the upgrade"))
	site.WantBody("/relay", "two")

	// The release had no broker of its own on a cluster.
	tenant{site, t, repo}.publish("news", "upgraded")
	site.Run("messages", "news").Want(t, 0, "upgraded")
}
