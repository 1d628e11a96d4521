package reconciler

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// writeCode gives the commit an archive, and no function.
func writeCode(repo *gitserver.Repo, code string) {
	repo.Write("package.yaml", harness.Object("Package", "code", "environment: node", "deployment: {path: code.js}"))
	repo.Write("code.js", "// "+code)
}

// deploy makes one commit live for each text, and returns their hashes.
func (in *installation) deploy(namespace string, repo *gitserver.Repo, texts ...string) (commits []string) {
	in.Helper()
	for _, text := range texts {
		writeCode(repo, text)
		commits = append(commits, repo.CommitAndPush(text))
		in.await(namespace, v1.Live, commits[len(commits)-1])
	}
	return commits
}

// askRollback asks for a kept commit as the command does, and does not wait.
func (in *installation) askRollback(namespace, commit string) {
	repository := mainOf(namespace)
	in.must(in.Get(in.Context(), client.ObjectKeyFromObject(repository), repository))
	if !repository.Spec.Suspend {
		repository.Generation++
	}
	for _, replaced := range in.channel(namespace).Spec.Replaced {
		if replaced.Revision == commit {
			in.edit(namespace, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "spec": {"suspend": true}}`,
				v1.RollbackAnnotation, api.Rollback(replaced.Name, repository.Generation)))
		}
	}
}

// `gitfn up` grants everything, and so cannot show this.
func TestRollbackNeedsNoGrant(t *testing.T) {
	in := install(t, admitAll)
	commits := in.deploy("shop", in.follow("shop", harness.Environment("node")), "one", "two")
	in.askRollback("shop", commits[0])
	in.await("shop", v1.Suspended, commits[0])
}
