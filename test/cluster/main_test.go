//go:build cluster

// Package cluster tests what only a cluster can show. `make test-cluster` runs it.
//
// The tests disturb the one installation, so they run one at a time.
package cluster

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestMain(m *testing.M) { harness.Main(m) }

// probe answers with a word and a count of its calls, and names its pod in a header.
const probe = `let calls = 0, kept = [];
	module.exports = async ({request}) => {
		if (request.query.hold) await fetch(request.query.hold);
		while ('swell' in request.query) kept.push(Buffer.alloc(16 << 20, 1));
		return {status: 200, body: %q + (process.env.SUFFIX ?? ''), headers: {Pod: require('os').hostname(), Calls: ++calls}};
	};`

func writeProbe(repo *gitserver.Repo, word string) { repo.Write("probe.js", fmt.Sprintf(probe, word)) }

// deployProbe serves the probe, which says "one", at /probe.
func deployProbe(t *testing.T, settings ...string) (*harness.Cluster, *gitserver.Repo, *harness.Site) {
	t.Helper()
	repo := gitserver.New(t)
	repo.Write("environment.yaml", harness.Environment("node"))
	repo.Write("app.yaml", harness.Function("probe", "node", "probe.js", settings...))
	writeProbe(repo, "one")
	commit, cluster := repo.CommitAndPush("First"), harness.Connect(t)
	site := cluster.Follow(repo)
	site.Wait(commit)
	return cluster, repo, site
}

func helm(t *testing.T, args ...string) {
	t.Helper()
	harness.Run(t, exec.Command("helm", append(args, "--namespace", harness.System, "--wait", "--timeout", "3m")...)).Want(t, 0)
}

// upgrade changes values, and returns once the old pods have gone.
func upgrade(t *testing.T, cluster *harness.Cluster, values string) {
	t.Helper()
	helm(t, "upgrade", "gitfn", harness.Path("deploy", "chart"), "--reuse-values", "--set", values)
	awaitRollout(t, cluster)
}

func awaitRollout(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	cluster.Kubectl("", "rollout", "status", "deployments,statefulsets", "--timeout", "3m").Want(t, 0)
	poll.Until(t, "the old pods have gone", func() bool {
		return !slices.ContainsFunc(cluster.Pods(harness.System, harness.Part("")), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	})
}

// ownCluster reports whether the cluster is that of cluster.sh, whose insides a test can reach.
func ownCluster() bool { return os.Getenv("GITFN_OWN_CLUSTER") != "" }

func clusterScript(t *testing.T, args ...string) {
	t.Helper()
	harness.Run(t, exec.Command(harness.Path("test", "cluster", "cluster.sh"), args...)).Want(t, 0)
}

// kill ends a pod's main container with SIGKILL. On another cluster, the nearest thing is a forced deletion.
func kill(t *testing.T, site *harness.Site, pod string) {
	t.Helper()
	if !ownCluster() {
		site.Kubectl("", "delete", "pod", pod, "--force", "--grace-period", "0").Want(t, 0)
		return
	}
	clusterScript(t, "kill", site.Kubectl("", "get", "pod", pod, "-o", `jsonpath={.status.containerStatuses[?(@.name!="fetcher")].containerID}`).Want(t, 0))
}

// names returns those of the pods that are not ending, in order.
func names(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// begin sends a GET on a connection of its own, so through any router.
func begin(url string) <-chan harness.Answer {
	answered := make(chan harness.Answer, 1)
	go func() {
		answer, err := harness.Send(http.MethodGet, url, "", "Connection", "close")
		if err != nil {
			answer.Body = err.Error()
		}
		answered <- answer
	}()
	return answered
}
