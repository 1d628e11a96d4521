//go:build cluster

package cluster

import (
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/test/support/brokers"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestPartsCannotTakeEachOthersCredentials(t *testing.T) {
	cluster := harness.Connect(t)
	as := func(part string, args ...string) harness.Result {
		return cluster.Kubectl("", append(args, "--as", "system:serviceaccount:"+harness.System+":gitfn-"+part)...)
	}
	for _, part := range []string{"router", "storage", "timer", "watcher", "queue", "nats"} {
		output := as(part, "get", "secrets", "-o", "name", "gitfn-key-"+part, "gitfn-key", "gitfn-key-poolmgr", "gitfn-admin").Want(t, 1, "secret/gitfn-key-"+part)
		if strings.Count(output, "Forbidden") != 3 {
			t.Errorf("%s reads more than its own Secret:\n%s", part, output)
		}
	}
	for _, part := range []string{"timer", "watcher"} {
		for _, lease := range []string{"gitfn-reconciler", "gitfn-poolmgr"} {
			as(part, "delete", "lease", lease, "--dry-run=server").Want(t, 1, "another part's")
		}
	}
	as("watcher", "delete", "lease", "gitfn-watcher", "--dry-run=server").Want(t, 0)
}

func TestQueueConsumerGetsOnlyItsTriggersSecrets(t *testing.T) {
	cluster, repo, site := deployProbe(t)
	broker := brokers.StartNATS(t, "authorization {token: private}", nats.Token("private"))
	broker.Create("in", "out")
	repo.Write("queue.yaml", harness.Object("MessageQueueTrigger", "orders", "functionRef: {name: probe}", "topic: in", "responseTopic: out",
		"broker: {type: nats, servers: ['"+broker.Spec().Servers[0]+"'], secretRef: {name: login}}"))
	site.Wait(repo.CommitAndPush("Add a trigger"))
	site.AwaitOutput([]string{"status"}, "the Secret login does not exist")
	site.SetSecret("login", "token", "private")
	broker.Send("in", brokers.Message{Body: "hello"})
	poll.Until(t, "the answer is in its topic", func() bool { return len(broker.Read("out")) > 0 })

	own, err := cluster.Core.Secrets(harness.System).Get(t.Context(), "gitfn-key-queue", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	poolmgr := "http://" + net.JoinHostPort(cluster.Pods(harness.System, harness.Part("poolmgr"))[0].Status.PodIP, "8890")
	for path, want := range map[string]int{
		"/logins/" + site.Namespace + "/login": 200, "/logins/" + site.Namespace + "/git": 403, "/logins/" + harness.System + "/gitfn-admin": 403, "/keys": 403,
	} {
		if got := site.Get(poolmgr+path, "X-Gitfn-Token", string(own.Data["to-poolmgr"])).Status; got != want {
			t.Errorf("%s: %d, want %d", path, got, want)
		}
	}
}
