//go:build cluster

package cluster

import (
	"encoding/json"
	"net"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// relay calls the probe through $GITFN_URL, and so with its pod's token.
const relay = `module.exports = async () => {
		const response = await fetch(process.env.GITFN_URL + '/probe');
		return {status: response.status, body: await response.text(), headers: {Pod: require('os').hostname()}};
	};`

func writeRelay(repo *gitserver.Repo) {
	repo.Write("relay.yaml", harness.Function("relay", "node", "relay.js", "minInstances: 1"))
	repo.Write("relay.js", relay)
}

func TestTokensOutlastRestartsAndEndWithTheirOwner(t *testing.T) {
	cluster, repo, site := deployProbe(t, "minInstances: 1")
	writeRelay(repo)
	site.Wait(repo.CommitAndPush("Add a caller"))
	pod := site.WantBody("/relay", "one").Header.Get("Pod")
	at := func(part, port string) string {
		return "http://" + net.JoinHostPort(cluster.Pods(harness.System, harness.Part(part))[0].Status.PodIP, port)
	}

	// Only the fetcher holds the pod's token, so it is made here as poolmgr makes it.
	key, err := cluster.Core.Secrets(harness.System).Get(t.Context(), "gitfn-key-poolmgr", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	version := site.Get("/relay").Header.Get("X-Gitfn-Version")
	sum := cluster.Kubectl("", "get", "functionversion", version, "-o", "jsonpath={.status.artifact.code.checksum.sum}").Want(t, 0)
	secret := string(key.Data["key"])
	token := wire.Delegate(secret, wire.Scope{Caller: site.Namespace + "/relay", Archives: []string{sum}, Pod: wire.Derive(secret, "pod "+site.Namespace+"/"+pod)})
	tokenGets := func(status int) bool {
		return site.Get(at("router", "8890")+"/probe", wire.TokenHeader, token).Status == status &&
			site.Get(at("storage", "8890")+"/objects/sha256/"+sum, wire.TokenHeader, token).Status == status
	}
	if !tokenGets(http.StatusOK) {
		t.Fatal("the token of a running pod is refused")
	}

	signIn := func() string {
		var session api.Token
		link := site.Do(http.MethodPost, at("reconciler", "8889")+"/api/link", "", "Authorization", "Bearer "+site.Token())
		if err := json.Unmarshal([]byte(site.Do(http.MethodPost, at("reconciler", "8889")+"/api/dashboard/session", link.Body).Body), &session); err != nil {
			t.Fatal(err)
		}
		return "Bearer " + session.Token
	}
	ended, staying := signIn(), signIn()
	site.Do(http.MethodDelete, at("reconciler", "8889")+"/api/dashboard/session", "", "Authorization", ended)

	stop := harness.SteadyLoad(t, site.URL+"/relay")
	cluster.Kubectl("", "rollout", "restart", "deployment", "gitfn-poolmgr", "gitfn-storage", "gitfn-router", "gitfn-reconciler").Want(t, 0)
	awaitRollout(t, cluster)
	stop()
	if now := site.WantBody("/relay", "one").Header.Get("Pod"); now != pod || !tokenGets(http.StatusOK) {
		t.Fatalf("after the restarts, %s serves in place of %s, or its token is refused", now, pod)
	}
	for session, want := range map[string]int{ended: http.StatusUnauthorized, staying: http.StatusOK} {
		if got := site.Get(at("reconciler", "8889")+"/api/dashboard/viewer", "Authorization", session).Status; got != want {
			t.Errorf("the next reconciler answers a session with %d, want %d", got, want)
		}
	}

	site.Kubectl("", "delete", "pod", pod).Want(t, 0)
	poll.Until(t, "the token has ended", func() bool { return tokenGets(http.StatusUnauthorized) })
	site.AwaitBody("/relay", "one")
}
