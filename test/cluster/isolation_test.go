//go:build cluster

package cluster

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// caller makes the request that it is told to, and answers with the status.
const caller = `const fs = require('fs'), http = require('http');
	module.exports = async ({request: {query}}) => {
		if (query.file) return {status: 200, body: String(fs.existsSync(query.file))};
		const status = await new Promise((resolve) => {
			const url = query.url.replace('GITFN_URL', process.env.GITFN_URL);
			http.get(url, {headers: JSON.parse(query.headers)}, (response) => resolve(response.resume().statusCode)).on('error', resolve);
		});
		return {status: 200, body: String(status)};
	};`

func TestFunctionStaysWithinItsNamespace(t *testing.T) {
	deploy := func(private string) *harness.Site {
		repo := gitserver.New(t)
		repo.Write("app.yaml", harness.Environment("node", "poolSize: 0")+harness.Function("call", "node", "call.js")+
			harness.Object("HTTPTrigger", "private", "functionRef: {name: call}", "path: "+private, "visibility: Internal"))
		repo.Write("call.js", "// "+private+"\n"+caller)
		return harness.Deploy(t, repo)
	}
	mine, theirs, cluster := deploy("/mine"), deploy("/theirs"), harness.Connect(t)
	mine.WantBody("/call?file=/var/run/secrets/kubernetes.io", "false")
	mine.WantBody("/call?file=/userfunc", "true")
	if volumes := mine.Kubectl("", "get", "pods", "-o", "jsonpath={..volumes}").Want(t, 0); strings.Contains(volumes, "serviceAccountToken") {
		t.Errorf("a pod has a token: %s", volumes)
	}

	archive := cluster.Kubectl("", "get", "functionversions", "-o",
		`jsonpath={.items[?(@.spec.namespace=="`+theirs.Namespace+`")].status.artifact.code.checksum.sum}`).Want(t, 0)
	if len(archive) != 64 {
		t.Fatalf("their archive is %q", archive)
	}
	const storage, routers, query = "http://gitfn-storage.gitfn-system:8890", "http://gitfn-router-internal.gitfn-system:8890", "?file=/"
	claim := `{"Host": "` + theirs.Host() + `", "` + protocol.CallerHeader + `": "` + theirs.Namespace + `/call"}`
	for _, tc := range []struct{ url, headers, want string }{
		{"GITFN_URL/mine" + query, "{}", "200"},
		{"GITFN_URL/theirs" + query, claim, "404"},
		{"GITFN_URL/functions/" + theirs.Namespace + "/call" + query, claim, "404"},
		{"GITFN_URL/objects/sha256/" + archive, "{}", "404"},
		{"http://gitfn-router.gitfn-system/theirs" + query, claim, "404"},
		{routers + "/theirs" + query, claim, "401"},
		{storage + "/objects/sha256/" + archive, "{}", "401"},
	} {
		answer := mine.Get("/call?" + url.Values{"url": {tc.url}, "headers": {tc.headers}}.Encode())
		if answer.Status != http.StatusOK || answer.Body != tc.want {
			t.Errorf("%s: %d %s, want %s", tc.url, answer.Status, answer.Body, tc.want)
		}
	}
}

func TestCommitGetsNoMoreThanIsGranted(t *testing.T) {
	repo := gitserver.New(t)
	repo.Write(harness.Handler("binary", "hello", "hello"))
	function := harness.Function("hello", "binary", "hello.sh")
	repo.Write("app.yaml", harness.Environment("binary", "poolSize: 0")+function)
	site := harness.Deploy(t, repo)
	for want, specs := range map[string]string{
		"hostPath":           harness.Environment("binary", "poolSize: 0", "podSpec: {volumes: [{name: root, hostPath: {path: /}}]}"),
		"serviceAccountName": harness.Environment("binary", "poolSize: 0", "podSpec: {serviceAccountName: admin}"),
		"kube-system":        harness.Environment("binary", "poolSize: 0") + strings.Replace(harness.Environment("node"), "name: node", "name: node, namespace: kube-system", 1),
	} {
		repo.Write("app.yaml", specs+function)
		site.Run("wait", repo.CommitAndPush("Ask for more")).Want(t, 1, "app.yaml:", want, "grant")
	}
	site.WantBody("/hello", "hello")
}
