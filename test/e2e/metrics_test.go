package e2e

import (
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestMetricsNameNothingToStrangers(t *testing.T) {
	repo := newRepo(t, "binary")
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("payroll", "binary", "ok.sh"))
	repo.Write("ok.sh", "printf ok")
	for listen, isOpen := range map[string]bool{"127.0.0.1:0": true, "0.0.0.0:0": false} {
		up := serve(t, repo, "--admin-listen", listen)
		up.WantBody("/payroll", "ok")
		token := strings.TrimSpace(up.Run("token", "--metrics").Want(t, 0))
		admin := strings.TrimSpace(up.Run("token").Want(t, 0))
		url := up.AdminURL + "/metrics"
		poll.Until(t, "the request is counted", func() bool {
			return strings.Contains(up.Get(url, "Authorization", "Bearer "+token).Body, `function="payroll"`)
		})
		for _, tc := range []struct {
			headers []string
			names   bool
		}{
			{nil, isOpen},
			{[]string{"X-Forwarded-For", "203.0.113.7"}, false},
			{[]string{"Host", "rebound.example"}, false},
			{[]string{"Authorization", "Bearer " + admin}, true},
			{[]string{"X-Gitfn-Token", token, "Host", "gitfn.example"}, true},
		} {
			body := up.Get(url, tc.headers...).Body
			names := strings.Contains(body, "payroll") || strings.Contains(body, `"default"`)
			if names != tc.names || strings.Contains(body, "gitfn_metrics_withheld 1\n") == tc.names || !strings.Contains(body, "gitfn_requests_waiting") {
				t.Errorf("on %s with %q, want names: %v\n%s", listen, tc.headers, tc.names, body)
			}
		}
		if answer := up.Get(url, "Authorization", "Bearer wrong", "Host", "gitfn.example"); answer.Status != http.StatusUnauthorized {
			t.Errorf("a wrong token got %d", answer.Status)
		}
		if answer := up.Get(up.AdminURL+"/api/status", "Authorization", "Bearer "+token); answer.Status != http.StatusUnauthorized {
			t.Errorf("the token for metrics got %d from the API", answer.Status)
		}
	}
}
