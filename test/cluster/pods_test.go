//go:build cluster

package cluster

import (
	"net/http"
	"slices"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestStatusSaysWhyNoPodStarts(t *testing.T) {
	repo, cluster := gitserver.New(t), harness.Connect(t)
	site := cluster.Follow(repo)
	site.Kubectl("", "create", "quota", "none", "--hard", "pods=0").Want(t, 0)
	// The node itself refuses this address, so no registry is asked.
	const missing = "127.0.0.1:1/missing:1"
	repo.Write("environment.yaml", harness.Object("Environment", "node", "runtime: {language: node, image: '"+missing+"'}", "poolSize: 0"))
	repo.Write("app.yaml", harness.Function("probe", "node", "probe.js"))
	writeProbe(repo, "one")
	site.Kubectl("", "wait", "quota/none", "--for", "jsonpath={.status.hard.pods}=0").Want(t, 0)
	site.Run("wait", repo.CommitAndPush("First"), "--timeout", "1s").Want(t, 3)
	site.AwaitOutput([]string{"status"}, "Pending", "exceeded quota: none")

	site.Kubectl("", "delete", "quota", "none").Want(t, 0)
	site.AwaitOutput([]string{"status"}, "Pending", "cannot pull the image "+missing)

	repo.Write("environment.yaml", harness.Environment("node"))
	site.Wait(repo.CommitAndPush("Use the usual image"))
	site.WantBody("/probe", "one")
}

func TestChangedEnvironmentRollsOver(t *testing.T) {
	cluster, repo, site := deployProbe(t)
	site.WantBody("/probe", "one")
	stop := harness.SteadyLoad(t, site.URL+"/probe", site.URL+"/probe")
	repo.Write("environment.yaml", harness.Environment("node", "resources: {limits: {memory: 200Mi}}",
		"podSpec: {containers: [{name: runtime, env: [{name: SUFFIX, value: ' more'}]}]}"))
	site.Wait(repo.CommitAndPush("Change the Environment"))
	pod := site.WantBody("/probe", "one more").Header.Get("Pod")
	site.Kubectl("", "get", "pod", pod, "-o", `jsonpath={.spec.containers[?(@.name=="runtime")].resources.limits}`).Want(t, 0, "200Mi")
	stop()
	for _, pod := range cluster.Pods(site.Namespace, harness.Instances) {
		if owner := metav1.GetControllerOf(&pod); owner == nil {
			t.Errorf("%s has no controller, so it would stop a node's drain", pod.Name)
		}
	}
}

func TestLostPodIsReplaced(t *testing.T) {
	cluster, _, site := deployProbe(t, "minInstances: 1", "maxInstances: 1", "resources: {limits: {memory: 128Mi}}")
	serving := func() string { return site.WantBody("/probe", "one").Header.Get("Pod") }
	// replaced checks that the very next requests succeed, and that nothing is left of the pod.
	replaced := func(pod string) {
		t.Helper()
		for range 10 {
			if answer := <-begin(site.URL + "/probe"); answer.Status != http.StatusOK || answer.Header.Get("Pod") == pod {
				t.Fatalf("after the loss of %s: %+v", pod, answer)
			}
		}
		poll.Until(t, pod+" has gone", func() bool { return !slices.Contains(names(cluster.Pods(site.Namespace, "")), pod) })
	}
	hold := func() (*harness.Gate, <-chan harness.Answer) {
		gate := harness.NewGate(t)
		held := begin(site.URL + "/probe?hold=" + gate.URL)
		poll.Until(t, "the request is inside the pod", func() bool { return gate.Arrived() == 1 })
		return gate, held
	}

	t.Log("killed")
	pod := serving()
	_, held := hold()
	kill(t, site, pod)
	if answer := <-held; answer.Status != http.StatusBadGateway {
		t.Errorf("the request inside the killed pod: %d %s", answer.Status, answer.Body)
	}
	replaced(pod)

	t.Log("evicted")
	pod = serving()
	gate, held := hold()
	stop := harness.SteadyLoad(t, site.URL+"/probe")
	if err := cluster.Core.Pods(site.Namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "another pod answers", func() bool { return serving() != pod })
	gate.Open()
	if answer := <-held; answer.Body != "one" {
		t.Errorf("the request inside the evicted pod: %d %s", answer.Status, answer.Body)
	}
	site.AwaitOutput([]string{"logs", "probe"}, "evicted")
	stop()
	replaced(pod)

	t.Log("out of memory")
	pod = serving()
	if answer := site.Get("/probe?swell"); answer.Status != http.StatusBadGateway {
		t.Errorf("the request that took all memory: %d %s", answer.Status, answer.Body)
	}
	replaced(pod)
	site.AwaitOutput([]string{"logs", "probe"}, "out of memory")
}

func TestRequestsPerInstanceHoldsAcrossRouters(t *testing.T) {
	repo := gitserver.New(t)
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("slow", "node", "slow.js", "requestsPerInstance: 2", "maxInstances: 2"))
	repo.Write("slow.js", `let open = 0;
		module.exports = async () => {
			const body = String(++open);
			await new Promise(resolve => setTimeout(resolve, 100));
			open--;
			return {status: 200, body};
		};`)
	site := harness.Deploy(t, repo)
	var calls []<-chan harness.Answer
	for range 40 {
		calls = append(calls, begin(site.URL+"/slow"))
	}
	seen := map[string]bool{}
	for _, call := range calls {
		answer := <-call
		if seen[answer.Body] = true; answer.Body != "1" && answer.Body != "2" {
			t.Errorf("%d: %s requests were open at once", answer.Status, answer.Body)
		}
	}
	if !seen["2"] {
		t.Error("no instance ever had two requests")
	}
}
