// Package e2e tests the real binary as its users run it.
//
// A test that uses harness.Deploy or harness.Follow runs on both backends: on
// `gitfn up` in `make test`, and on pods in `make test-cluster`.
package e2e

import (
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newRepo starts a test, which needs the tools of the given languages.
func newRepo(t *testing.T, languages ...string) *gitserver.Repo {
	t.Helper()
	t.Parallel()
	for _, language := range languages {
		need.Tool(t, map[string]string{"node": "node", "python": "python3", "go": "go", "binary": "sh"}[language])
	}
	return gitserver.New(t)
}

// writeApp writes app.yaml, with functions that each answer text at /NAME.
func writeApp(repo *gitserver.Repo, language, text string, names ...string) {
	var specs strings.Builder
	specs.WriteString(harness.Environment(language))
	for _, name := range names {
		file, code := harness.Handler(language, name, text)
		repo.Write(file, code)
		specs.WriteString(harness.Function(name, language, file))
	}
	repo.Write("app.yaml", specs.String())
}

// deployAnywhere is harness.Deploy for a test with some steps that need `gitfn up`. On a cluster, which all
// tests share, onUp leaves those out. test/cluster disturbs the parts there.
func deployAnywhere(t *testing.T, repo *gitserver.Repo) (site *harness.Site, onUp func(step func(*harness.Up))) {
	t.Helper()
	if harness.OnCluster() {
		return harness.Deploy(t, repo), func(func(*harness.Up)) {}
	}
	up := serve(t, repo)
	return up.Site, func(step func(*harness.Up)) { step(up) }
}

func killAndStart(up *harness.Up) {
	up.Kill()
	up.Start().AwaitReady()
}

// serve commits the work tree, starts gitfn on it, and waits until that is live. It is for
// tests that need `gitfn up` itself, or share files with their functions.
func serve(t *testing.T, repo *gitserver.Repo, flags ...string) *harness.Up {
	t.Helper()
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, append([]string{repo.Bare}, flags...)...)
	up.Wait(commit)
	return up
}
