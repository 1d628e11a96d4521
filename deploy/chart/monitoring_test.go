package chart

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/test/support/need"
)

const monitored = "serviceMonitor.enabled=true,prometheusRule.enabled=true," +
	"grafanaDashboard.enabled=true,accessLog=true," +
	"tracing.endpoint=http://otel:4317,tracing.protocol=grpc,tracing.sampleRatio=0.25,tracing.headersSecret=otel"

func promtool(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command(need.Tool(t, "promtool"), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

// checkRules has promtool parse a rule file.
func checkRules(t *testing.T, rules any) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.json")
	content, _ := json.Marshal(rules)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	if output := promtool(t, "check", "rules", path); strings.Contains(output, " 0 rules") {
		t.Error(output)
	}
}

func TestAlertsFire(t *testing.T) { promtool(t, "test", "rules", "testdata/alerts.yaml") }

func TestPrometheusRuleHasTheAlertsThatAreWanted(t *testing.T) {
	type prometheusRule struct{ APIVersion, Kind, Metadata, Spec any }
	rendered := render(t, monitored+",prometheusRule.without={GitfnCommitHeld}")
	checkRules(t, objects[prometheusRule](t, rendered, "PrometheusRule")[0].Spec)
	for text, want := range map[string]bool{
		"GitfnCommitHeld":     false,
		"GitfnCommitRejected": true,
		"GitfnRouterDown":     true,
		"honorLabels: true":   true,
		"accessLog: true":     true,
	} {
		if strings.Contains(rendered, text) != want {
			t.Errorf("%s is there: %v", text, !want)
		}
	}
}

func TestDashboardsQueriesParse(t *testing.T) {
	configMaps := objects[corev1.ConfigMap](t, render(t, monitored), "ConfigMap")
	at := slices.IndexFunc(configMaps, func(c corev1.ConfigMap) bool { return c.Labels["grafana_dashboard"] == "1" })
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if at < 0 || json.Unmarshal([]byte(configMaps[at].Data["gitfn.json"]), &dashboard) != nil {
		t.Fatal("no ConfigMap holds a dashboard")
	}
	var rules []map[string]string
	variables := strings.NewReplacer("$__rate_interval", "5m", "$namespace", ".*", "$function", ".*")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{
				"record": "q" + strings.Repeat("_", len(rules)), "expr": variables.Replace(target.Expr),
			})
		}
	}
	checkRules(t, map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
}

func TestRoutersAloneGetTheTracingVariables(t *testing.T) {
	for _, deployment := range objects[appsv1.Deployment](t, render(t, monitored), "Deployment") {
		var got, want []string
		for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
			if name, ok := strings.CutPrefix(variable.Name, "OTEL_"); ok {
				got = append(got, name+"="+variable.Value)
			}
		}
		if deployment.Name == "gitfn-router" {
			want = []string{
				"EXPORTER_OTLP_ENDPOINT=http://otel:4317", "EXPORTER_OTLP_PROTOCOL=grpc",
				"TRACES_SAMPLER=parentbased_traceidratio", "TRACES_SAMPLER_ARG=0.25", "EXPORTER_OTLP_HEADERS=",
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", deployment.Name, got, want)
		}
	}
}

func TestBadMonitoringValuesAreRefusedWithTheFix(t *testing.T) {
	for values, want := range map[string]string{
		"tracing.endpoint=otel:4318":    "write it as http://HOST:4318",
		"tracing.protocol=http":         "use http/protobuf or grpc",
		"tracing.sampleRatio=10":        "from 0 to 1",
		"prometheusRule.without={Typo}": "use the names in monitoring/alerts.yaml",
	} {
		if output, err := template(t, monitored+","+values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: %v, without %q: %.300s", values, err, want, output)
		}
	}
}
