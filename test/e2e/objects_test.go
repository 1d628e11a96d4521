package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	old "gitfn.dev/gitfn/test/support/oldfission"
	"gitfn.dev/gitfn/test/support/poll"
)

// writeScript returns a file that answers text. With padding, it is too large for a literal.
func writeScript(t *testing.T, text string, padding int) string {
	name, code := harness.Handler("binary", "main", text)
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, []byte("#!/bin/sh\n"+code+strings.Repeat("# padding\n", padding)), 0o700); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestObjectsOutsideGit(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "from git", "managed")
	if harness.OnCluster() {
		site := harness.Deploy(t, repo)
		useNouns(t, site, "--host="+site.Host())
		useFewRights(t, site)
		return
	}
	up := serve(t, repo)
	useNouns(t, up.Site, "--host=")
	useREST(t, up)
}

func TestCreateTellsWhetherEventsWillCome(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "answer", "hello")
	up := serve(t, repo)
	up.Run("watch", "create", "w", "--function", "hello", "--type", "Widget").Want(t, 1, "not ready", "has no kind Widget")
	up.Run("watch", "update", "w", "--type", "ConfigMap").Want(t, 0)
	up.Run("watch", "update", "w", "--retries", "1").Want(t, 0)
	up.Run("mqt", "create", "away", "--function", "hello", "--topic", "in", "--servers", "127.0.0.1:1", "--secret", "none").Want(t, 1, "the Secret none does not exist")
	// A trigger that starts at the end misses nothing that comes after the command.
	up.Run("mqt", "create", "q", "--function", "hello", "--topic", "in", "--resptopic", "out", "--startat", "Latest").Want(t, 0)
	up.Run("publish", "in").Want(t, 0)
	up.AwaitOutput([]string{"messages", "out"}, "answer")
}

func TestCodeFromZipsAndURLsAndALoginByPlugin(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "from git", "managed")
	up, dir := serve(t, repo), t.TempDir()
	writeFile(t, filepath.Join(dir, "code.zip"), string(old.Zip("run", `cat "$(dirname "$0")/lib/text"`, "lib/text", "zipped")))
	files := old.Serve(t, http.FileServer(http.Dir(dir)))

	// The plugin takes longer than the search for a server may.
	config, kubeconfig := up.RESTConfig(), filepath.Join(dir, "kubeconfig")
	const version = "client.authentication.k8s.io/v1"
	login := fmt.Sprintf(`sleep 11; echo '{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}'`, version, config.BearerToken)
	writeFile(t, kubeconfig, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}],
users: [{name: u, user: {exec: {apiVersion: %s, interactiveMode: Never, command: sh, args: [-c, %q]}}}]}`,
		config.Host, base64.StdEncoding.EncodeToString(config.CAData), version, login))

	create := func(name string, flags ...string) harness.Result {
		return up.Run(append([]string{"fn", "create", name, "--env", "binary", "--entrypoint", "run", "--url", "/" + name}, flags...)...)
	}
	create("local", "--deploy", filepath.Join(dir, "code.zip"), "--kubeconfig", kubeconfig).Want(t, 0)
	create("remote", "--src", files+"/code.zip").Want(t, 0)
	up.WantBody("/local", "zipped")
	up.WantBody("/remote", "zipped")
	create("other", "--deploy", files+"/code.zip", "--deploychecksum", strings.Repeat("0", 64)).Want(t, 1, "correct the url or the checksum")
}

func useNouns(t *testing.T, site *harness.Site, host string) {
	site.Run("env", "create", "shell", "--language", "binary", "--poolsize", "0").Want(t, 0)
	site.Run("fn", "create", "--name", "loose", "--env", "shell", "--code", writeScript(t, "one", 0), "--url", "/loose", host).Want(t, 0)
	site.WantBody("/loose", "one")
	site.Run("fn", "update", "loose", "--code", writeScript(t, "two", 30_000)).Want(t, 0)
	site.WantBody("/loose", "two")
	// With a kubeconfig, objects go straight to the API server, and an upload shows a ticket.
	site.Run("pkg", "update", "loose", "--deploy", filepath.Dir(writeScript(t, "three", 30_000)), "--kubeconfig", site.Kubeconfig()).Want(t, 0)
	site.WantBody("/loose", "three")
	if listed := site.Run("pkg", "list").Want(t, 0, "loose", "app.yaml"); strings.Contains(listed, "upload-") {
		t.Errorf("a ticket was left behind:\n%s", listed)
	}
	site.Run("fn", "update", "loose", "--src", filepath.Dir(writeScript(t, "four", 0)), "--buildcmd", "echo no luck; exit 1").Want(t, 1, "not ready", "no luck")
	site.WantBody("/loose", "three")

	site.Run("timer", "create", "tick", "--function", "loose", "--cron", "@daily").Want(t, 0)
	site.Run("timer", "update", "tick", "--cron", "@hourly").Want(t, 0)
	site.Run("timer", "list", "-o", "json").Want(t, 0, `"cron": "@hourly"`)
	site.Run("route", "create", "--function", "lose", "--url", "/typo", host).Want(t, 1, `use "loose"`)
	site.Run("fn", "create", "thief", "--env", "shell", "--code", writeScript(t, "no", 0), "--url", "/managed", host).Want(t, 1, "belongs to HTTPTrigger")
	site.Run("pkg", "get", "thief").Want(t, 1, "there is no Package")
	site.Run("fn", "update", "managed", "--fntimeout", "5").Want(t, 1, "git manages", "app.yaml")
	site.Run("route", "delete", "managed").Want(t, 1, "git manages", "app.yaml")
	site.Run("env", "delete", "shell").Want(t, 1, "uses Environment")
	site.Run("fn", "delete", "loose").Want(t, 0, "Deleted Package", "Deleted HTTPTrigger", "tick still names it")
	site.Run("env", "delete", "shell").Want(t, 0)
}

func useFewRights(t *testing.T, site *harness.Site) {
	site.Kubectl("", "create", "serviceaccount", "few").Want(t, 0)
	site.Kubectl("", "create", "role", "few", "--verb", "get,list,create", "--resource", "timetriggers.gitfn.dev").Want(t, 0)
	site.Kubectl("", "create", "rolebinding", "few", "--role", "few", "--serviceaccount", site.Namespace+":few").Want(t, 0)
	token := strings.TrimSpace(site.Kubectl("", "create", "token", "few").Want(t, 0))
	admin := harness.Connect(t).ForwardAdmin()
	as := func(token string, args ...string) harness.Result {
		cmd := site.Command(append(args, "--server", admin)...)
		cmd.Env = append(cmd.Env, "GITFN_TOKEN="+token)
		return harness.Run(t, cmd)
	}
	poll.Until(t, "the role holds", func() bool { return as(token, "timer", "list").Code == 0 })
	as(token, "timer", "create", "mine", "--function", "managed", "--cron", "@daily").Want(t, 0)
	as(token, "timer", "delete", "mine").Want(t, 1, "forbidden")
	as(token, "timer", "list", "-n", "default").Want(t, 1, "forbidden")
	as(token, "fn", "list").Want(t, 1, "forbidden")
	as(token, "pkg", "create", "big", "--env", "binary", "--code", writeScript(t, "no", 30_000)).Want(t, 1)
	as(site.Token(), "timer", "list").Want(t, 1, "Kubernetes token")
	as("nobody", "timer", "list").Want(t, 1, "does not know you")
}

func useREST(t *testing.T, up *harness.Up) {
	token := up.Token()
	want := func(status int, text, method, path, body string, headers ...string) harness.Answer {
		t.Helper()
		answer := up.Do(method, up.AdminURL+path, body, append([]string{"Authorization", "Bearer " + token}, headers...)...)
		if answer.Status != status || !strings.Contains(answer.Body, text) {
			t.Errorf("%s %s: %d %.300s, want %d with %q", method, path, answer.Status, answer.Body, status, text)
		}
		return answer
	}
	const environment = `{"metadata": {"name": "rest"}, "spec": {"runtime": {"language": "binary"}, "%s": 0}}`
	want(400, `use \"poolSize\"`, "POST", "/v2/environments", fmt.Sprintf(environment, "poolSise"))
	want(201, `"resourceVersion"`, "POST", "/v2/environments", fmt.Sprintf(environment, "poolSize"))
	want(409, "exists already", "POST", "/v2/environments", fmt.Sprintf(environment, "poolSize"))
	want(400, "different objects", "PUT", "/v2/environments/other", fmt.Sprintf(environment, "poolSize"))
	want(409, "has changed", "PUT", "/v2/environments/rest", `{"metadata": {"resourceVersion": "1"}}`)
	want(400, "100 levels", "POST", "/v2/functions", strings.Repeat("[", 200))
	want(409, "app.yaml", "DELETE", "/v2/functions/managed", "")

	const form = "--b\r\nContent-Disposition: form-data; name=\"uploadfile\"; filename=\"f\"\r\n\r\necho\r\n--b--\r\n"
	sized := func(size string) []string {
		return []string{"Content-Type", "multipart/form-data; boundary=b", "X-File-Size", size}
	}
	sum := v1.ChecksumOf([]byte("echo")).Sum
	want(400, "X-File-Size", "POST", "/v1/archive", form, sized("")...)
	want(400, "5 bytes", "POST", "/v1/archive", form, sized("5")...)
	want(413, "limit", "POST", "/v1/archive", form, sized("536870913")...)
	want(401, "ticket", "POST", "/v1/archive?namespace=default", form, append(sized("4"), "Authorization", "Ticket wrong")...)
	want(200, sum, "POST", "/v1/archive", form, sized("4")...)
	want(200, sum, "GET", "/v1/archive", "")
	want(200, "echo", "GET", "/v1/archive?id="+sum, "")
	want(404, "no archive", "GET", "/v1/archive?namespace=other&id="+sum, "")
	pkg := `{"metadata": {"name": "rest"}, "spec": {"environment": "default/rest", "deployment": {"checksum": {"type": "sha256", "sum": "` + sum + `"}}}}`
	want(400, "no archive", "POST", "/v2/packages?namespace=other", pkg)
	want(201, "rest", "POST", "/v2/packages", pkg)
	want(409, "uses the archive", "DELETE", "/v1/archive?id="+sum, "")
	want(200, "", "DELETE", "/v2/packages/rest", "")
	want(200, "", "DELETE", "/v1/archive?id="+sum, "")
	want(404, "no archive", "GET", "/v1/archive?id="+sum, "")

	// The description has just the methods that each route takes, and each needs the admin token.
	var described struct {
		Paths      map[string]map[string]any
		Components struct{ Schemas map[string]json.RawMessage }
	}
	if err := json.Unmarshal([]byte(want(200, "3.0.3", "GET", "/v2/openapi.json", "").Body), &described); err != nil {
		t.Fatal(err)
	}
	oneRepository := strings.TrimSpace(up.Run("token", "--repo", "default/main").Want(t, 0))
	for path, operations := range described.Paths {
		path = strings.Replace(path, "{name}", "none", 1)
		allowed := strings.Split(strings.ToLower(want(405, "takes only", "PATCH", path, "").Header.Get("Allow")), ", ")
		if slices.Sort(allowed); !slices.Equal(allowed, slices.Sorted(maps.Keys(operations))) {
			t.Errorf("%s takes %v, but is described with %v", path, allowed, slices.Sorted(maps.Keys(operations)))
		}
		for method := range operations {
			want(401, "token", strings.ToUpper(method), path, "", "Authorization", "")
			want(403, "token", strings.ToUpper(method), path, "", "Authorization", "Bearer "+oneRepository)
		}
	}
	for _, kind := range kinds.All {
		want(200, "[", "GET", kind.Path, "")
		want(404, "there is no "+kind.Name, "GET", kind.Path+"/none", "")
		if described.Paths[kind.Path] == nil || described.Paths[kind.Path+"/{name}"] == nil || !strings.Contains(string(described.Components.Schemas[kind.Name]), `"spec"`) {
			t.Errorf("the description lacks a path or the schema of %s", kind.Name)
		}
	}
}
