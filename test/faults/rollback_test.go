package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// A run's rollbacks go back one Release, which the first repair covers too. This one goes further.
func TestARollbackGetsTheCodeThatStorageLostEarlier(t *testing.T) {
	t.Parallel()
	repo := gitserver.New(t)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("hello", "binary", "hello.sh"))
	up := harness.Start(t, repo.Bare)
	var commits []string
	for n := range 6 {
		repo.Write(harness.Handler("binary", "hello", fmt.Sprint(n)))
		commits = append(commits, repo.CommitAndPush("Next"))
		up.Wait(commits[n])
	}
	up.Kill()
	if err := os.RemoveAll(filepath.Join(up.Data, "storage")); err != nil {
		t.Fatal(err)
	}
	up.Start().WantBody("/hello", "5")
	poll.Until(t, "the repair has ended", func() bool {
		_, err := os.Stat(filepath.Join(up.Data, "storage", "objects", "builds", "sentinel"))
		return err == nil
	})
	if log := up.Log(); strings.Contains(log, "cannot be made again") {
		t.Errorf("the repair raised a false alarm:\n%s", log)
	}

	up.Run("rollback", commits[0]).Want(t, 0)
	up.WantBody("/hello", "0")
}
