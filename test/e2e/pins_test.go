package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/sopstest"
)

func pinnedRoute(name, ref string) string {
	return harness.Object("HTTPTrigger", name, "path: /"+name, "functionRef: {"+ref+"}")
}

func TestPinsStayPut(t *testing.T) {
	t.Parallel()
	repo, app := gitserver.New(t), harness.Environment("binary")+harness.Function("hello", "binary", "hello.sh")
	say := func(text string) { repo.Write(harness.Handler("binary", "hello", text)) }
	say("one")
	repo.Write("gone.sh", "printf gone")
	repo.Write("app.yaml", app+harness.Function("gone", "binary", "gone.sh"))
	first := repo.Commit("Before gitfn")
	repo.Git("tag", "v1")
	repo.Git("push", repo.Bare, "v1")
	say("two")
	app += pinnedRoute("old", "name: hello, revision: v1") + pinnedRoute("gone", "name: gone, revision: "+first[:10])
	repo.Write("app.yaml", app)
	site := harness.Deploy(t, repo)
	site.WantBody("/hello", "two")
	site.WantBody("/old", "one")
	site.WantBody("/gone", "gone")

	field := func(object, path string) string {
		return site.Kubectl("", "get", object, "-o", "jsonpath={"+path+"}").Output
	}
	await := func(object, path, want string) {
		t.Helper()
		poll.Until(t, fmt.Sprintf("%s of %s has %q", path, object, want), func() bool { return strings.Contains(field(object, path), want) })
	}
	await("httptrigger/old", ".status.pin.commit", first)
	await("httptrigger/old", `.metadata.annotations.gitfn\.dev/file`, "app.yaml")
	await("function/hello", ".status.version", "hello-")
	await("httptrigger/gone", ".status.pin.version", "gone-")
	second, others := field("function/hello", ".status.version"), field("httptrigger/gone", ".status.pin.version")

	site.Kubectl(pinnedRoute("by-tag", "name: hello, revision: v1")+pinnedRoute("by-version", "name: hello, version: "+second)+
		pinnedRoute("stolen", "name: hello, version: "+others), "apply", "-f", "-").Want(t, 0)
	await("httptrigger/by-tag", ".status.conditions[0].status", "True")
	await("httptrigger/by-version", ".status.conditions[0].status", "True")
	await("httptrigger/stolen", ".status.conditions[0].message", "function hello has no version "+others)

	repo.Write("bad.yaml", pinnedRoute("a", "name: hello, revision: v9")+pinnedRoute("b", "name: hello, version: "+others)+pinnedRoute("c", "name: none, revision: v1"))
	site.Run("wait", repo.CommitAndPush("Bad pins")).Want(t, 1,
		"bad.yaml:7: the source has no commit or tag v9", "bad.yaml:14: function hello has no version", "bad.yaml:21: there is no function none at v1")
	repo.Remove("bad.yaml")

	// The tag moves, and the source forgets the first commit.
	say("three")
	repo.Write("app.yaml", app+pinnedRoute("kept", "name: hello, version: "+second))
	repo.Git("add", "-A")
	repo.Git("reset", "--hard", repo.Git("commit-tree", "-m", "Start over", repo.Git("write-tree")))
	repo.Git("tag", "-f", "v1")
	repo.Git("push", "-f", repo.Bare, "HEAD", "v1")
	repo.GitIn(repo.Bare, "gc", "--prune=now")
	site.Wait(repo.Git("rev-parse", "HEAD"))
	for i := range 11 {
		repo.Write("README", fmt.Sprint(i))
		site.Wait(repo.CommitAndPush("More"))
	}
	for path, body := range map[string]string{"/hello": "three", "/old": "one", "/gone": "gone", "/kept": "two", "/by-tag": "one", "/by-version": "two"} {
		site.WantBody(path, body)
	}

	// Once no trigger in git holds the tag to its old meaning, a new loose one gets today's, and the old one stays put.
	repo.Write("app.yaml", strings.Replace(app, pinnedRoute("old", "name: hello, revision: v1"), "", 1))
	site.Wait(repo.CommitAndPush("Unpin"))
	site.Kubectl(pinnedRoute("moved", "name: hello, revision: v1"), "apply", "-f", "-").Want(t, 0)
	await("httptrigger/moved", ".status.conditions[0].status", "True")
	site.AwaitBody("/moved", "three")
	site.WantBody("/by-tag", "one")
}

func TestANewInstallationFindsAPinnedVersionInGit(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "old", "hello")
	first := serve(t, repo)
	version := first.WantBody("/hello", "old").Header.Get("X-Gitfn-Version")
	first.Stop()

	for _, text := range []string{"newer", "newest"} {
		writeApp(repo, "binary", text, "hello")
		repo.Commit(text)
	}
	repo.Write("pin.yaml", pinnedRoute("old", "name: hello, version: "+version))
	pinning := repo.CommitAndPush("Pin")
	// A remote source starts with no history.
	second := harness.Start(t, repo.HTTP(gitserver.HTTPOptions{}).URL).AwaitReady()
	second.Wait(pinning)
	second.WantBody("/hello", "newest")
	second.WantBody("/old", "old")
}

func TestEncryptedSecretsFlipWithTheirCommit(t *testing.T) {
	t.Parallel()
	repo, key := gitserver.New(t), sopstest.NewKey(t)
	setPassword := func(password string, flags ...string) {
		repo.Write("db.yaml", key.Encrypt("apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {PASSWORD: "+password+"}\n", flags...))
	}
	setPassword("hunter-one", sopstest.OnlyValues)
	repo.Write("hello/run", `printf '%s/%s/%s' "$PASSWORD" "$(cat "$GITFN_SECRETS/default/db/PASSWORD" 2>/dev/null)" "$(cat "$(dirname "$0")/built")"`)
	repo.Write("hello/build.sh", `printf ${#PASSWORD} >built`)
	repo.Write("app.yaml", harness.Environment("binary", "builder: {envFrom: [{secretRef: {name: db}}]}")+
		harness.Function("hello", "binary", "hello", "entrypoint: run", "envFrom: [{secretRef: {name: db}}]", "secrets: [db]"))
	first := repo.CommitAndPush("First")
	up := startWith(t, repo, "decryption: {secretRef: {name: keys}}", "previews: {branches: try}")
	said := up.Run("wait", first).Want(t, 1, "db.yaml:2: cannot decrypt", key.Recipient, "gitfn secret set keys age.agekey")
	up.SetSecret("keys", "age.agekey", key.File)
	up.AwaitBody("/hello", "hunter-one/hunter-one/10")
	stored := func() []string {
		return strings.Fields(up.Kubectl("", "get", "secrets", "-l", "gitfn.dev/decrypted-by", "-o", "jsonpath={.items[?(@.immutable)].metadata.name}").Want(t, 0))
	}
	one := stored()[0]

	setPassword("hunter-two")
	up.Wait(repo.CommitAndPush("Rotate, and encrypt the whole file"))
	up.WantBody("/hello", "hunter-two/hunter-two/10")

	repo.Git("push", repo.Bare, "HEAD:refs/heads/try")
	previewSays := func(body string) {
		t.Helper()
		poll.Until(t, "the preview says "+body, func() bool { return strings.HasPrefix(up.Get("/hello", "Host", "try.localhost").Body, body) })
	}
	previewSays("//0")
	up.AwaitOutput([]string{"status"}, "runs without the Secret db")
	up.SetSecret("db.preview", "PASSWORD", "toy")
	previewSays("toy/toy/")

	up.Kubectl("", "delete", "secret", one).Want(t, 0)
	up.Run("rollback").Want(t, 0)
	up.AwaitBody("/hello", "hunter-one/hunter-one/10")
	up.Kubectl("", "delete", "secret", one).Want(t, 0)
	poll.Until(t, "the Secret is made again", func() bool { return len(stored()) == 2 })

	said += up.Log() + up.Run("status", "-o", "json").Output + up.Run("diff").Output + up.Kubectl("", "get", "gitfn", "-A", "-o", "yaml").Want(t, 0)
	err := filepath.WalkDir(filepath.Join(up.Data, "storage"), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		said += string(content)
		return nil
	})
	if err != nil || strings.Contains(said, "hunter") || strings.Contains(said, "AGE-SECRET-KEY") {
		t.Errorf("a value or a key has got out: %v", err)
	}
}

func TestPinsAreSignedAndOutliveLostStorage(t *testing.T) {
	t.Parallel()
	repo, app := gitserver.New(t), harness.Environment("binary")+harness.Function("hello", "binary", "hello.sh")
	commit := func(text, more string) string {
		repo.Write(harness.Handler("binary", "hello", text))
		repo.Write("app.yaml", app+more)
		return repo.Commit(text)
	}
	unsigned := commit("unsigned", "")
	signer := repo.SignWithSSH("ed25519")
	signed, bad := commit("signed", ""), commit("new", pinnedRoute("old", "name: hello, revision: "+unsigned))
	repo.Push()
	// With no trial, the first calls need storage.
	up := startWith(t, repo, "verify: {secretRef: {name: signers}}", "previews: {branches: try}", "trial: None")
	up.SetSecret("signers", "key.pub", signer)
	up.AwaitOutput([]string{"wait", bad}, "app.yaml:", unsigned+" cannot be pinned")

	pinned := pinnedRoute("old", "name: hello, revision: "+signed)
	good := commit("new", pinned)
	repo.Push()
	up.Wait(good)
	commit("branch", pinned)
	repo.Git("push", repo.Bare, "HEAD:refs/heads/try")
	poll.Until(t, "the preview is live", func() bool {
		return up.Kubectl("", "get", "repository/main", "-o", "jsonpath={.status.previews[0].state}").Output == "Live"
	})

	storage := filepath.Join(up.Data, "storage")
	isWhole := func() bool {
		_, err := os.Stat(filepath.Join(storage, "objects", "builds", "sentinel"))
		return err == nil
	}
	poll.Until(t, "storage is marked as whole", isWhole)
	must(t)(nil, os.Rename(storage, storage+".lost"))
	poll.Until(t, "storage is whole again", isWhole)
	up.WantBody("/hello", "branch", "Host", "try.localhost")
	if own, productions := up.WantBody("/old", "signed", "Host", "try.localhost"), up.WantBody("/old", "signed"); own.Header.Get("X-Gitfn-Version") == productions.Header.Get("X-Gitfn-Version") {
		t.Error("the preview's pin runs production's version")
	}
}

// startWith starts `gitfn up` with fields of a Repository's spec.
func startWith(t *testing.T, repo *gitserver.Repo, spec ...string) *harness.Up {
	t.Helper()
	file := filepath.Join(t.TempDir(), "repository.yaml")
	must(t)(nil, os.WriteFile(file, []byte(harness.Object("Repository", "main", spec...)), 0o600))
	return harness.Start(t, repo.Bare, "--repository", file).AwaitReady()
}
