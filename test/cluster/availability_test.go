//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestNoWarmRequestFails(t *testing.T) {
	cluster, repo, site := deployProbe(t, "idleTimeout: 10m")
	site.WantBody("/probe", "one")
	words := map[string]string{repo.Git("rev-parse", "HEAD"): "one"}
	push := func(word string) {
		t.Helper()
		writeProbe(repo, word)
		commit := repo.CommitAndPush(word)
		words[commit] = word
		site.Wait(commit)
		// Once wait has returned, every router has the commit.
		for range 10 {
			if answer := <-begin(site.URL + "/probe"); answer.Body != word {
				t.Fatalf("after the push of %q: %d %q", word, answer.Status, answer.Body)
			}
		}
	}
	// during runs an action under load, and returns the pods that answered.
	during := func(what string, action func()) (pods []string) {
		t.Helper()
		url, began := site.URL+"/probe", time.Now()
		stop := harness.SteadyLoad(t, url, url, url)
		action()
		exchanges := stop()
		t.Logf("%s: %d requests in %v", what, len(exchanges), time.Since(began).Round(time.Second))
		if t.Failed() {
			t.FailNow()
		}
		for _, e := range exchanges {
			if e.Body != words[e.Revision()] {
				t.Fatalf("%s: an answer of commit %s was %q", what, e.Revision(), e.Body)
			}
			pods = append(pods, e.Header.Get("Pod"))
		}
		slices.Sort(pods)
		return slices.Compact(pods)
	}
	sameInstance := func(what string, action func()) {
		t.Helper()
		if pods := during(what, action); len(pods) != 1 {
			t.Errorf("%s: the pods %v answered, want one", what, pods)
		}
	}
	// takeOver kills a part's leader, and waits until another has renewed the Lease.
	takeOver := func(part string) {
		t.Helper()
		holder := func() string {
			return cluster.Kubectl("", "get", "lease", "gitfn-"+part, "-o", "jsonpath={.spec.holderIdentity}").Want(t, 0)
		}
		before, pods := holder(), names(cluster.Pods(harness.System, harness.Part(part)))
		leader := slices.IndexFunc(pods, func(pod string) bool { return strings.Contains(before, pod) })
		if leader < 0 {
			t.Fatalf("the Lease's holder %q is none of %v", before, pods)
		}
		kill(t, cluster.Site, pods[leader])
		// Left alone, the pod would restart and go on with its own Lease.
		cluster.Kubectl("", "delete", "pod", pods[leader], "--force", "--ignore-not-found").Want(t, 0)
		poll.Until(t, part+" has a new leader", func() bool { now := holder(); return now != before && now != "" })
	}

	sameInstance("helm upgrade", func() {
		before := names(cluster.Pods(harness.System, harness.Part("")))
		t.Cleanup(func() { upgrade(t, cluster, "reconciler.replicas=1,poolmgr.replicas=1,images.pullPolicy=IfNotPresent") })
		upgrade(t, cluster, fmt.Sprint("reconciler.replicas=2,poolmgr.replicas=2,limits.waiting=", 1000+time.Now().Unix()%1000))
		for _, pod := range names(cluster.Pods(harness.System, harness.Part(""))) {
			// NATS reads no settings, and with one server its restart refuses asynchronous calls.
			if slices.Contains(before, pod) != (pod == "gitfn-nats-0") {
				t.Errorf("after new settings, %s is among the pods, which were %v", pod, before)
			}
		}
	})
	// Another pull policy changes functions' pods as new images do, and needs no second set of them.
	during("helm upgrade with new function pods", func() {
		before := site.Get("/probe").Header.Get("Pod")
		upgrade(t, cluster, "images.pullPolicy=Never")
		poll.Until(t, "the function's pod has been replaced, and has gone", func() bool {
			return site.Get("/probe").Header.Get("Pod") != before && site.Kubectl("", "get", "pod", before).Code != 0
		})
	})
	sameInstance("a router's restart", func() {
		cluster.Kubectl("", "delete", "pod", cluster.Pods(harness.System, harness.Part("router"))[0].Name).Want(t, 0)
		awaitRollout(t, cluster)
	})
	sameInstance("killing poolmgr", func() {
		takeOver("poolmgr")
		poll.Until(t, "the new poolmgr has adopted the instance", func() bool {
			return site.Run("logs", "probe").Code == 0 && site.Metric("gitfn_instances", `function="probe"`) == 1
		})
	})
	during("killing the reconciler", func() {
		takeOver("reconciler")
		push("after the kill")
	})
	during("pushes", func() {
		for n := range 3 {
			push(fmt.Sprint("push ", n))
		}
	})
	if !ownCluster() {
		t.Log("only cluster.sh can stop its API server")
		return
	}
	sameInstance("without the API server", func() {
		clusterScript(t, "stop-api")
		defer clusterScript(t, "start-api")
		// No request may fail, so there is nothing to wait for. The leaders' Leases end sooner.
		time.Sleep(15 * time.Second)
	})
	during("the API server's return", func() { push("after the outage") })
}

func TestLostStorageIsFilledAgain(t *testing.T) {
	cluster, repo, site := deployProbe(t)
	repo.Write("built.yaml", harness.Object("Package", "built", "environment: node", "source: {path: built}",
		`buildCommand: mkdir $DEPLOY_PKG && sed s/source/built/ index.js > $DEPLOY_PKG/index.js`)+
		harness.Object("Function", "built", "package: built", "route: /built"))
	repo.Write(harness.Handler("node", "built/index", "source"))
	site.Wait(repo.CommitAndPush("Add a build"))
	site.WantBody("/built", "built")

	cluster.Kubectl("", "exec", "deployment/gitfn-storage", "--", "sh", "-c", "ls /data/* >/dev/null && rm -rf /data/*").Want(t, 0)
	cluster.Kubectl("", "delete", "pods", "-l", harness.Part("storage")).Want(t, 0)
	awaitRollout(t, cluster)
	site.Kubectl("", "delete", "pods", "--all").Want(t, 0)
	site.AwaitBody("/probe", "one")
	site.AwaitBody("/built", "built")
}
