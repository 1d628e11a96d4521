package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/sopstest"
)

const claims = `{"sub":"bob","exp":9999999999}`

func signedToken(key string) string {
	encode := base64.RawURLEncoding.EncodeToString
	text, mac := encode([]byte(`{"alg":"HS256"}`))+"."+encode([]byte(claims)), hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return text + "." + encode(mac.Sum(nil))
}

func TestGuardedRoutes(t *testing.T) {
	repo, age := newRepo(t, "binary"), sopstest.NewKey(t)
	repo.Write("who.sh", `printf %s "$HTTP_X_GITFN_SUBJECT|$HTTP_X_GITFN_CLAIMS|$HTTP_X_API_KEY"`)
	open := harness.Environment("binary") + harness.Function("open", "binary", "who.sh")
	repo.Write("app.yaml", open)
	site := harness.Deploy(t, repo)
	site.SetSecret("age", "keys.agekey", age.File)
	setSpec(t, site, `{"decryption": {"secretRef": {"name": "age"}}, "previews": {"branches": "guarded"}}`)
	site.WantBody("/open", "||", "X-Gitfn-Subject", "root")
	await := func(status int, path string, headers ...string) {
		t.Helper()
		poll.Until(t, path+" gives "+http.StatusText(status), func() bool { return site.Get(path, headers...).Status == status })
	}

	t.Log("a commit waits for its keys, and its checks go through the guard")
	first, second := strings.Repeat("1", 32), strings.Repeat("2", 32)
	signWith := func(key string) {
		repo.Write("signing.yaml", age.Encrypt("apiVersion: v1\nkind: Secret\nmetadata: {name: signing}\nstringData: {key: '"+key+"'}\n", sopstest.OnlyValues))
	}
	signWith(first)
	repo.Write("app.yaml", open+
		harness.Function("paid", "binary", "who.sh", "auth: {apiKey: {secretRef: {name: keys}}}", "cors: {allowOrigins: ['*']}",
			"checks: [{path: /paid, expect: {status: 401}}, {path: /paid, headers: {X-Gitfn-Subject: tester}, expect: {body: 'tester||'}}]")+
		harness.Function("user", "binary", "who.sh", "auth: {jwt: {hmacSecretRef: {name: signing}}}"))
	commit := repo.CommitAndPush("Guard")
	site.Run("wait", commit).Want(t, 1, "app.yaml:", "there is no Secret keys", "gitfn secret set keys")
	site.SetSecret("keys", "ada", "key-one\n")
	await(http.StatusUnauthorized, "/paid")
	site.Wait(commit)

	starts := site.Metric("gitfn_cold_starts_total", `function="user"`)
	refused := site.Get("/paid", "X-Api-Key", "wrong", "X-Gitfn-Subject", "ada", "Origin", "https://shop.example")
	if refused.Status != http.StatusUnauthorized || refused.Header.Get("Access-Control-Allow-Origin") != "*" || refused.Header.Get("WWW-Authenticate") == "" {
		t.Errorf("got %+v", refused)
	}
	await(http.StatusUnauthorized, "/user", "Authorization", "Bearer "+signedToken(second))
	if site.Metric("gitfn_cold_starts_total", `function="user"`) != starts {
		t.Error("a refused request has started an instance")
	}
	site.WantBody("/paid", "ada||", "X-Api-Key", "key-one", "X_Gitfn_Subject", "root")
	site.WantBody("/user", "bob|"+claims+"|", "Authorization", "Bearer "+signedToken(first))

	t.Log("keys change without a push, or in git with the commit")
	site.SetSecret("keys", "ada", "key-two")
	await(http.StatusUnauthorized, "/paid", "X-Api-Key", "key-one")
	await(http.StatusOK, "/paid", "Authorization", "Bearer key-two")
	signWith(second)
	site.Wait(repo.CommitAndPush("Rotate"))
	site.WantBody("/user", "bob|"+claims+"|", "Authorization", "Bearer "+signedToken(second))
	await(http.StatusUnauthorized, "/user", "Authorization", "Bearer "+signedToken(first))

	t.Log("a preview takes only keys of its own")
	repo.Git("push", "--quiet", repo.Bare, "HEAD:refs/heads/guarded")
	await(http.StatusServiceUnavailable, "/paid", "Host", "guarded.localhost", "X-Api-Key", "key-two")
	site.SetSecret("keys.preview", "tester", "key-three")
	await(http.StatusOK, "/paid", "Host", "guarded.localhost", "X-Api-Key", "key-three")
	await(http.StatusUnauthorized, "/paid", "X-Api-Key", "key-three")

	t.Log("a loose route")
	host := ""
	if harness.OnCluster() {
		host = site.Host()
	}
	site.Kubectl(harness.Object("HTTPTrigger", "loose", "functionRef: {name: open}", "path: /loose", "host: '"+host+"'",
		"auth: {apiKey: {secretRef: {name: keys}}}"), "create", "-f", "-").Want(t, 0)
	await(http.StatusOK, "/loose", "X-Api-Key", "key-two")
	await(http.StatusUnauthorized, "/loose")

	t.Log("without its Secret, a route is closed; and diff shows one that would open")
	site.Run("secret", "delete", "keys").Want(t, 0)
	await(http.StatusServiceUnavailable, "/paid", "X-Api-Key", "key-two")
	repo.Write("app.yaml", open+harness.Function("paid", "binary", "who.sh"))
	diff := site.Command("diff")
	diff.Dir = repo.Work
	harness.Run(t, diff).Want(t, 0, "paid, with an API key")
}
