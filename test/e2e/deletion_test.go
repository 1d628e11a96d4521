package e2e

import (
	"testing"

	"gitfn.dev/gitfn/test/support/poll"
)

func TestOrphanPolicyOutlastsARestart(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	up.Kubectl("", "patch", "repository", "main", "--type", "merge", "-p", `{"spec": {"deletionPolicy": "Orphan"}}`).Want(t, 0)
	up.Stop()
	up.Start().AwaitReady()

	up.Kubectl("", "delete", "repository", "main").Want(t, 0)
	poll.Until(t, "the deletion has been dealt with", func() bool {
		channels := up.Kubectl("", "get", "channels", "--all-namespaces", "-o", "jsonpath={.items[*].spec.repository.deleted}{.items[*].kind}")
		return channels.Want(t, 0) != "Channel"
	})
	up.WantBody("/hello", "one")
}
