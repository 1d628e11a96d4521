//go:build cluster && release

package cluster

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/harness"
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
	harness.Eventually(t, "the release's pods have been replaced", func() bool {
		return !slices.ContainsFunc(names(cluster.Pods(site.Namespace, harness.Instances)), func(pod string) bool { return slices.Contains(before, pod) })
	})
	t.Logf("%d requests", len(stop()))

	reconciler := "http://" + cluster.Pods(harness.System, harness.Part("reconciler"))[0].Status.PodIP + ":8889"
	for _, token := range tokens {
		if answer := site.Get(reconciler+"/api/status?repo="+site.Namespace+"/main", "Authorization", "Bearer "+token); answer.Status != http.StatusOK {
			t.Errorf("a token from before the upgrade gets %d", answer.Status)
		}
	}
	writeProbe(repo, "two")
	site.Wait(repo.CommitAndPush("After the upgrade"))
	site.WantBody("/relay", "two")
}
