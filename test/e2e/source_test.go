package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestPushGoesLiveFromEachKindOfSource(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(t *testing.T, repo *gitserver.Repo, home string) string{
		"bare":      func(_ *testing.T, repo *gitserver.Repo, _ string) string { return repo.Bare },
		"work tree": func(_ *testing.T, repo *gitserver.Repo, _ string) string { return repo.Work },
		"git":       func(_ *testing.T, repo *gitserver.Repo, _ string) string { return repo.Daemon().URL },
		"http": func(_ *testing.T, repo *gitserver.Repo, _ string) string {
			return strings.Replace(repo.HTTP(gitserver.HTTPOptions{Username: "deploy", Password: "tok123"}).URL, "://", "://deploy:tok123@", 1)
		},
		"ssh": func(t *testing.T, repo *gitserver.Repo, home string) string {
			server := repo.SSH()
			writeFile(t, filepath.Join(home, ".ssh", "id_ed25519"), string(server.Credentials["identity"]))
			writeFile(t, filepath.Join(home, ".ssh", "known_hosts"), string(server.Credentials["known_hosts"]))
			return server.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo, home := newRepo(t, "node"), t.TempDir()
			up := harness.New(t, open(t, repo, home), "--interval", "200ms")
			// There is no git on this PATH.
			node := strings.TrimSpace(harness.Run(t, exec.Command("node", "-p", "process.execPath")).Want(t, 0))
			if err := os.Symlink(node, filepath.Join(home, "node")); err != nil {
				t.Fatal(err)
			}
			up.Env = []string{"HOME=" + home, "PATH=" + home, "SSH_AUTH_SOCK="}
			up.Start().AwaitReady()
			poll.Until(t, "the status says that the source is empty", func() bool {
				return strings.Contains(up.Run("status").Output, "no commit")
			})

			writeApp(repo, "node", "one", "hello")
			first := repo.CommitAndPush("First")
			up.Wait(first)
			if got := up.WantBody("/hello", "one").Revision(); got != first {
				t.Errorf("revision %q, want %q", got, first)
			}

			writeApp(repo, "node", "two", "hello")
			repo.CommitAndPush("Second")
			up.AwaitBody("/hello", "two") // With no nudge.
			up.Wait(first)                // A descendant will do.

			writeApp(repo, "node", "amended", "hello")
			repo.Git("commit", "--all", "--amend", "--message", "Amended")
			repo.Push()
			repo.GitIn(repo.Bare, "gc", "--prune=now")
			up.Run("wait").Want(t, 0)
			up.WantBody("/hello", "amended")

			repo.Git("reset", "--hard", first)
			repo.Push()
			up.Wait(first) // A descendant serves, but it is not what the branch says.
			up.WantBody("/hello", "one")
		})
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestMissingBranchPrunesNothingAndSyncResumes(t *testing.T) {
	repo := newRepo(t)
	repo.Git("checkout", "-b", "deploy/prod")
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo, "--branch", "deploy/prod")

	repo.Git("push", "origin", ":deploy/prod")
	up.Run("wait", "--timeout", "2s").Want(t, 3, "Unreachable", "deploy/prod")
	up.WantBody("/hello", "one")

	writeApp(repo, "binary", "two", "hello")
	repo.CommitAndPush("Back")
	up.AwaitBody("/hello", "two")
}

func TestTagIsFollowedAndTheBranchIsNot(t *testing.T) {
	repo := newRepo(t)
	tag := func(text string) string {
		writeApp(repo, "binary", text, "hello")
		commit := repo.CommitAndPush(text)
		repo.Git("tag", "--force", "--annotate", "--message", text, "stable")
		return commit
	}
	first := tag("one")
	repo.Git("push", "origin", "stable")
	second := tag("two")
	up := harness.Start(t, repo.HTTP(gitserver.HTTPOptions{}).URL, "--tag", "stable")
	up.Wait(first)
	up.WantBody("/hello", "one")
	up.Run("wait", second, "--timeout", "1s").Want(t, 3, "was it pushed")

	repo.Git("push", "--force", "origin", "stable")
	up.Wait(second)
	up.WantBody("/hello", "two")
}

func TestRefusedTokenShowsNowhere(t *testing.T) {
	repo := newRepo(t)
	need.Tool(t, "kubectl")
	url := repo.HTTP(gitserver.HTTPOptions{Username: "deploy", Password: "another"}).URL
	up := harness.Start(t, strings.Replace(url, "://", "://deploy:tok123@", 1), "--verbose").AwaitReady()
	poll.Until(t, "the source is unreachable", func() bool { return up.Status().State == v1.Unreachable })
	for where, text := range map[string]string{
		"status":  up.Run("status").Want(t, 0, "credentials", "refused"),
		"wait":    up.Run("wait", "--timeout", "1s").Want(t, 3),
		"objects": up.Kubectl("", "get", "gitfn,events", "--all-namespaces", "-o", "yaml").Want(t, 0, url),
		"metrics": up.Get(up.AdminURL + "/metrics").Body,
		"log":     up.Log(),
	} {
		if strings.Contains(text, "tok123") {
			t.Errorf("the token is in the %s:\n%s", where, text)
		}
	}
}

func TestWorktreeFollowsUncommittedEdits(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "never committed", "hello")
	up := harness.New(t, repo.Work, "--worktree")
	up.Data = filepath.Join(repo.Work, "data") // Its own writes must count as no edit.
	up.Start().AwaitBody("/hello", "never committed")

	// In the repository, commands find their server with no flag.
	wait := func() {
		cmd := up.Command("wait")
		cmd.Dir, cmd.Env = repo.Work, append(cmd.Env, "GITFN_DATA=")
		harness.Run(t, cmd).Want(t, 0)
	}
	commit := repo.Commit("First")
	wait()
	if got := up.Get("/hello").Revision(); got != commit {
		t.Errorf("a clean work tree has revision %q, want %q", got, commit)
	}
	writeApp(repo, "binary", "edited", "hello", "added")
	wait()
	if got := up.WantBody("/added", "edited").Revision(); !strings.HasPrefix(got, commit+"+") {
		t.Errorf("an edited work tree has revision %q, want %s+DIGEST", got, commit)
	}
	repo.Git("stash", "--include-untracked")
	wait()
	if status := up.Get("/added").Status; status != http.StatusNotFound {
		t.Errorf("a removed function gives %d", status)
	}
}

// readFile returns "" for a file that is not there.
func readFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}
