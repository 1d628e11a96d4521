//go:build cluster

package cluster

import (
	"net/http"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestUninstallLeavesNoPodAndOneInstallServes(t *testing.T) {
	cluster, _, old := deployProbe(t, "minInstances: 1")
	old.WantBody("/probe", "one")
	helm(t, "uninstall", "gitfn")
	poll.Until(t, "no pod is left", func() bool {
		return len(cluster.Pods("", "gitfn.dev/role"))+len(cluster.Pods(harness.System, "")) == 0
	})

	// With the CRDs go all of gitfn's objects, so that the next installation starts from nothing.
	cluster.Kubectl("", "delete", "-f", harness.Path("deploy", "chart", "crds")).Want(t, 0)
	cluster.Kubectl("", "delete", "secrets,leases", "--all").Want(t, 0)
	repo, site, fission := gitserver.New(t), cluster.NewSite(), harness.NewGate(t)
	fission.Open()
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("probe", "node", "probe.js"))
	writeProbe(repo, "anew")
	commit := repo.CommitAndPush("First")
	helm(t, "install", "gitfn", harness.Path("deploy", "chart"), "--values", "values.yaml", "--set",
		"storage.type=emptyDir,fallback="+fission.URL+",repository.namespace="+site.Namespace+",repository.url="+repo.Daemon().URL)
	cluster.FindRouter()
	site.Wait(commit)
	site.WantBody("/probe", "anew")
	if answer := site.Get("/not-moved-yet"); answer.Status != http.StatusOK || fission.Arrived() != 1 {
		t.Errorf("an unknown route gives %d, and the fallback got %d requests", answer.Status, fission.Arrived())
	}
}
