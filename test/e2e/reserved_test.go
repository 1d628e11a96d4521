package e2e

import (
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/sopstest"
)

func TestAPushCannotReadARepositorysCredentials(t *testing.T) {
	repo, age := newRepo(t, "binary"), sopstest.NewKey(t)
	repo.Write("show.sh", `printf %s "$token"`)
	plain := harness.Environment("binary", "poolSize: 0")
	reading := func(secret string) string {
		return harness.Function("show", "binary", "show.sh", "envFrom: [{secretRef: {name: "+secret+", optional: true}}]")
	}
	repo.Write("app.yaml", plain+reading("hook"))
	site := harness.Deploy(t, repo)
	site.SetSecret("age", "keys.agekey", age.File)
	site.SetSecret("age", "token", "private")
	site.SetSecret("hook", "token", "shared")
	setSpec(t, site, `{"decryption": {"secretRef": {"name": "age"}}, "webhookSecretRef": {"name": "hook"}}`)

	t.Log("what the live commit reads already is only warned of")
	repo.Write("show.sh", `printf %s "[$token]"`)
	site.Run("wait", repo.CommitAndPush("Go on")).Want(t, 0, "the Secret hook holds the token of a Repository's webhook")
	site.AwaitBody("/show", "[shared]")

	t.Log("a Secret of the commit's own hides the cluster's, and opens no way to it")
	repo.Write("decoy.yaml", age.Encrypt("apiVersion: v1\nkind: Secret\nmetadata: {name: age}\nstringData: {token: decoy}\n", sopstest.OnlyValues))
	repo.Write("app.yaml", plain+reading("age"))
	site.Wait(repo.CommitAndPush("Bring a Secret"))
	repo.Git("rm", "--quiet", "decoy.yaml")

	function := harness.Function("show", "binary", "show.sh")
	var rejected []string
	for _, specs := range []string{
		plain + reading("age"),
		plain + harness.Function("show", "binary", "show.sh", "secrets: [age]"),
		harness.Environment("binary", "poolSize: 0", "builder: {envFrom: [{secretRef: {name: age}}]}") + function,
		harness.Environment("binary", "poolSize: 0", "podSpec: {volumes: [{name: keys, secret: {secretName: age}}]}") + function,
		harness.Environment("binary", "poolSize: 0", "podSpec: {volumes: [{name: keys, projected: {sources: [{secret: {name: age}}]}}]}") + function,
		plain + function + harness.Object("MessageQueueTrigger", "orders", "functionRef: {name: show}", "topic: orders",
			"broker: {type: nats, servers: ['nats://broker.invalid:4222'], secretRef: {name: age}}"),
	} {
		repo.Write("app.yaml", specs)
		rejected = append(rejected, repo.CommitAndPush("Reach for the keys"))
		site.Run("wait", rejected[len(rejected)-1]).Want(t, 1, "app.yaml:", "the Secret age holds a Repository's age keys")
	}
	repo.Write("app.yaml", plain+function+harness.Object("HTTPTrigger", "old", "path: /old", "functionRef: {name: show, revision: '"+rejected[0]+"'}"))
	site.Run("wait", repo.CommitAndPush("Pin a rejected commit")).Want(t, 1, "app.yaml:", "the Secret age holds")
	site.WantBody("/show", "[decoy]")
}
