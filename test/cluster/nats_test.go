//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/natsserver"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// worker publishes each request's body to the topic "done", and fails those that start with "bad".
const worker = `module.exports = async ({request}) => {
	if (String(request.rawBody).startsWith('bad')) return {status: 500};
	const {status} = await fetch(process.env.GITFN_TOPICS_URL + '/done', {method: 'POST', body: request.rawBody});
	return {status};
};`

// tenant is a Site whose function gets asynchronous calls at /work, and the messages of the topic "in".
type tenant struct {
	*harness.Site
	t    *testing.T
	repo *gitserver.Repo
}

func newTenant(t *testing.T, cluster *harness.Cluster, retries int) tenant {
	t.Helper()
	repo := gitserver.New(t)
	repo.Write("work.js", worker)
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("work", "node", "work.js", "async: true", fmt.Sprint("retries: ", retries))+
		harness.Object("MessageQueueTrigger", "in", "functionRef: {name: work}", "topic: in", "contentType: text/plain"))
	commit := repo.CommitAndPush("First")
	site := cluster.Follow(repo)
	site.Wait(commit)
	return tenant{site, t, repo}
}

// call makes an asynchronous call. It returns its ID, or "" if it was refused.
func (s tenant) call(body string) string {
	answer, _ := harness.Send(http.MethodPost, s.URL+"/work", body, "Content-Type", "text/plain")
	var accepted struct{ InvocationID string }
	_ = json.Unmarshal([]byte(answer.Body), &accepted) // A refusal has no ID.
	return accepted.InvocationID
}

// mustCall repeats a call until the broker takes it.
func (s tenant) mustCall(body string) (id string) {
	s.t.Helper()
	poll.Until(s.t, "a call is accepted", func() bool { id = s.call(body); return id != "" })
	return id
}

func (s tenant) publish(topic, body string) {
	s.t.Helper()
	cmd := s.Command("publish", topic)
	cmd.Stdin = strings.NewReader(body)
	harness.Run(s.t, cmd).Want(s.t, 0)
}

func (s tenant) awaitFailed(n int) (failed []protocol.FailedWork) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprint("the list of failed work has ", n), func() bool {
		var list api.FailedList
		err := json.Unmarshal([]byte(s.Run("failed", "list", "-o", "json").Output), &list)
		failed = list.Failed
		return err == nil && len(failed) == n
	})
	return failed
}

// acceptDuring makes calls while trouble runs, and checks that each that got a 202 is handled.
// It returns how many were refused.
func (s tenant) acceptDuring(name string, trouble func()) (refused int) {
	s.t.Helper()
	var accepted []string
	ctx, stop := context.WithTimeout(s.t.Context(), poll.Patience)
	var calling sync.WaitGroup
	calling.Go(func() {
		for n := 0; loop.Sleep(ctx, 50*time.Millisecond); n++ {
			if body := fmt.Sprintf("<%s %d>", name, n); s.call(body) != "" {
				accepted = append(accepted, body)
			} else {
				refused++
			}
		}
	})
	s.AwaitOutput([]string{"messages", "done"}, "<"+name)
	trouble()
	last := "<" + name + " is over>"
	s.mustCall(last)
	stop()
	calling.Wait()
	s.AwaitOutput([]string{"messages", "done"}, append(accepted, last)...)
	s.t.Logf("%s: %d calls were accepted, and %d refused", name, len(accepted), refused)
	return refused
}

func TestTenantsShareNoTopicsAndNoFailedWork(t *testing.T) {
	cluster := harness.Connect(t)
	ours, theirs := newTenant(t, cluster, 0), newTenant(t, cluster, 0)
	theirCall := theirs.mustCall("bad and private")
	theirs.publish("in", "private")
	theirs.publish("in", "bad and private too")
	theirs.AwaitOutput([]string{"messages", "done"}, "private")
	theirFailures := theirs.awaitFailed(2)

	// Topics, functions and triggers have the same names in both.
	ourCall := ours.mustCall("bad")
	ours.publish("in", "ours")
	ours.AwaitOutput([]string{"messages", "done"}, "ours")
	ours.awaitFailed(1)
	if all := ours.Run("messages", ">").Want(t, 0); strings.Contains(all, "private") {
		t.Errorf("our topics have:\n%s", all)
	}

	// A tenant has only its Repository's token.
	admin, token := cluster.ForwardAdmin(), strings.TrimSpace(ours.Run("token", "--repo", ours.Namespace+"/main").Want(t, 0))
	ask := func(method, path string) harness.Answer {
		return ours.Do(method, admin+path, "", "Authorization", "Bearer "+token)
	}
	if answer := ask(http.MethodGet, "/api/failed"); !strings.Contains(answer.Body, ourCall) || strings.Contains(answer.Body, theirs.Namespace) {
		t.Errorf("our list is %+v", answer)
	}
	if answer := ask(http.MethodGet, "/api/failed?function="+theirs.Namespace+"/work"); strings.Contains(answer.Body, theirCall) {
		t.Errorf("the list of their function is %+v", answer)
	}
	requests := []string{
		"GET /api/calls/" + theirCall, "GET /api/failed?repo=" + theirs.Namespace + "/main",
		"GET /api/messages/in?namespace=" + theirs.Namespace, "POST /api/publish/in?namespace=" + theirs.Namespace,
	}
	for _, failed := range theirFailures {
		requests = append(requests, "GET /api/failed/"+failed.ID, "POST /api/failed/retry?id="+failed.ID, "POST /api/failed/drop?id="+failed.ID)
	}
	for _, request := range requests {
		method, path, _ := strings.Cut(request, " ")
		if answer := ask(method, path); answer.Status != http.StatusForbidden && answer.Status != http.StatusNotFound {
			t.Errorf("%s gave %+v", request, answer)
		}
	}
	ours.Run("failed", "drop", "--all").Want(t, 0, "dropped 1")
	theirs.awaitFailed(2)

	// This cluster enforces no NetworkPolicy, so it is the login that keeps others out of NATS.
	address := net.JoinHostPort(cluster.Pods(harness.System, harness.Part("nats"))[0].Status.PodIP, "4222")
	for part, admitted := range map[string]bool{"queue": true, "router": false} {
		secret, err := cluster.Core.Secrets(harness.System).Get(t.Context(), "gitfn-key-"+part, metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		conn, err := nats.Connect(address, nats.Token(string(secret.Data["to-nats"])))
		if conn.Close(); admitted && err != nil || !admitted && !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token of %s: %v", part, err)
		}
	}
	// Nor does the queue lend its login to a trigger that names that server.
	ours.repo.Write("all.yaml", harness.Object("MessageQueueTrigger", "all", "functionRef: {name: work}", "topic: 'gitfn.>'",
		"broker: {type: nats, servers: ['gitfn-nats."+harness.System+".svc:4222']}"))
	ours.Wait(ours.repo.CommitAndPush("Name gitfn's own server"))
	ours.AwaitOutput([]string{"status"}, "cannot connect to NATS")
}

func TestAcceptedWorkOutlivesNATSAndTheQueue(t *testing.T) {
	cluster := harness.Connect(t)
	site := newTenant(t, cluster, 5)
	site.publish("unread", "kept")
	site.publish("in", "bad")
	before := site.awaitFailed(1)[0]
	site.acceptDuring("kills", func() {
		for _, part := range []string{"nats", "queue"} {
			kill(t, cluster.Site, names(cluster.Pods(harness.System, harness.Part(part)))[0])
		}
	})
	site.acceptDuring("a new pod", func() { cluster.Kubectl("", "delete", "pod", "gitfn-nats-0").Want(t, 0) })
	site.Run("messages", "unread").Want(t, 0, "kept")
	site.Run("failed", "show", before.ID).Want(t, 0, "\nbad\n")
	awaitRollout(t, cluster)
}

// startAnew takes the manual's steps to a broker that is empty, and has other values.
func startAnew(t *testing.T, cluster *harness.Cluster, values string) {
	t.Helper()
	cluster.Kubectl("", "delete", "statefulsets,persistentvolumeclaims", "--selector", harness.Part("nats"), "--cascade=foreground").Want(t, 0)
	upgrade(t, cluster, values)
}

func TestThreeNATSServersOrTheOperatorsOwn(t *testing.T) {
	cluster := harness.Connect(t)
	harness.Run(t, exec.Command("helm", "upgrade", "gitfn", harness.Path("deploy", "chart"), "--namespace", harness.System,
		"--reuse-values", "--set", "nats.replicas=3")).Want(t, 1, "cannot go from 1 to 3")
	t.Cleanup(func() { startAnew(t, cluster, "nats.replicas=1,nats.external.servers=null") })
	startAnew(t, cluster, "nats.replicas=3")
	site := newTenant(t, cluster, 5)
	site.publish("in", "bad")
	site.awaitFailed(1)
	refused := site.acceptDuring("a restart of each", func() {
		cluster.Kubectl("", "rollout", "restart", "statefulset/gitfn-nats").Want(t, 0)
		awaitRollout(t, cluster)
	})
	if refused > 0 {
		t.Errorf("restarting one server at a time refused %d calls", refused)
	}
	site.acceptDuring("one is gone", func() {
		kill(t, cluster.Site, "gitfn-nats-2")
		cluster.Kubectl("", "scale", "statefulset/gitfn-nats", "--replicas", "2").Want(t, 0)
	})
	site.awaitFailed(1)
	cluster.Kubectl("", "scale", "statefulset/gitfn-nats", "--replicas", "3").Want(t, 0)

	// Debian's server is too old, so the operator's is the one that gitfn has as a library.
	address := net.JoinHostPort(need.Host(), need.Port(t))
	t.Cleanup(loop.Background(context.Background(), func(ctx context.Context) {
		config := natsserver.Config{Dir: t.TempDir(), Listen: address, Token: "operators", Ready: func() {}, Log: slog.New(slog.DiscardHandler)}
		if err := natsserver.Run(ctx, config); err != nil {
			t.Error(err)
		}
	}))
	cluster.Kubectl("", "create", "secret", "generic", "nats-login", "--from-literal", "token=operators").Want(t, 0)
	upgrade(t, cluster, "nats.replicas=1,nats.external.secret=nats-login,nats.external.servers={"+address+"}")
	site.awaitFailed(0)
	site.acceptDuring("on the operator's", func() {})
	if pods := names(cluster.Pods(harness.System, harness.Part("nats"))); len(pods) > 0 {
		t.Errorf("beside the operator's NATS, the chart runs %v", pods)
	}
}
