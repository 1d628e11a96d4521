package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestGiteaDrivesGitfnAndHearsOfEachCommitThroughFaults(t *testing.T) {
	repo := newRepo(t, "binary")
	harness.NotOnCluster(t)
	gitea, signer := repo.Gitea(), repo.SignWithSSH("ed25519")
	const context = "gitfn/default/main"
	awaitIn := func(context, commit, state, text string) gitserver.CommitStatus {
		t.Helper()
		var got gitserver.CommitStatus
		poll.Until(t, fmt.Sprintf("%s says %s, %q", context, state, text), func() bool {
			got = gitea.Status(commit, context)
			return got.State == state && strings.Contains(got.Description, text)
		})
		return got
	}
	push := func(text string) string {
		writeApp(repo, "binary", text, "hello")
		return repo.CommitAndPush(text)
	}

	first := push("one")
	file := filepath.Join(t.TempDir(), "repository.yaml")
	// With no poll in an hour, only a webhook can bring a commit.
	writeFile(t, file, harness.Object("Repository", "main", "url: "+gitea.URLWithToken(), "interval: 1h", "verify: {secretRef: {name: signers}}"))
	up := harness.New(t, "--repository", file, "--forge", "gitea", "--previews", "feature/*")
	forgeToken := gitea.NewToken("forge")
	up.Env = []string{"GITFN_WEBHOOK_SECRET=hook123", "GITFN_FORGE_TOKEN=" + forgeToken}
	up.Start()
	shows := func(texts ...string) {
		t.Helper()
		up.AwaitOutput([]string{"status"}, texts...)
	}
	hook := up.AdminURL + "/hooks/default/main"
	gitea.AddWebhook(hook, "hook123")

	awaitIn(context, first, "failure", "there is no Secret signers")
	up.SetSecret("signers", "team.pub", signer)
	awaitIn(context, first, "success", "Live")
	stopLoad := harness.SteadyLoad(t, up.URL+"/hello")
	second := push("two")
	awaitIn(context, second, "success", "Live")

	t.Log("a forged webhook")
	for url, want := range map[string]int{hook: http.StatusUnauthorized, hook + "x": http.StatusNotFound} {
		if got := up.Do(http.MethodPost, url, "{}", "X-Hub-Signature-256", "sha256="+strings.Repeat("0", 64)); got.Status != want {
			t.Errorf("%s: got %d %s", url, got.Status, got.Body)
		}
	}
	if got := up.Do(http.MethodPost, hook, "{}", "X-Gitlab-Token", "hook123"); got.Status != http.StatusAccepted {
		t.Errorf("got %d %s", got.Status, got.Body)
	}
	shows("Live", "a webhook with a wrong signature was refused")

	t.Log("an unsigned commit, also as a preview")
	repo.Git("config", "commit.gpgSign", "false")
	unsigned := push("unsigned")
	awaitIn(context, unsigned, "failure", "is not signed")
	shows("Rejected", "is not signed")
	repo.Git("push", "origin", "HEAD:feature/x")
	awaitIn(context+"/preview", unsigned, "failure", "is not signed")
	repo.Git("config", "commit.gpgSign", "true")
	previewed := repo.Commit("Signed")
	repo.Git("push", "origin", "HEAD:feature/x")
	if got := awaitIn(context+"/preview", previewed, "success", "Preview at"); got.URL != up.Status().Previews[0].URL {
		t.Errorf("the preview's link is %q", got.URL)
	}

	t.Log("a mistake in a spec")
	repo.Write("wrong.yaml", harness.Object("Function", "wrong", "timeout: 1s"))
	mistaken := push("mistaken")
	if got := awaitIn(context, mistaken, "failure", "Rejected: wrong.yaml:5: the Function has no code"); !strings.HasSuffix(got.URL, mistaken+"/wrong.yaml#L5") {
		t.Errorf("the problem's link is %q", got.URL)
	}
	repo.Remove("wrong.yaml")

	t.Log("both tokens expire")
	gitea.RevokeToken("first")
	gitea.RevokeToken("forge")
	third := push("three")
	shows("Unreachable", "the credentials were refused")
	if got := up.WantBody("/hello", "two").Revision(); got != second {
		t.Errorf("%s serves", got)
	}
	renewed := gitea.NewToken("renewed")
	up.SetSecret("gitfn-source", "password", renewed)
	up.AwaitBody("/hello", "three")
	shows("Live", "cannot post a commit status", "HTTP 401")
	shown := up.Run("status", "-o", "json").Output + up.Kubectl("", "get", "repositories", "-o", "yaml").Want(t, 0)
	up.SetSecret("gitfn-forge", "token", renewed)
	awaitIn(context, third, "success", "Live")
	poll.Until(t, "the warning goes", func() bool { return !strings.Contains(up.Run("status").Output, "cannot post") })
	stopLoad()

	t.Log("a restart, and another Repository on the source")
	before := len(gitea.Statuses(third))
	up.Stop()
	gitea.Token = renewed
	up.Args, up.Env = append(up.Args, gitea.URLWithToken()), nil
	up.Start().Wait(third)
	// Posts go in order, so those of the restart come before this commit's.
	fourth := push("four")
	up.Wait(fourth)
	awaitIn(context, fourth, "success", "Live")
	if after := gitea.Statuses(third); len(after) != before {
		t.Errorf("%d statuses became %v in a restart", before, after)
	}
	poll.Until(t, "the preview's link has the new port", func() bool {
		return gitea.Status(previewed, context+"/preview").URL == up.Status().Previews[0].URL
	})
	up.Kubectl(harness.Object("Repository", "other", "url: "+gitea.URL, "path: missing", "secretRef: {name: gitfn-source}", "commitStatus: {forge: gitea}"), "create", "-f", "-").Want(t, 0)
	awaitIn("gitfn/default/other", fourth, "failure", "missing")
	awaitIn(context, fourth, "success", "Live")

	for _, secret := range []string{string(gitea.Credentials["password"]), forgeToken, renewed, "hook123"} {
		if strings.Contains(shown+up.Log(), secret) {
			t.Errorf("%s shows", secret)
		}
	}
}

func TestChangedHostKeyStopsSyncsUntilItIsTrusted(t *testing.T) {
	repo := newRepo(t, "binary")
	server := repo.SSH()
	writeApp(repo, "binary", "one", "hello")
	first := repo.CommitAndPush("First")
	file := filepath.Join(t.TempDir(), "repository.yaml")
	writeFile(t, file, harness.Object("Repository", "main", "url: "+server.URL, "interval: 500ms", "secretRef: {name: git}"))
	up := harness.New(t, "--repository", file)
	up.Env = []string{"HOME=" + t.TempDir(), "SSH_AUTH_SOCK="}
	up.Start()
	for key, value := range server.Credentials {
		up.SetSecret("git", key, string(value))
	}
	up.Wait(first)

	trust := server.ChangeHostKey()
	up.AwaitOutput([]string{"status"}, "Unreachable", "host key of 127.0.0.1 has changed, to SHA256:")
	writeApp(repo, "binary", "two", "hello")
	second := repo.CommitAndPush("Second")
	up.Run("wait", second, "--timeout", "1s").Want(t, 3)
	if status := up.Status(); status.State != v1.Unreachable || up.WantBody("/hello", "one").Revision() != first {
		t.Errorf("got %+v", status)
	}
	up.SetSecret("git", "known_hosts", trust)
	up.Wait(second)
	up.WantBody("/hello", "two")
}
