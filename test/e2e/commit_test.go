package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestBadCommitIsRejectedWhole(t *testing.T) {
	repo := newRepo(t, "node", "python", "go")
	writeApp(repo, "binary", "good", "hello")
	site := harness.Deploy(t, repo)
	good := repo.Git("rev-parse", "HEAD")

	bad := func(language, file string) string {
		return harness.Environment(language) + harness.Function("bad", language, file)
	}
	for name, tc := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"tab in the indentation": {
			map[string]string{"bad.yaml": "apiVersion: gitfn.dev/v1\nkind: Function\nspec:\n\tpath: x\n"}, []string{"bad.yaml:4: "},
		},
		"dangling reference": {
			map[string]string{"bad.yaml": harness.Object("HTTPTrigger", "bad", "path: /bad", "functionRef: {name: helo}")}, []string{"bad.yaml:7: ", `"helo"`},
		},
		"route conflict": {
			map[string]string{"bad.yaml": harness.Object("HTTPTrigger", "bad", "path: /hello", "functionRef: {name: added}")}, []string{"bad.yaml:", "app.yaml:", "/hello"},
		},
		"node does not parse": {
			map[string]string{"bad.yaml": bad("node", "bad.js"), "bad.js": "\nmodule.exports = ) => 1;\n"}, []string{"bad.yaml:", "bad.js:2", "SyntaxError"},
		},
		"python does not import": {
			map[string]string{"bad.yaml": bad("python", "bad.py"), "bad.py": "import no_such_module\n"}, []string{"No module named 'no_such_module'"},
		},
		"go does not compile": {
			map[string]string{"bad.yaml": bad("go", "bad.go"), "bad.go": "package main\n\nimport \"net/http\"\n\nfunc Handler(http.ResponseWriter, *http.Request) { nowhere() }\n"},
			[]string{"bad.go:5", "undefined: nowhere"},
		},
		"build command fails": {
			map[string]string{"bad.yaml": harness.Object("Package", "bad", "environment: binary", "source: {path: hello.sh}", "buildCommand: echo no luck; exit 3") +
				harness.Object("Function", "bad", "package: bad")},
			[]string{"no luck"},
		},
		"interpreter of another version": {
			map[string]string{"bad.yaml": harness.Object("Environment", "old", `runtime: {language: node, version: "4"}`) + harness.Function("bad", "old", "hello.sh")},
			[]string{"node", "4"},
		},
	} {
		if name == "go does not compile" && harness.OnCluster() {
			continue // Each namespace compiles the standard library anew, which one test shows.
		}
		t.Log(name)
		repo.Git("reset", "--hard", good)
		writeApp(repo, "binary", "half of a bad commit", "hello", "added")
		for file, content := range tc.files {
			repo.Write(file, content)
		}
		commit := repo.CommitAndPush(name)
		site.Run("wait", commit, "--timeout", "3m").Want(t, 1, tc.want...)
		if status := site.Status(); status.State != v1.Rejected || status.Live != good || status.Latest != commit || status.Problems[0].Line == 0 {
			t.Errorf("%s: status %+v", name, status)
		}
		site.WantBody("/hello", "good")
		functions, err := typedClient(t, site).Functions(site.Namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(functions.Items) != 1 || site.Get("/added").Status != http.StatusNotFound {
			t.Errorf("%s: part of the commit shows (%v): %+v", name, err, functions)
		}
	}

	repo.Git("reset", "--hard", good)
	writeApp(repo, "binary", "mended", "hello")
	site.Wait(repo.CommitAndPush("Mend"))
	site.WantBody("/hello", "mended")
}

func TestMissingInterpreterIsNamed(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "python", "one", "a", "b", "c")
	commit := repo.CommitAndPush("First")
	up := harness.New(t, repo.Bare)
	up.Env = []string{"PATH=" + t.TempDir()}
	up.Start().Run("wait", commit).Want(t, 1, "python3", "(and 2 more)")
}

func TestPushesUnderLoadFailNothingAndMixNothing(t *testing.T) {
	repo := newRepo(t, "node", "python")
	languages := map[string]string{"a": "node", "b": "node", "c": "node", "d": "python", "e": "python"}
	var specs strings.Builder
	specs.WriteString(harness.Environment("node") + harness.Environment("python"))
	for name, language := range languages {
		file, _ := harness.Handler(language, name, "")
		specs.WriteString(harness.Function(name, language, file))
	}
	repo.Write("app.yaml", specs.String())
	write := func(n int) {
		for name, language := range languages {
			repo.Write(harness.Handler(language, name, strconv.Itoa(n)))
		}
	}
	write(0)
	up := serve(t, repo)
	commits := []string{repo.Git("rev-parse", "HEAD")}

	var urls []string
	for name := range languages {
		urls = append(urls, up.URL+"/"+name, up.URL+"/"+name)
	}
	stop := harness.SteadyLoad(t, urls...)
	for n := 1; n <= 20; n++ {
		write(n)
		commits = append(commits, repo.CommitAndPush(fmt.Sprint("Push ", n)))
		up.Wait(commits[n])
	}
	exchanges := stop()

	// An answer is mixed if its request began after one from a newer commit had ended.
	firstEnded := make([]time.Time, len(commits))
	for _, e := range exchanges {
		n := slices.Index(commits, e.Revision())
		if e.Body != strconv.Itoa(n) {
			t.Fatalf("an answer of commit %d (%s) came from the code of commit %s", n, e.Revision(), e.Body)
		}
		if firstEnded[n].IsZero() || e.Ended.Before(firstEnded[n]) {
			firstEnded[n] = e.Ended
		}
	}
	mixed := 0
	for _, e := range exchanges {
		newer := firstEnded[slices.Index(commits, e.Revision())+1:]
		if slices.ContainsFunc(newer, func(ended time.Time) bool { return !ended.IsZero() && ended.Before(e.Began) }) {
			mixed++
		}
	}
	if mixed > 0 {
		t.Errorf("%d of %d answers were mixed", mixed, len(exchanges))
	}
	if unseen := slices.IndexFunc(firstEnded[:20], time.Time.IsZero); unseen >= 0 {
		t.Errorf("the load never reached commit %d, so it proves little", unseen)
	}
	t.Logf("%d requests", len(exchanges))
}

func TestMassPruningIsHeld(t *testing.T) {
	repo := newRepo(t)
	names := strings.Fields("a b c d e f g h i j")
	writeApp(repo, "binary", "ok", names...)
	repo.Write("empty/none.yaml", "")
	first := repo.CommitAndPush("Long ago\n\nGitfn-Prune: true")
	up := harness.Start(t, repo.Bare, "--trial", "None")
	up.Wait(first)
	up.Stop()
	up.Args = []string{repo.Bare, "--path", "empty"}
	up.Start().Run("wait", first).Want(t, 1, "Held") // The trailer is spent.
	up.Stop()
	up.Args = []string{repo.Bare}
	up.Start().Wait(first)
	up.Run("approve").Want(t, 1, "no commit is held")

	writeApp(repo, "binary", "ok", names[:4]...)
	held := repo.CommitAndPush("Keep four")
	up.Run("wait", held).Want(t, 1, "Held", "4 of 10", "gitfn approve")
	up.WantBody("/j", "ok")
	up.Run("approve").Want(t, 0)
	up.Wait(held)
	if status := up.Get("/j").Status; status != http.StatusNotFound {
		t.Errorf("a pruned function gives %d", status)
	}

	// The approval was for those settings alone.
	up.Stop()
	up.Args = []string{repo.Bare, "--path", "empty"}
	up.Start().Run("wait", held).Want(t, 1, "Held")
	up.Stop()
	up.Args = []string{repo.Bare}
	up.Start()

	repo.Remove("app.yaml")
	up.Run("wait", repo.CommitAndPush("Remove all")).Want(t, 1, "Held", "0 of 4")
	repo.Commit("Really\n\nGitfn-Prune: true")
	up.Wait(repo.CommitAndPush("One more, in the same push"))
	if functions, err := typedClient(t, up.Site).Functions("default").List(t.Context(), metav1.ListOptions{}); err != nil || len(functions.Items) > 0 {
		t.Errorf("functions are left (%v): %+v", err, functions)
	}
}

func TestRetryTriesARejectedCommitAgain(t *testing.T) {
	repo, flag := newRepo(t, "node"), filepath.Join(t.TempDir(), "database is up")
	writeApp(repo, "node", "loaded", "hello")
	repo.Write("hello.js", fmt.Sprintf("require('fs').statSync(%q);\n%s", flag, repo.Read("hello.js")))
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, repo.Bare)
	up.Run("wait", commit).Want(t, 1, "ENOENT")

	writeFile(t, flag, "")
	up.Run("wait", commit).Want(t, 1, "ENOENT")
	up.Run("retry").Want(t, 0)
	up.Wait(commit)
	up.WantBody("/hello", "loaded")
}

func TestKilledBuildIsTriedAgain(t *testing.T) {
	repo, gate := newRepo(t), filepath.Join(t.TempDir(), "gate")
	repo.Write(harness.Handler("binary", "hello", "built"))
	repo.Write("app.yaml", harness.Environment("binary", fmt.Sprintf("builder: {command: 'test -e %s || kill -KILL $$'}", gate))+
		harness.Function("hello", "binary", "hello.sh"))
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, repo.Bare).AwaitReady()
	up.Run("wait", commit, "--timeout", "2s").Want(t, 3, "Pending", "killed")
	writeFile(t, gate, "")
	up.AwaitBody("/hello", "built")
}

func TestNewerCommitKeepsTheBuildThatItShares(t *testing.T) {
	repo, dir := newRepo(t), t.TempDir()
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)

	runs, gate := filepath.Join(dir, "runs"), filepath.Join(dir, "gate")
	repo.Write("slow.yaml", harness.Object("Package", "slow", "environment: binary", "source: {path: slow.sh}",
		fmt.Sprintf("buildCommand: echo run >> %s; until [ -e %s ]; do sleep 0.05; done", runs, gate))+
		harness.Object("Function", "slow", "package: slow", "route: /slow"))
	repo.Write(harness.Handler("binary", "slow", "built"))
	repo.CommitAndPush("Add a slow build")
	poll.Until(t, "the build runs", func() bool { return readFile(runs) != "" })

	writeApp(repo, "binary", "two", "hello")
	newer := repo.CommitAndPush("Change another function")
	poll.Until(t, "the newer commit is being prepared", func() bool { return strings.Contains(up.Log(), newer[:7]+" preparing") })
	if status := up.Status(); status.State != v1.Pending {
		t.Errorf("state %s during the build", status.State)
	}
	up.WantBody("/hello", "one")

	writeFile(t, gate, "")
	up.Wait(newer)
	up.WantBody("/slow", "built")
	if got := readFile(runs); got != "run\n" {
		t.Errorf("builds: %q, want one", got)
	}
}

func TestSharedFileRestartsOnlyThoseWhoUseIt(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("app.yaml", harness.Environment("node")+
		harness.Object("Package", "pair", "environment: node", "source: {path: pair, include: [lib]}")+
		harness.Object("Function", "left", "package: pair", "entrypoint: index.left", "route: /left")+
		harness.Object("Function", "right", "package: pair", "entrypoint: index.right", "route: /right")+
		harness.Function("counter", "node", "counter.js"))
	repo.Write("pair/index.js", `const word = require('../lib/word');
		exports.left = async () => ({status: 200, body: 'left ' + word});
		exports.right = async () => ({status: 200, body: 'right ' + word});`)
	repo.Write("lib/word.js", "module.exports = 'one';")
	repo.Write("counter.js", "let n = 0; module.exports = async () => ({status: 200, body: String(++n)});")
	site := harness.Deploy(t, repo)
	site.WantBody("/left", "left one")
	site.WantBody("/right", "right one")
	site.WantBody("/counter", "1")

	repo.Write("lib/word.js", "module.exports = 'two';")
	repo.Write("app.yaml", repo.Read("app.yaml")+"  timeout: 5s\n")
	commit := repo.CommitAndPush("Change the word, and the counter's timeout")
	site.Wait(commit)
	site.WantBody("/left", "left two")
	site.WantBody("/right", "right two")
	if got := site.WantBody("/counter", "2").Revision(); got != commit {
		t.Errorf("an unchanged function answers for %s, want %s", got, commit)
	}
}

func TestMissingInputIsShownAtTheLineThatNamesIt(t *testing.T) {
	repo := newRepo(t, "binary")
	app := harness.Environment("binary") +
		harness.Function("a", "binary", "f.sh", "secrets: [files]") +
		harness.Function("b", "binary", "f.sh", "envFrom: [{configMapRef: {name: settings}}]")
	repo.Write("app.yaml", app)
	repo.Write("f.sh", "printf hello\n")
	repo.CommitAndPush("First")
	at := func(text string) string {
		before, _, _ := strings.Cut(app, text)
		return fmt.Sprintf("app.yaml:%d: ", strings.Count(before, "\n")+1)
	}
	up := harness.Start(t, repo.Bare)
	poll.Until(t, "the status names both", func() bool {
		return strings.Count(up.Run("status").Output, "does not exist") >= 2
	})
	up.Run("status").Want(t, 0, at("secrets:")+"function a", at("envFrom:")+"function b")
}
