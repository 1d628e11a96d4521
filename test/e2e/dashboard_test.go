package e2e

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// The page itself is tested in test/dashboard. On a cluster, this takes a forwarded port, and several routers.
func TestTheDashboardsLinkAndTraffic(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "plotted")
	site := harness.Deploy(t, repo)

	cmd := site.Command("dashboard")
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	must(t)(nil, err)
	must(t)(nil, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // Without a port to forward, it has ended.
		must(t)(nil, cmd.Wait())
	})
	link, err := bufio.NewReader(output).ReadString('\n')
	must(t)(nil, err)
	admin, fragment, _ := strings.Cut(strings.TrimSpace(link), "/#/?")
	query, err := url.ParseQuery(fragment)
	must(t)(nil, err)
	if status := site.Get(admin + "/api/status").Status; status != http.StatusUnauthorized {
		t.Fatalf("without a token, the link's address gives %d", status)
	}
	var session api.Token
	must(t)(nil, json.Unmarshal([]byte(site.Do(http.MethodPost, admin+"/api/dashboard/session", `{"code": "`+query.Get("code")+`"}`).Body), &session))

	for range 20 {
		site.WantBody("/plotted", "one", "Connection", "close")
	}
	poll.Until(t, "the plots have each request, and there is an instance", func() bool {
		var function struct {
			Points    []struct{ Requests int }
			Instances []any
		}
		path := "/api/dashboard/functions/" + site.Namespace + "/plotted?repo=" + site.Namespace + "/main"
		must(t)(nil, json.Unmarshal([]byte(site.Get(admin+path, "Authorization", "Bearer "+session.Token).Body), &function))
		requests := 0
		for _, point := range function.Points {
			requests += point.Requests
		}
		return requests == 20 && len(function.Instances) > 0
	})
}
