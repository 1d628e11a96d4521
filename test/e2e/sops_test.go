package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/sopstest"
)

func TestOwnAgeKeyAndDecryptedValuesShowNowhere(t *testing.T) {
	repo, key, keyFile := newRepo(t, "node"), sopstest.NewKey(t), filepath.Join(t.TempDir(), "keys.txt")
	setPassword := func(password string) {
		repo.Write("db.yaml", key.Encrypt("apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {PASSWORD: "+password+"}\n", sopstest.OnlyValues))
	}
	app := harness.Environment("node") + harness.Function("hello", "node", "hello.js", "envFrom: [{secretRef: {name: db}}]")
	setPassword("hunter-one")
	repo.Write("app.yaml", app)
	repo.Write("hello.js", `module.exports = async () => ({status: 200, body: "it is " + process.env.PASSWORD});`)
	first := repo.CommitAndPush("First")
	up := harness.New(t, repo.Bare)
	up.Env = []string{"SOPS_AGE_KEY=", "SOPS_AGE_KEY_FILE=" + keyFile}
	said := up.Start().Run("wait", first).Want(t, 1, "db.yaml:2: cannot decrypt", "SOPS_AGE_KEY_FILE")
	must(t)(nil, os.WriteFile(keyFile, []byte(key.File), 0o600))
	up.Run("retry").Want(t, 0)
	up.Wait(first)

	// A pin keeps its old value, and that is no change to the Secret.
	developer := newJob(t, up, repo.Work, "default/main")
	setPassword("hunter-two")
	repo.Write("pin.yaml", pinnedRoute("old", "name: hello, revision: "+first))
	said += developer.run("diff").Want(t, 0, "~ Secret default/db", "hello restarts: Secret db", "/old -> hello, pinned to hello-")
	said += developer.run("diff", "-o", "json").Want(t, 0)
	up.Wait(repo.CommitAndPush("Rotate"))
	up.WantBody("/old", "it is hunter-one")
	repo.Write("pin.yaml", pinnedRoute("old", "name: hello, revision: v9"))
	developer.run("diff").Want(t, 1, "pin.yaml:7: the source has no commit or tag v9")
	repo.Remove("pin.yaml")
	developer.run("diff").Want(t, 0, "- HTTPTrigger default/old", "Objects: 1, routes: 1, functions: 0")

	// Problems quote the function.
	repo.Write("app.yaml", app+"  checks: [{expect: {body: other}}]\n")
	said += up.Run("wait", repo.CommitAndPush("Check")).Want(t, 1, `got "it is ***", not "other"`)
	said += up.Log()
	repo.Write("hello.js", `throw new Error("cannot log in with " + process.env.PASSWORD);`)
	said += up.Run("wait", repo.CommitAndPush("Throw")).Want(t, 1, "cannot log in with ***")
	if said += up.Kubectl("", "get", "gitfn", "-A", "-o", "yaml").Want(t, 0); strings.Contains(said, "hunter") {
		t.Errorf("a value has got out:\n%s", said)
	}

	must(t)(nil, filepath.WalkDir(up.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), "AGE-SECRET-KEY") { // It may have gone.
				t.Errorf("%s has the user's key", path)
			}
		}
		return nil
	}))
}
