package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
)

// The application notes each request that it begins. One that is stuck ends when ?free has come.
const notingApplication = `import os, time
def app(environ, start):
    query, data = environ["QUERY_STRING"], os.environ["GITFN_DATA_DIR"]
    with open(data + "/begun", "a") as file:
        file.write(query + "\n")
    if query.startswith("crash"):
        os._exit(1)
    if query.startswith("slow"):
        time.sleep(0.02)
    if query == "free":
        open(data + "/free", "w").close()
    while query.startswith("stuck") and not os.path.exists(data + "/free"):
        time.sleep(0.01)
    if query.startswith("relay"):  # As if it passed on the answer to a call of its own.
        start("429 Too Many Requests", [("X-Gitfn-Undelivered", "true")])
    else:
        start("200 OK", [])
    return [query.encode()]
`

// With so many callers, requests are sent to instances that are still busy with others.
func TestQuickRequestsRunOnceThoughOthersHangOrCrash(t *testing.T) {
	harness.NotOnCluster(t)
	const callers, each = 48, 60
	repo := newRepo(t, "python")
	repo.Write("main.py", notingApplication)
	repo.Write("app.yaml", harness.Function("app", "python", "main.py", "data: true", "minInstances: 4", "maxInstances: 4"))
	up := harness.Start(t, repo.Bare)
	up.Wait(repo.CommitAndPush("First"))

	var sent sync.Map
	call := func(query string, want int) {
		sent.Store(query, true)
		answer, err := harness.Send(http.MethodGet, up.URL+"/app?"+query, "")
		if err != nil || answer.Status != want || want == http.StatusOK && answer.Body != query {
			t.Errorf("%s got %d %q: %v", query, answer.Status, answer.Body, err)
		}
	}
	var quick, stuck sync.WaitGroup
	for caller := range callers {
		quick.Go(func() {
			for n := range each {
				switch id := fmt.Sprint(caller, "-", n); {
				case caller < 2 && n == 5*(1+caller):
					stuck.Go(func() { call("stuck"+id, http.StatusOK) })
				case caller < 3 && n == 15*(1+caller):
					call("crash"+id, http.StatusBadGateway)
				case n == caller && n%4 == 0:
					call("slow"+id, http.StatusOK)
				case n%10 == 0:
					call("relay"+id, http.StatusTooManyRequests)
				default:
					call("quick"+id, http.StatusOK)
				}
			}
		})
	}
	quick.Wait() // It would hang if a request stayed behind a stuck one.
	call("free", http.StatusOK)
	stuck.Wait()

	up.Stop()
	begun, err := os.ReadFile(filepath.Join(up.Data, "functions/default/app/begun"))
	if err != nil {
		t.Fatal(err)
	}
	for query := range strings.FieldsSeq(string(begun)) {
		if _, isFirst := sent.LoadAndDelete(query); !isFirst {
			t.Errorf("%s ran twice", query)
		}
	}
	for query := range sent.Range {
		t.Errorf("%s never ran", query)
	}
}
