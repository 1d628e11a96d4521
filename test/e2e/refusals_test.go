package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
)

// wantRollbackRefused checks that a rollback gives a reason, and leaves the Repository as it was.
func wantRollbackRefused(t *testing.T, up *harness.Up, reason string) {
	t.Helper()
	before := up.Status()
	up.Run("rollback").Want(t, 1, "cannot roll back", reason)
	if now := up.Status(); now.State == v1.Suspended || now.Live != before.Live {
		t.Fatalf("a refused rollback left %+v", now)
	}
}

func TestRollbackIsRefusedWithoutWhatItsFunctionsNeed(t *testing.T) {
	repo := newRepo(t, "binary")
	up := harness.Start(t, repo.Bare).AwaitReady()
	inputs := []struct{ reason, kind, name, key string }{
		{"function hello needs the Secret default/file", "secret", "file", ""},
		{"needs the key url, which the Secret default/db does not have", "secret", "db", "url"},
		{"the route of hello needs the Secret default/keys", "secret", "keys", ""},
		{"needs the ConfigMap default/look", "configmap", "look", ""},
	}
	setAll := func() {
		for _, name := range []string{"file", "db", "keys"} {
			up.SetSecret(name, "url", "0123456789abcdef0123456789abcdef")
		}
		up.SetSecret("db", "other", "stays")
		up.Kubectl("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: look}", "apply", "-f", "-").Want(t, 0)
	}
	setAll()
	repo.Write(harness.Handler("binary", "hello", "first"))
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("hello", "binary", "hello.sh",
		"secrets: [file]", "configMaps: [look]", "auth: {apiKey: {secretRef: {name: keys}}}",
		"env: [{name: DB, valueFrom: {secretKeyRef: {name: db, key: url}}}]", "envFrom: [{secretRef: {name: never, optional: true}}]"))
	up.Wait(repo.CommitAndPush("First"))
	up.Wait(pushHello(repo, "second"))

	for _, input := range inputs {
		if input.key != "" {
			up.Run("secret", "delete", input.name, input.key).Want(t, 0)
		} else {
			up.Kubectl("", "delete", input.kind, input.name).Want(t, 0)
		}
		wantRollbackRefused(t, up, input.reason)
	}
	setAll()
	up.WantBody("/hello", "second")
	up.Run("rollback").Want(t, 0)
	up.WantBody("/hello", "first", "X-Api-Key", "0123456789abcdef0123456789abcdef")
}

func TestRollbackIsRefusedWithoutItsCode(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "first", "hello")
	up := serve(t, repo)
	writeApp(repo, "binary", "second", "hello")
	repo.Git("commit", "--all", "--amend", "--message", "Amended")
	repo.Push()
	up.Run("wait").Want(t, 0)
	up.Stop()
	repo.GitIn(repo.Bare, "gc", "--prune=now")
	must(t)(nil, os.RemoveAll(filepath.Join(up.Data, "storage")))

	up.Start().AwaitReady()
	wantRollbackRefused(t, up, "storage has lost its code")
	up.WantBody("/hello", "second")
}

func TestRollbackToAColdReleaseIsRefusedIfItNoLongerLoads(t *testing.T) {
	repo := newRepo(t, "node")
	up := harness.Start(t, repo.Bare).AwaitReady()
	up.SetSecret("db", "SCHEMA", "one")
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("hello", "node", "hello.js", "envFrom: [{secretRef: {name: db}}]"))
	file, code := harness.Handler("node", "hello", "first")
	repo.Write(file, `if (process.env.SCHEMA !== "one") throw new Error("unknown schema");`+code)
	up.Wait(repo.CommitAndPush("First"))
	repo.Write(harness.Handler("node", "hello", "second"))
	up.Wait(repo.CommitAndPush("Second"))
	up.SetSecret("db", "SCHEMA", "two")
	// As if its minute of staying warm were over.
	channel := up.Kubectl("", "get", "channels", "--namespace", "gitfn-system", "-o", "name").Want(t, 0)
	up.Kubectl("", "patch", strings.TrimSpace(channel), "--namespace", "gitfn-system", "--type", "json",
		"-p", `[{"op": "replace", "path": "/spec/replaced/0/until", "value": "2020-01-01T00:00:00Z"}]`).Want(t, 0)
	up.Stop()

	up.Start().AwaitReady()
	wantRollbackRefused(t, up, "unknown schema")
	up.SetSecret("db", "SCHEMA", "one")
	up.Run("rollback").Want(t, 0)
	up.WantBody("/hello", "first")
}

func TestRollbackAndDiffHoldACommitToTodaysSigners(t *testing.T) {
	repo := newRepo(t, "binary")
	settings := filepath.Join(t.TempDir(), "repository.yaml")
	writeFile(t, settings, harness.Object("Repository", "main", "url: "+repo.Bare, "verify: {secretRef: {name: signers}}"))
	up := harness.Start(t, "--repository", settings).AwaitReady()
	stolen := repo.SignWithSSH("ed25519")
	up.SetSecret("signers", "stolen", stolen)
	first := pushHello(repo, "first")
	up.Wait(first)
	up.SetSecret("signers", "good", repo.SignWithSSH("ed25519"))
	up.Wait(pushHello(repo, "second"))
	up.Run("secret", "delete", "signers", "stolen").Want(t, 0)

	developer := newJob(t, up, repo.Work, "default/main")
	developer.run("diff", first).Want(t, 1, "which is not listed")
	up.Run("diff", first).Want(t, 1, "which is not listed")
	developer.run("diff", "HEAD").Want(t, 0)

	must(t)(nil, os.Rename(repo.Bare, repo.Bare+".away")) // A rollback needs no git.
	wantRollbackRefused(t, up, "which is not listed")
	up.SetSecret("signers", "stolen", stolen)
	up.Run("rollback").Want(t, 0)
	up.WantBody("/hello", "first")
}

func TestDiffKnowsTheLimitOfARelease(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	noise, value := rand.NewChaCha8([32]byte{}), make([]byte, 60<<10)
	for i := range 20 {
		_, _ = noise.Read(value)
		name := fmt.Sprint("large", i)
		repo.Write(name+".yaml", harness.Function(name, "binary", "hello.sh", "env: [{name: A, value: '"+base64.StdEncoding.EncodeToString(value)+"'}]"))
	}
	const verdict = "and the limit is 1024 KiB"
	newJob(t, up, repo.Work, "default/main").run("diff").Want(t, 1, verdict, "would be rejected")
	up.Run("wait", repo.CommitAndPush("Too large")).Want(t, 1, verdict)
}

func TestSecretSetRefusesWhatAFailedCommandLeaves(t *testing.T) {
	repo := newRepo(t, "binary")
	up := harness.Start(t, repo.Bare).AwaitReady()
	set := func(value string, flags ...string) harness.Result {
		cmd := up.Command(append([]string{"secret", "set", "db", "url"}, flags...)...)
		cmd.Stdin = strings.NewReader(value)
		return harness.Run(t, cmd)
	}
	wantStored := func(want string) {
		t.Helper()
		if got := up.Kubectl("", "get", "secret", "db", "-o", "jsonpath={.data.url}").Want(t, 0); got != base64.StdEncoding.EncodeToString([]byte(want)) {
			t.Errorf("the Secret has %q in base64, want %q", got, want)
		}
	}
	set("good").Want(t, 0)
	for _, empty := range []string{"", "\n", "\r\n"} {
		set(empty).Want(t, 1, "--allow-empty")
		set(empty, "--raw").Want(t, 1, "--allow-empty")
	}
	wantStored("good")
	set("", "--allow-empty").Want(t, 0)
	wantStored("")
}
