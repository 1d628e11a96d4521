package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
)

func isFeature(branch string) bool { return strings.HasPrefix(branch, "feature/") }

func TestPushOfTheBranchThatHeadNamesTakesNothingOver(t *testing.T) {
	over(t, "local http", func(t *testing.T, r served) {
		r.GitIn(r.Bare, "symbolic-ref", "HEAD", "refs/heads/master")
		s := open(t, r.config)
		main := r.CommitAndPush("main")
		wantHead(t, s, main)
		stopped := reopen(t, s, r.config)

		other := r.Commit("other")
		r.Git("push", "origin", "HEAD:master", "HEAD:trunk")
		wantHead(t, s, main)
		wantHead(t, stopped, main)
		wantHead(t, reopen(t, s, r.config), main)
		if warning := s.PassedOver(); !strings.Contains(warning, `names the branch "master"`) {
			t.Errorf("the warning is %q", warning)
		}

		r.GitIn(r.Bare, "symbolic-ref", "HEAD", "refs/heads/trunk")
		wantHead(t, reopen(t, s, r.config), other)
		if wantHead(t, s, other); s.PassedOver() != "" {
			t.Errorf("the warning stays: %s", s.PassedOver())
		}
	})
}

func TestPreviewsBranchIsNotFollowedForBeingTheFirst(t *testing.T) {
	over(t, "local http", func(t *testing.T, r served) {
		r.config.Previewed = isFeature
		s := open(t, r.config)
		r.Commit("feature")
		r.Git("push", "origin", "HEAD:feature/x")
		wantError(t, s, "push it")
		wantHead(t, s, r.CommitAndPush("main"))
	})
}

func TestAnotherRepositoryNeedNotHaveTheFollowedBranch(t *testing.T) {
	r := gitserver.New(t)
	r.GitIn(r.Bare, "symbolic-ref", "HEAD", "refs/heads/master")
	main := r.CommitAndPush("main")
	past := Past{Following: Following{Ref: "refs/heads/trunk"}}
	wantError(t, open(t, Config{URL: r.Bare, Past: past}), `no branch "trunk"`)
	past.Moved = true
	wantHead(t, open(t, Config{URL: r.Bare, Past: past}), main)
}

func TestBranchOfAnEarlierGitfnIsKept(t *testing.T) {
	r := gitserver.New(t)
	live := r.Commit("live")
	main := r.Commit("made while gitfn was stopped")
	r.Git("checkout", "-b", "feature/x", live)
	feature := r.Commit("feature")
	config := Config{URL: r.Work, Previewed: isFeature}

	t.Run("by its cache", func(t *testing.T) {
		config := config
		config.CacheDir = t.TempDir()
		state := `{"source": "` + r.Work + ` branch= tag=", "followed": "refs/heads/main"}`
		check(t, os.WriteFile(filepath.Join(config.CacheDir, stateFile), []byte(state), 0o600))
		wantHead(t, open(t, config), main)
	})
	t.Run("by the live commit", func(t *testing.T) {
		config.Past.Live = live
		wantHead(t, open(t, config), main)
		config.Past.Live = feature
		wantHead(t, open(t, config), feature)
	})
	t.Run("or not at all", func(t *testing.T) {
		config.Past.Live = live
		r.Git("branch", "rival", main)
		wantError(t, open(t, config), "cannot tell which branch")
	})
}
