package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestAWatchMissesNothingAcrossAKill(t *testing.T) {
	repo := newRepo(t, "binary")
	seen, open := filepath.Join(t.TempDir(), "seen"), filepath.Join(t.TempDir(), "open")
	// Until the file open exists, it takes no event but an ADDED.
	repo.Write("note.sh", fmt.Sprintf(`event="$HTTP_X_KUBERNETES_EVENT_TYPE $(sed -n 's/.*"name": "\(.*\)",/\1/p')"
[ -e %s ] || [ "$HTTP_X_KUBERNETES_EVENT_TYPE" = ADDED ] && echo "$event" >>%s`, open, seen))
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("note", "binary", "note.sh")+
		harness.Object("KubernetesWatchTrigger", "all", "functionRef: {name: note}", "kind: ConfigMap", "retries: 100"))
	up := serve(t, repo)
	await := func(events ...string) {
		t.Helper()
		for _, event := range events {
			poll.Until(t, "the function has got "+event, func() bool { return strings.Contains(readFile(seen), event+"\n") })
		}
	}
	up.SetFlag("changed", "on")
	up.SetFlag("deleted", "on")
	await("ADDED changed", "ADDED deleted")
	up.SetFlag("changed", "off")
	up.Kubectl("", "delete", "configmap", "deleted").Want(t, 0)
	poll.Until(t, "both events wait", func() bool { return up.Metric("gitfn_watch_retries_total", `trigger="all"`) >= 6 })
	up.Kill()
	writeFile(t, open, "")
	up.Start().AwaitReady()
	await("MODIFIED changed", "DELETED deleted")
}

func TestWatchExampleSeesEachChangeOnce(t *testing.T) {
	repo := newRepo(t, "node")
	repo.CopyFrom(harness.Path("examples", "watch"))
	up := serve(t, repo)
	up.Kubectl("", "create", "configmap", "unlabelled").Want(t, 0)
	up.SetFlag("a", "on")
	up.SetFlag("b", "on")
	up.SetFlag("a", "off")
	up.WantAudit("a ADDED on", "a MODIFIED off", "b ADDED on")
	poll.Until(t, "the events are counted", func() bool {
		return up.Metric("gitfn_watch_events_total", `trigger="flags"`, `result="Succeeded"`) == 3
	})

	// The position outlasts a restart, and a commit that changes the function and the trigger.
	up.Stop()
	up.Start().AwaitReady()
	specs, code := readFile(filepath.Join(repo.Work, "specs", "audit.yaml")), readFile(filepath.Join(repo.Work, "functions", "audit.js"))
	repo.Write("functions/audit.js", code+"// Changed.\n")
	repo.Write("specs/audit.yaml", specs+"  retries: 2\n"+harness.Object("KubernetesWatchTrigger", "widgets", "functionRef: {name: audit}", "kind: Widget"))
	up.Wait(repo.CommitAndPush("Watch more"))
	up.Kubectl("", "delete", "configmap", "a").Want(t, 0)
	up.WantAudit("a ADDED on", "a MODIFIED off", "a DELETED", "b ADDED on")
	up.AwaitOutput([]string{"status"}, "widgets", "has no kind Widget")
	if generation := up.Kubectl("", "get", "watch", "flags", "-o", "jsonpath={.metadata.generation}").Want(t, 0); generation != "2" {
		t.Errorf("after one edit, the trigger's generation is %s", generation)
	}

	repo.Write("specs/audit.yaml", strings.Replace(specs, "kind: ConfigMap", "kind: secrets", 1))
	up.Run("wait", repo.CommitAndPush("Watch Secrets")).Want(t, 1, "specs/audit.yaml:20: Secrets cannot be watched")

	positions := func() string {
		return up.Kubectl("", "get", "leases", "--namespace", harness.System, "-l", "gitfn.dev/watch", "-o", "name").Want(t, 0)
	}
	if found := positions(); strings.Count(found, "watch-") != 1 {
		t.Errorf("want one position: %q", found)
	}
	repo.Write("specs/audit.yaml", specs[:strings.LastIndex(specs, "---")])
	up.Wait(repo.CommitAndPush("Stop watching"))
	poll.Until(t, "the position has gone", func() bool { return positions() == "" })
}
