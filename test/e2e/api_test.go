package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func typedClient(t *testing.T, up *harness.Site) *client.Client {
	t.Helper()
	c, err := client.New(up.RESTConfig())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// must returns a function that takes the results of a call to the API server.
func must(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestLooseFunctionRunsThroughTheAPIAlone(t *testing.T) {
	up := harness.Start(t, newRepo(t, "node").Bare).AwaitReady()
	c, ctx, ok := typedClient(t, up.Site), t.Context(), must(t)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	newPackage := func(name, code string) {
		spec := v1.PackageSpec{Environment: "node", Deployment: &v1.Archive{Literal: []byte(code)}}
		ok(c.Packages("default").Create(ctx, &v1.Package{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}))
	}
	edit := func(spec string) {
		ok(c.Functions("default").Patch(ctx, "hello", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{}))
	}
	awaitReason := func(reason, message string) {
		t.Helper()
		poll.Until(t, "the Function is "+reason, func() bool {
			function, err := c.Functions("default").Get(ctx, "hello", metav1.GetOptions{})
			ok(nil, err)
			ready := meta.FindStatusCondition(function.Status.Conditions, v1.Ready)
			return ready != nil && ready.ObservedGeneration == function.Generation && ready.Reason == reason && strings.Contains(ready.Message, message)
		})
	}

	// In the order that leaves each reference dangling at first.
	ok(c.HTTPTriggers("default").Create(ctx, &v1.HTTPTrigger{
		ObjectMeta: named("hello"), Spec: v1.HTTPTriggerSpec{Path: "/hello", FunctionRef: v1.FunctionReference{Name: "hello"}},
	}, metav1.CreateOptions{}))
	ok(c.Functions("default").Create(ctx, &v1.Function{ObjectMeta: named("hello"), Spec: v1.FunctionSpec{Package: "greet"}}, metav1.CreateOptions{}))
	awaitReason("Invalid", "Package default/greet")
	newPackage("greet", "module.exports = async () => ({status: 200, body: 'hello ' + process.env.WHO}); // ???>>>~~~ gives + and / in base64")
	ok(c.Environments("default").Create(ctx, &v1.Environment{
		ObjectMeta: named("node"), Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Language: v1.Node}},
	}, metav1.CreateOptions{}))
	up.AwaitBody("/hello", "hello undefined")
	awaitReason("Live", "")

	newPackage("broken", "throw new Error('not today');")
	edit(`{"package": "broken"}`)
	awaitReason("Rejected", "not today")
	up.WantBody("/hello", "hello undefined")

	rebuilds, began := up.Metric("gitfn_router_table_rebuilds_total"), time.Now()
	for i := 1; i <= 1000; i++ {
		edit(fmt.Sprintf(`{"package": "greet", "env": [{"name": "WHO", "value": "%d"}]}`, i))
	}
	up.AwaitBody("/hello", "hello 1000")
	rebuilds = up.Metric("gitfn_router_table_rebuilds_total") - rebuilds
	t.Logf("1,000 edits in %v caused %v rebuilds", time.Since(began), rebuilds)
	if limit := 20 * (time.Since(began).Seconds() + 1); rebuilds < 1 || rebuilds > limit {
		t.Errorf("%v rebuilds, want at most 20 a second: %.0f", rebuilds, limit)
	}

	ok(nil, c.Functions("default").Delete(ctx, "hello", metav1.DeleteOptions{}))
	poll.Until(t, "the route has gone", func() bool { return up.Get("/hello").Status == http.StatusNotFound })
}

func TestDriftIsRepairedAndNeverReachesTraffic(t *testing.T) {
	repo := newRepo(t)
	repo.Write("app.yaml", harness.Environment("binary")+
		strings.Replace(harness.Function("hello", "binary", "hello.sh"), "name: hello", "name: hello, labels: {team: web}", 1))
	repo.Write("hello.sh", `printf %s "${WHO:-git}"`)
	up := serve(t, repo)
	get := func(what, path string) string { return up.Kubectl("", "get", what, "-o", "jsonpath="+path).Output }
	up.Kubectl("", "wait", "function/hello", "package/hello", "httptrigger/hello", "environment/binary", "repository/main", "--for", "condition=Ready", "--timeout", "2m").Want(t, 0)

	stop := harness.SteadyLoad(t, up.URL+"/hello")
	up.Kubectl("", "patch", "function", "hello", "--type", "merge", "-p",
		`{"metadata": {"labels": {"gitfn.dev/repository": null, "mine": "stays"}}, "spec": {"env": [{"name": "WHO", "value": "kubectl"}]}}`).Want(t, 0)
	up.Kubectl("", "delete", "httptrigger", "hello", "--wait=false").Want(t, 0)
	up.Kubectl("", "delete", "functionversions", "--all", "-n", "gitfn-system", "--wait=false").Want(t, 0)
	poll.Until(t, "the edits are undone", func() bool {
		return get("function/hello", "{.spec}{.metadata.labels}") == `{"package":"hello"}{"gitfn.dev/repository":"main","mine":"stays","team":"web"}` &&
			get("httptrigger/hello", "{.status.conditions[0].status}") == "True" &&
			strings.Contains(up.Kubectl("", "get", "functionversions", "-A").Output, "hello")
	})
	for _, e := range stop() {
		if e.Body != "git" {
			t.Fatalf("an answer was %q", e.Body)
		}
	}

	const versions = "{.items[*].metadata.resourceVersion}"
	before := get("functions,packages,httptriggers,environments", versions)
	repo.Write("README", "No spec changes.")
	up.Wait(repo.CommitAndPush("Add a README"))
	if after := get("functions,packages,httptriggers,environments", versions); after != before {
		t.Errorf("a commit that changes no object wrote some: %s, then %s", before, after)
	}

	repo.Write("app.yaml", strings.Replace(repo.Read("app.yaml"), ", labels: {team: web}", "", 1))
	up.Wait(repo.CommitAndPush("Drop the label"))
	if labels := get("function/hello", "{.metadata.labels}"); labels != `{"gitfn.dev/repository":"main","mine":"stays"}` {
		t.Errorf("labels: %s", labels)
	}
}

func TestRenamedRepositoryAdoptsItsFunctions(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	uid := func() string {
		return up.Kubectl("", "get", "function", "hello", "-o", "jsonpath={.metadata.uid}").Want(t, 0)
	}
	before, url := uid(), up.Kubectl("", "get", "repository", "main", "-o", "jsonpath={.spec.url}").Want(t, 0)

	stop := harness.SteadyLoad(t, up.URL+"/hello")
	up.Kubectl("", "patch", "repository", "main", "--type", "merge", "-p", `{"spec": {"deletionPolicy": "Orphan"}}`).Want(t, 0)
	up.Kubectl("", "delete", "repository", "main").Want(t, 0)
	up.Kubectl(harness.Object("Repository", "shop", "url: "+url), "apply", "-f", "-").Want(t, 0)
	writeApp(repo, "binary", "two", "hello")
	up.Wait(repo.CommitAndPush("Second"))
	stop()
	up.WantBody("/hello", "two")
	up.Kubectl("", "get", "functions", "-l", "gitfn.dev/repository=shop").Want(t, 0, "hello")
	if uid() != before {
		t.Error("the Function was made anew")
	}

	up.Kubectl("", "delete", "repository", "shop").Want(t, 0)
	poll.Until(t, "a deleted Repository's functions have gone", func() bool {
		return up.Get("/hello").Status == http.StatusNotFound && up.Kubectl("", "get", "function", "hello").Code != 0
	})
}

func TestFunctionMovesBetweenRepositories(t *testing.T) {
	old := newRepo(t)
	writeApp(old, "binary", "old", "stays", "mail")
	old.Write("app.yaml", strings.Replace(old.Read("app.yaml"), "runtime: {language: binary}", "runtime: {language: binary}\n  defaults: {env: [{name: TIER, value: one}]}", 1))
	up := serve(t, old)

	next := gitserver.New(t)
	next.Write("mail.sh", `printf "new $TIER"`)
	next.Write("app.yaml", harness.Function("mail", "default/binary", "mail.sh"))
	commit := next.CommitAndPush("Take mail over")
	up.Kubectl(harness.Object("Repository", "next", "url: "+next.Bare), "apply", "-f", "-").Want(t, 0)
	up.Run("wait", commit).Want(t, 2, "--repo", "default/next")
	up.Run("wait", commit, "--repo", "default/next").Want(t, 1, "app.yaml:", "Function default/mail belongs to Repository default/main")
	up.WantBody("/mail", "old")

	old.Write("app.yaml", strings.Replace(old.Read("app.yaml"), harness.Function("mail", "binary", "mail.sh"), "", 1))
	old.CommitAndPush("Give mail up")
	up.AwaitBody("/mail", "new one") // With no new commit there.

	// The same commit gets a new Release when its outside Environment changes.
	old.Write("app.yaml", strings.Replace(old.Read("app.yaml"), "value: one", "value: two", 1))
	up.Wait(old.CommitAndPush("Change the Environment"), "--repo", "default/main")
	up.AwaitBody("/mail", "new two")
	up.Wait(commit, "--repo", "default/next")
	up.Kubectl("", "get", "functions", "-l", "gitfn.dev/repository=next").Want(t, 0, "mail")
}

func TestSuspensionOutlastsARestart(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	suspend := func(value string) {
		up.Kubectl("", "patch", "repository", "main", "--type", "merge", "-p", `{"spec": {"suspend": `+value+`}}`).Want(t, 0)
	}
	suspend("true")
	up.Stop()
	writeApp(repo, "binary", "two", "hello")
	commit := repo.CommitAndPush("Second")
	up.Start().Run("wait", commit).Want(t, 1, "Suspended")
	up.WantBody("/hello", "one")
	suspend("false")
	up.Wait(commit)
	up.WantBody("/hello", "two")
}

func TestDeletedReleaseIsMadeAgain(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	deleteAll := func() {
		up.Kubectl("", "delete", "releases", "--all", "-n", "gitfn-system", "--wait=false").Want(t, 0, "deleted")
	}
	deleteAll()
	poll.Until(t, "the Release is back", func() bool { return strings.Contains(up.Kubectl("", "get", "releases", "-A").Output, "True") })

	// While the head is rejected, nothing can make the live one again.
	repo.Write("bad.yaml", harness.Object("Function", "bad", "package: none"))
	up.Run("wait", repo.CommitAndPush("Break")).Want(t, 1)
	deleteAll()
	up.Stop()
	up.Start().AwaitReady().Run("wait").Want(t, 1, "nothing serves")
	repo.Remove("bad.yaml")
	up.Wait(repo.CommitAndPush("Mend"))
	up.WantBody("/hello", "one")
}

func TestRestartUnderAnotherNameKeepsTheRelease(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	repo.Write("bad.yaml", harness.Object("Function", "bad", "package: none"))
	repo.CommitAndPush("Break")

	file := filepath.Join(t.TempDir(), "shop.yaml")
	up.Args = []string{"--repository", file}
	for _, run := range [][2]string{{"true", "Suspended"}, {"false", "Rejected"}} {
		up.Stop()
		writeFile(t, file, harness.Object("Repository", "shop", "url: "+repo.Bare, "suspend: "+run[0]))
		up.Start().Run("wait").Want(t, 1, "default/shop: "+run[1])
		up.WantBody("/hello", "one")
	}
}

func TestCommitSaysWhatItTakesFromLooseObjects(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	up.Kubectl(harness.Object("Function", "named", "package: hello")+harness.Object("Function", "ping", "package: hello", "route: /routed"), "apply", "-f", "-").Want(t, 0)
	up.AwaitBody("/routed", "one")
	writeApp(repo, "binary", "two", "hello", "named", "routed")
	up.Run("wait", repo.CommitAndPush("Second")).Want(t, 0, "replaces the loose Function default/named", "takes the route GET /routed")
	up.WantBody("/routed", "two")
}
