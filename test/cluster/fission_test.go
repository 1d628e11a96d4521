//go:build cluster

package cluster

import (
	"encoding/json"
	"net/http"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

func TestFissionImagesRunAsTheyAre(t *testing.T) {
	repo := gitserver.New(t)
	site := harness.Follow(t, repo)
	// They run as root.
	site.Kubectl("", "label", "namespace", site.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline").Want(t, 0)
	site.SetSecret("db", "password", "private")
	repo.Write("app.yaml",
		harness.Object("Environment", "old", "runtime: {image: 'gitfn-standin:test', fissionVersion: 1}", "poolSize: 0")+
			harness.Object("Environment", "new", "runtime: {image: 'gitfn-standin:test', fissionVersion: 2}", "poolSize: 1", "maxPoolSize: 1",
				"builder: {image: 'gitfn-standin-builder:test', command: build}")+
			harness.Function("old", "old", "old.sh")+
			harness.Object("Package", "new", "environment: new", "source: {path: new}")+
			harness.Object("Function", "new", "package: new", "entrypoint: made.sh", "route: GET /new", "secrets: [db]"))
	repo.Write("old.sh", "tr a-z A-Z")
	repo.Write("new/build.sh", "echo 'printf built' > made.sh")
	site.Wait(repo.CommitAndPush("First"))

	if answer := site.Do(http.MethodPost, "/old", "shout"); answer.Body != "SHOUT" {
		t.Errorf("/old: %d %q", answer.Status, answer.Body)
	}
	site.WantBody("/new", "built")
	for path, call := range map[string]string{"/old": "/specialize", "/new": "/v2/specialize"} {
		var report struct {
			Loads []struct{ Path string }
			Files map[string]string
		}
		body := site.Get(path, "X-Standin", "report").Body
		if err := json.Unmarshal([]byte(body), &report); err != nil || len(report.Loads) != 1 || report.Loads[0].Path != call {
			t.Errorf("%s was not loaded once, by %s (%v): %s", path, call, err, body)
		}
		if hasSecret := report.Files["/secrets/"+site.Namespace+"/db/password"] == "private"; hasSecret != (path == "/new") {
			t.Errorf("%s has the files %v", path, report.Files)
		}
	}

	repo.Write("new/build.sh", "echo no luck; exit 3")
	site.Run("wait", repo.CommitAndPush("Break the build")).Want(t, 1, "no luck")
	site.WantBody("/new", "built")
}
