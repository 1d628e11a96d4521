package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// restoreBackup restarts gitfn without the folders that a backup leaves out.
func restoreBackup(t *testing.T, up *harness.Up) {
	t.Helper()
	up.Stop()
	for _, cache := range []string{"reconciler", "run"} {
		must(t)(nil, os.RemoveAll(filepath.Join(up.Data, cache)))
	}
	up.Start().AwaitReady()
}

func TestRestoredBackupKeepsAPreviewsBranchOutOfProduction(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "production", "hello")
	production := repo.Commit("First")
	// The live commit alone would not tell these two apart.
	repo.Git("branch", "other")
	up := harness.Start(t, repo.Work, "--previews", "feature/*")
	up.Wait(production)

	repo.Git("checkout", "-b", "feature/x")
	writeApp(repo, "binary", "feature", "hello")
	up.Wait(repo.Commit("Feature"))

	restoreBackup(t, up)
	up.Run("wait").Want(t, 0, "Live, serving "+production[:7])
	up.WantBody("/hello", "production")
	up.WantBody("/hello", "feature", "Host", "feature-x.localhost")
}

func TestPushedMasterDoesNotTakeOverFromMain(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*gitserver.Repo) string{
		"bare": func(repo *gitserver.Repo) string { return repo.Bare },
		"http": func(repo *gitserver.Repo) string { return repo.HTTP(gitserver.HTTPOptions{}).URL },
	} {
		t.Run(name, func(t *testing.T) {
			repo := newRepo(t, "binary")
			repo.GitIn(repo.Bare, "symbolic-ref", "HEAD", "refs/heads/master")
			writeApp(repo, "binary", "main", "hello")
			main := repo.CommitAndPush("First")
			up := harness.Start(t, url(repo))
			up.Wait(main)

			writeApp(repo, "binary", "master", "hello")
			master := repo.Commit("Second")
			repo.Git("push", "origin", "HEAD:master")
			up.Run("wait").Want(t, 0, "Live, serving "+main[:7], `stays on the branch "main"`)
			restoreBackup(t, up)
			up.Run("wait").Want(t, 0, "Live, serving "+main[:7])
			up.WantBody("/hello", "main")

			up.Stop()
			up.Args = append(up.Args, "--branch", "master")
			up.Start().Wait(master)
		})
	}
}
