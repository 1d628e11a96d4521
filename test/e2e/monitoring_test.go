package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

var (
	selector   = regexp.MustCompile(`\b(gitfn_[a-z_]+)(?:\{([^}]*)\})?`)
	labelName  = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)\\?"`)
	metricType = regexp.MustCompile(`(?m)^# TYPE (gitfn_\w+)`)
)

// labelsOf returns each metric that a text names, with all the labels that it gives it.
func labelsOf(text string) map[string][]string {
	metrics := map[string][]string{}
	for _, match := range selector.FindAllStringSubmatch(text, -1) {
		labels := metrics[match[1]]
		for _, label := range labelName.FindAllStringSubmatch(match[2], -1) {
			labels = append(labels, label[1])
		}
		metrics[match[1]] = labels
	}
	return metrics
}

// Most metrics have no series until something happens, so this has all of it happen.
func TestDashboardAlertsAndManualNameRealMetrics(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("dies.js", `module.exports = () => process.exit(1);`)
	repo.Write("broken.js", `throw new Error("broken");`)
	repo.Write("fails.sh", `exit 1`)
	repo.Write("ok.sh", `echo ok`)
	repo.Write("app.yaml", harness.Environment("node")+harness.Environment("binary")+
		harness.Object("Package", "built", "environment: binary", "source: {path: ok.sh}", "buildCommand: cp -r $SRC_PKG $DEPLOY_PKG")+
		harness.Object("Function", "ok", "package: built")+harness.Function("fails", "binary", "fails.sh")+
		harness.Function("dies", "node", "dies.js")+harness.Function("broken", "node", "broken.js")+
		harness.Object("TimeTrigger", "tick", "functionRef: {name: ok}", "cron: '@every 1s'")+
		harness.Object("HTTPTrigger", "later", "functionRef: {name: ok}", "path: /later", "async: true")+
		harness.Object("MessageQueueTrigger", "orders", "functionRef: {name: fails}", "topic: orders", "retries: 1")+
		harness.Object("KubernetesWatchTrigger", "flags", "functionRef: {name: fails}", "kind: ConfigMap", "retries: 1")+
		harness.Object("KubernetesWatchTrigger", "widgets", "functionRef: {name: ok}", "kind: Widget"))
	up := serve(t, repo, "--trial", "None")
	up.Get("/later")
	up.Get("/dies")
	up.Get("/broken")
	up.SetFlag("a", "on")
	publishTo(t, up.Site, "orders", "{}").Want(t, 0)

	manual := readFile(harness.Path("docs", "observability.md"))
	named := labelsOf(manual + readFile(harness.Path("deploy", "chart", "monitoring", "alerts.yaml")) + readFile(harness.Path("deploy", "chart", "monitoring", "dashboard.json")))
	delete(named, "gitfn_certificate_expiry_timestamp_seconds") // It needs --domain and a certificate authority.
	var served string
	var missing []string
	defer func() { t.Logf("missing: %q", missing) }()
	poll.Until(t, "gitfn has each metric that is named", func() bool {
		served = up.Get(up.AdminURL + "/metrics").Body
		has := labelsOf(served)
		missing = slices.DeleteFunc(slices.Sorted(maps.Keys(named)), func(name string) bool { _, ok := has[name]; return ok })
		return len(missing) == 0
	})
	has := labelsOf(served)
	for name, labels := range named {
		for _, label := range labels {
			if !slices.Contains(has[name], label) {
				t.Errorf("%s has no label %s", name, label)
			}
		}
	}
	for _, match := range metricType.FindAllStringSubmatch(served, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/observability.md does not list %s", match[1])
		}
	}

	for name, labels := range map[string][2]string{
		"gitfn_repository_state":     {`state="Live"`, `state="Rejected"`},
		"gitfn_function_failing":     {`function="broken"`, `function="dies"`},
		"gitfn_instances_lost_total": {`function="dies"`, `function="broken"`},
		"gitfn_trigger_failing":      {`trigger="widgets"`, `trigger="tick"`},
	} {
		poll.Until(t, name+" is 1 for "+labels[0], func() bool { return up.Metric(name, labels[0]) == 1 })
		if got := up.Metric(name, labels[1]); got != 0 {
			t.Errorf("%s is %v for %s", name, got, labels[1])
		}
	}
	awaitEvent(t, up.Site, "function/dies", "Warning", "InstanceLost", "exit status 1")
	awaitEvent(t, up.Site, "watch/widgets", "Warning", "Failing", "Widget")
}
