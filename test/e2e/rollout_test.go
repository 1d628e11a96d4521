package e2e

import (
	"cmp"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// setSpec merges JSON into the spec of a Site's Repository.
func setSpec(t *testing.T, site *harness.Site, spec string) {
	t.Helper()
	must(t)(typedClient(t, site).Repositories(site.Namespace).Patch(t.Context(), "main", types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{}))
}

func repositoryStatus(t *testing.T, site *harness.Site) v1.RepositoryStatus {
	t.Helper()
	repository, err := typedClient(t, site).Repositories(site.Namespace).Get(t.Context(), "main", metav1.GetOptions{})
	must(t)(nil, err)
	return repository.Status
}

func TestChecksRunAgainstThePreparedCommit(t *testing.T) {
	repo := newRepo(t, "node")
	write := func(text, expected string) {
		repo.Write("inner.js", `module.exports = async () => ({status: 200, body: "`+text+`"});`)
		repo.Write("outer.js", `module.exports = async ({request}) => {
  const inner = await fetch(process.env.GITFN_URL + "/inner", {headers: {"X-Gitfn-Revision": request.get("X-Gitfn-Revision")}});
  return {status: 200, body: [request.method, request.query.q, request.get("X-Note"), await inner.text()].join(" ")};
};`)
		repo.Write("app.yaml", harness.Environment("node")+harness.Function("inner", "node", "inner.js", "checks: [{expect: {status: 200}}]"))
		repo.Write("outer.yaml", harness.Function("outer", "node", "outer.js", "checks:", "- path: /outer",
			"- {method: POST, path: '/outer?q=1', headers: {X-Note: hi}, expect: {body: POST 1 hi "+expected+"}}"))
	}
	write("one", "one")
	site := harness.Deploy(t, repo)
	stop := harness.SteadyLoad(t, site.URL+"/inner")

	// Only the function that the checked one calls has changed.
	write("broken", "one")
	site.Run("wait", repo.CommitAndPush("Break")).Want(t, 1, "outer.yaml:11:", `got "POST 1 hi broken", not "POST 1 hi one"`)
	write("two", "two")
	site.Wait(repo.CommitAndPush("Mend"))
	site.WantBody("/inner", "two")
	for _, exchange := range stop() {
		if exchange.Body == "broken" {
			t.Fatal("a commit that failed its check has answered")
		}
	}
}

func TestCanary(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "shop", "healthy")
	site := harness.Deploy(t, repo)
	setSpec(t, site, `{"rollout": {"steps": [30, 60], "interval": "300ms", "minRequests": 10, "maxSlowdown": "30s"}}`)
	harness.SteadyLoad(t, site.URL+"/healthy")
	// drive requests the function that changes, until the commit is no longer Pending.
	drive := func(commit string) (answered map[string]int) {
		answered = map[string]int{}
		poll.Until(t, "the canary ends", func() bool {
			for range 10 {
				answered[site.Get("/shop").Revision()]++
			}
			status := repositoryStatus(t, site)
			return status.Latest == commit && status.State != v1.Pending
		})
		return answered
	}

	repo.Write("README", "A commit that changes nothing needs no traffic.")
	first := repo.CommitAndPush("Explain")
	site.Wait(first)

	repo.Write("shop.sh", "exit 1")
	broken := repo.CommitAndPush("Break")
	poll.Until(t, "the healthy function's traffic does not count", func() bool {
		canary := repositoryStatus(t, site).Canary
		return canary != nil && canary.Step == 1 && canary.Weight == 30 && strings.Contains(canary.Message, "of which 0 have come")
	})
	site.Run("wait", broken, "--timeout", "1s").Want(t, 3)
	drive(broken)
	site.Run("wait", broken).Want(t, 1, "app.yaml:", "the canary was rolled back at 30%: function shop failed")
	for range 20 {
		site.WantBody("/shop", "one")
	}
	// A new follower, as after a restart, remembers it.
	setSpec(t, site, `{"interval": "2s"}`)
	site.Run("wait", broken).Want(t, 1, "the canary was rolled back")

	repo.Write("shop.sh", "printf two")
	mended := repo.CommitAndPush("Mend")
	if answered := drive(mended); answered[mended] < 20 || answered[first] == 0 || len(answered) != 2 {
		t.Errorf("two steps of ten requests, and the answers came from %v", answered)
	}
	site.Wait(mended)
	site.WantBody("/shop", "two")

	// A new route answers from the first step on, and a newer commit takes the canary's place.
	writeApp(repo, "binary", "one", "shop", "healthy", "extra")
	repo.CommitAndPush("Add a function")
	poll.Until(t, "the canary begins", func() bool { return repositoryStatus(t, site).Canary != nil })
	for range 5 {
		site.WantBody("/extra", "one")
	}
	writeApp(repo, "binary", "one", "shop", "healthy")
	repo.Write("shop.sh", "printf three")
	last := repo.CommitAndPush("Take it back")
	poll.Until(t, "the next canary begins", func() bool {
		status := repositoryStatus(t, site)
		return status.Latest == last && status.Canary != nil
	})
	if answer := site.Get("/extra"); answer.Status != http.StatusNotFound {
		t.Errorf("a withdrawn canary answers: %+v", answer)
	}
	site.Run("approve").Want(t, 0)
	site.Wait(last)
	site.WantBody("/shop", "three")
}

func TestApprovalOfAHeldCommitDoesNotSkipItsCanary(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	site := harness.Deploy(t, repo)
	setSpec(t, site, `{"rollout": {"interval": "1h"}}`)
	writeApp(repo, "binary", "one")
	empty := repo.CommitAndPush("Remove every function")
	site.Run("wait", empty).Want(t, 1, "Held")
	site.Run("approve").Want(t, 0)
	poll.Until(t, "the canary begins", func() bool { return site.Status().Canary != nil })
	site.Run("approve").Want(t, 0)
	site.Wait(empty)
}

func TestARetryLeavesACanaryAtItsStep(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	site := harness.Deploy(t, repo)
	setSpec(t, site, `{"rollout": {"steps": [50, 60], "interval": "1ms", "minRequests": 10, "maxSlowdown": "30s"}}`)
	repo.Write("hello.sh", "printf two")
	commit := repo.CommitAndPush("Change")
	step := func() int32 { return cmp.Or(repositoryStatus(t, site).Canary, &v1.CanaryStatus{}).Step }
	// The canary gets just the requests for one step, so it stays in the second.
	answered := 0
	poll.Until(t, "the second step begins", func() bool {
		if answered < 10 && step() == 1 && site.Get("/hello").Revision() == commit {
			answered++
		}
		return step() == 2
	})
	site.Run("retry").Want(t, 0)
	if now := step(); now != 2 {
		t.Errorf("the canary has begun again, and is at step %d", now)
	}
}
