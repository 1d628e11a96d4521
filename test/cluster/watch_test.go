//go:build cluster

package cluster

import (
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestWatchSeesEachChangeOnceAcrossRestarts(t *testing.T) {
	repo := gitserver.New(t)
	repo.CopyFrom(harness.Path("examples", "watch"))
	site, cluster := harness.Deploy(t, repo), harness.Connect(t)
	scale := func(replicas string) {
		t.Helper()
		cluster.Kubectl("", "scale", "deployment/gitfn-watcher", "--replicas", replicas).Want(t, 0)
		awaitRollout(t, cluster)
	}
	t.Cleanup(func() { scale("1") })
	for _, name := range []string{"a", "b", "c"} {
		site.SetFlag(name, "on")
	}
	site.WantAudit("a ADDED on", "b ADDED on", "c ADDED on")

	scale("0")
	poll.Until(t, "no watcher is left", func() bool { return len(cluster.Pods(harness.System, harness.Part("watcher"))) == 0 })
	site.SetFlag("a", "off")
	site.Kubectl("", "delete", "configmap", "b").Want(t, 0)
	site.SetFlag("d", "on")
	scale("2")
	seen := []string{"a ADDED on", "a MODIFIED off", "b ADDED on", "b DELETED", "c ADDED on", "d ADDED on"}
	site.WantAudit(seen...)

	// The standby goes on where the leader stopped.
	leader, _, _ := strings.Cut(cluster.Kubectl("", "get", "lease", "gitfn-watcher", "-o", "jsonpath={.spec.holderIdentity}").Want(t, 0), "@")
	cluster.Kubectl("", "delete", "pod", leader, "--wait=false").Want(t, 0)
	site.SetFlag("d", "off")
	site.Kubectl("", "delete", "configmap", "d").Want(t, 0)
	site.WantAudit(append(seen, "d MODIFIED off", "d DELETED")...)

	// The chart's values decide which kinds can be watched.
	site.Kubectl(harness.Object("KubernetesWatchTrigger", "accounts", "functionRef: {name: audit}", "kind: ServiceAccount")+
		harness.Object("KubernetesWatchTrigger", "pods", "functionRef: {name: audit}", "kind: pod", "labelSelector: gitfn.dev/role=instance"), "create", "-f", "-").Want(t, 0)
	poll.Until(t, "the trigger says why it does not fire", func() bool {
		problem := site.Kubectl("", "get", "watch", "accounts", "-o", "jsonpath={.status.problem}").Want(t, 0)
		return strings.Contains(problem, "add serviceaccounts to the chart's watcher.kinds")
	})
	site.AwaitOutput([]string{"logs", "audit"}, "audit: ADDED Pod ")
	cluster.Kubectl("", "auth", "can-i", "watch", "secrets", "--all-namespaces", "--as", "system:serviceaccount:"+harness.System+":gitfn-watcher").Want(t, 1, "no")
}
