package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

func TestDoctorFollowsARepositoryFromBeforeItsFirstStart(t *testing.T) {
	repo := newRepo(t, "node")
	up := harness.New(t, repo.Bare, "--vars", "stage.env")
	taken := need.Listener(t)
	defer taken.Close()
	doctor := func(flags ...string) harness.Result {
		cmd := up.Command(append([]string{"doctor", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, flags...)...)
		cmd.Dir = repo.Work
		return harness.Run(t, cmd)
	}
	writeApp(repo, "node", "one", "hello")
	repo.Write("stage.env", "WARM=1\n")
	repo.Write("warm.yaml", harness.Function("warm", "node", "hello.js", "minInstances: ${WARM}"))
	doctor("--vars", "stage.env").Want(t, 0, "no gitfn runs", "fix: start `gitfn up`", "there is no commit yet", "functions: 2", "node ", "is free", "GiB are free")
	doctor("--listen", taken.Addr().String()).Want(t, 1, "warm.yaml:9: ", "fix: pass --vars", "address already in use", "another address with --listen", "Failures: 2")
	if _, err := os.Stat(up.Data); err == nil {
		t.Error("doctor made the data directory")
	}

	// A running Repository says how its specs are read.
	first := repo.CommitAndPush("First")
	up.Start().Wait(first)
	doctor().Want(t, 0, "answers at "+up.AdminURL, "default/main: Live, serving "+first[:7], "all is committed", "functions: 2")
	must(t)(nil, os.Chmod(up.Data, 0o755))
	doctor().Want(t, 0, "fix: run `chmod 700 ")

	repo.Write("app.yaml", harness.Environment("node", "poolSize: 0")+harness.Object("Environment", "old", "runtime: {language: node, version: '4'}")+harness.Function("hello", "old", "hello.js"))
	up.Run("wait", repo.CommitAndPush("Ask for an old Node")).Want(t, 1)
	var report struct {
		OK       bool
		Findings []struct{ Check, Result, Message, Fix string }
	}
	must(t)(nil, json.Unmarshal([]byte(doctor("-o", "json").Want(t, 1)), &report))
	var failed []string
	for _, finding := range report.Findings {
		if finding.Result != "ok" && finding.Fix == "" {
			t.Errorf("no fix for %+v", finding)
		} else if finding.Result == "failure" {
			failed = append(failed, finding.Check)
		}
	}
	if report.OK || strings.Join(failed, " ") != "repository tools" {
		t.Errorf("got %+v, want failures of the repository and the tools", report)
	}

	up.Stop()
	foreign := t.TempDir()
	must(t)(nil, os.WriteFile(filepath.Join(foreign, "notes.txt"), nil, 0o600))
	doctor("--data", foreign).Want(t, 1, "is not a gitfn data directory", "fix: choose a new or empty folder")
}

func TestDoctorChecksTheServerOnEitherBackend(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	output := harness.Deploy(t, repo).Run("doctor").Want(t, 0, "answers at", ": Live, serving")
	if strings.Contains(output, "poolmgr: ") != harness.OnCluster() || strings.Contains(output, "GiB are free") == harness.OnCluster() {
		t.Errorf("a cluster has parts, and only this machine a disk:\n%s", output)
	}
}
