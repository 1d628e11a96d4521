package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestLargeBodyEchoesInEachLanguage(t *testing.T) {
	repo := newRepo(t, "node", "python", "go")
	handlers := map[string][2]string{
		"node":   {"echo.js", "module.exports = async ({request}) => ({status: 200, body: request.rawBody});"},
		"python": {"echo.py", "def main():\n    def app(environ, start):\n        start('200 OK', [])\n        return [environ['wsgi.input'].read()]\n    return app\n"},
		"go":     {"echo.go", "package main\nimport (\"io\"; \"net/http\")\nfunc Handler(w http.ResponseWriter, r *http.Request) { body, _ := io.ReadAll(r.Body); w.Write(body) }\n"},
		"binary": {"echo.sh", "cat"},
	}
	if harness.OnCluster() {
		delete(handlers, "go") // Each namespace compiles the standard library anew, which one test shows.
	}
	var specs strings.Builder
	for language, handler := range handlers {
		repo.Write(handler[0], handler[1])
		specs.WriteString(harness.Environment(language, "poolSize: 1", "maxPoolSize: 1") + harness.Function(language, language, handler[0]))
	}
	repo.Write("app.yaml", specs.String())
	site := harness.Deploy(t, repo)

	post := func(language string, size int64) (status int, same bool) {
		sent, received := sha256.New(), sha256.New()
		body := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent) // Of unknown length, so chunked.
		resp, err := harness.Client.Post(site.URL+"/"+language, "application/octet-stream", body)
		if err != nil {
			t.Fatalf("%s: %v", language, err)
		}
		defer resp.Body.Close()
		if _, err := io.Copy(received, resp.Body); err != nil {
			t.Fatalf("%s: %v", language, err)
		}
		return resp.StatusCode, resp.StatusCode == http.StatusOK && bytes.Equal(sent.Sum(nil), received.Sum(nil))
	}
	for language := range handlers {
		if status, same := post(language, 60<<20); !same {
			t.Errorf("%s: status %d, and other bytes came back", language, status)
		}
	}
	if status, _ := post("node", 65<<20); status != http.StatusRequestEntityTooLarge {
		t.Errorf("past the limit: %d", status)
	}
}

func TestFunctionSeesTheRequestAsSentAndNothingOfGitfns(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("app.yaml", harness.Environment("node")+
		harness.Object("Function", "show", "environment: node", "path: show.js", "route: GET /docs/*", "env: [{name: MODE, value: 010}]")+
		harness.Object("HTTPTrigger", "load", "functionRef: {name: show}", "path: /v2/specialize", "methods: [POST]"))
	repo.Write("show.js", "module.exports = async ({request}) => ({status: 200, body: {url: request.url, headers: request.headers, env: process.env}});")
	commit := repo.CommitAndPush("First")
	site := harness.Follow(t, repo)
	site.Wait(commit)

	type seen struct {
		URL          string
		Headers, Env map[string]string
	}
	parse := func(body string) (s seen) {
		if err := json.Unmarshal([]byte(body), &s); err != nil {
			t.Fatalf("%v: %s", err, body)
		}
		return s
	}
	for path, want := range map[string]string{"/docs/q1%2Fplan": "/q1%2Fplan", "/docs/r?": "/r?", "/docs/r?z=1&a=%7e&z=2;x": "/r?z=1&a=%7e&z=2;x"} {
		if got := parse(site.Get(path).Body).URL; got != want {
			t.Errorf("%s arrived as %s, want %s", path, got, want)
		}
	}
	if got := parse(site.Do(http.MethodPost, "/v2/specialize", "{}").Body).URL; got != "/v2/specialize" {
		t.Errorf("a route named like the load call arrived as %q", got)
	}
	got := parse(site.Get("/docs", "X-Gitfn-Revision", "forged", "X-Fission-Params-Id", "forged").Body)
	if got.Headers["x-gitfn-revision"] != commit || got.Headers["x-fission-params-id"] != "" || got.Headers["x-request-id"] == "" {
		t.Errorf("headers: %v", got.Headers)
	}
	if got.Env["MODE"] != "010" || got.Env["OPERATORS_OWN"] != "" || got.Env["GITFN_DATA"] != "" {
		t.Errorf("environment: %v", got.Env)
	}

	token := site.Token()
	output := site.Run("invoke", "show", "--path", "/a//b%2F?c", "-H", "Authorization: Basic mine").Want(t, 0)
	if got := parse(output); got.URL != "/a//b%2F?c" || got.Headers["authorization"] != "Basic mine" || strings.Contains(output, token) || got.Headers["x-gitfn-token"] != "" {
		t.Errorf("invoke: %s", output)
	}
	if output := site.Run("invoke", "show").Want(t, 0); strings.Contains(output, token) {
		t.Errorf("the function got the admin token: %s", output)
	}
	site.Run("invoke", "shw").Want(t, 1, `"shw"`, "show")

	for path, want := range map[string]int{"/docsify": 404, "/functions/default/show": 404, "/metrics": 404, "/v2/specialize": 405} {
		if answer := site.Get(path); answer.Status != want || !json.Valid([]byte(answer.Body)) {
			t.Errorf("GET %s: %d %s, want %d in JSON", path, answer.Status, answer.Body, want)
		}
	}
}

func TestAdminListenerWantsItsToken(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	up.WantBody("/hello", "one")
	token := up.Token()
	for path, open := range map[string]bool{"/healthz": true, "/readyz": true, "/metrics": true, "/api/status": false, "/api/invoke/default/hello": false, "/debug/pprof/": false} {
		without, with := up.Get(up.AdminURL+path, "Authorization", "Bearer wrong").Status, up.Get(up.AdminURL+path, "Authorization", "Bearer "+token).Status
		if with != http.StatusOK || open && without != http.StatusOK || !open && without != http.StatusUnauthorized {
			t.Errorf("%s: %d with the token, and %d without", path, with, without)
		}
	}
	for token, code := range map[string]int{token: 0, "wrong": 1, "": 2} {
		cmd := up.Command("status", "--server", up.AdminURL)
		cmd.Env = append(cmd.Env, "GITFN_TOKEN="+token)
		harness.Run(t, cmd).Want(t, code)
	}
	up.Run("status", "--kubeconfig", up.Kubeconfig()).Want(t, 0, "Live")

	for _, metric := range []string{"gitfn_requests_total", "gitfn_cold_starts_total", "gitfn_pool_instances", "gitfn_syncs_total", "gitfn_push_to_live_seconds_count"} {
		poll.Until(t, metric+" is above zero", func() bool { return up.Metric(metric) > 0 })
	}
}

func TestStreamsOutliveIdlenessAndAPush(t *testing.T) {
	repo, gate := newRepo(t, "node"), harness.NewGate(t)
	repo.Write("app.yaml", harness.Environment("node", "defaults: {idleTimeout: 1s, timeout: 5m, env: [{name: GATE, value: '"+gate.URL+"'}]}")+
		harness.Function("socket", "node", "socket.js")+harness.Function("events", "node", "events.mjs")+harness.Function("idle", "node", "idle.js"))
	repo.Write("socket.js", "module.exports = (ws) => ws.on('message', (text) => ws.send('old ' + text));")
	repo.Write("events.mjs", `async function* events() {
			yield Buffer.from('data: first\n\n');
			await fetch(process.env.GATE);
			yield Buffer.from('data: old\n\n');
		}
		export default {fetch: () => new Response(events(), {headers: {'Content-Type': 'text/event-stream'}})};`)
	repo.Write(harness.Handler("node", "idle", "idle"))
	site := harness.Deploy(t, repo)

	socket, _, err := websocket.Dial(t.Context(), site.URL+"/socket", &websocket.DialOptions{HTTPClient: harness.Client}) //nolint:bodyclose // The library closes it.
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close(websocket.StatusNormalClosure, "")
	resp, err := harness.Client.Get(site.URL + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	events := bufio.NewReader(resp.Body)
	if line, err := events.ReadString('\n'); line != "data: first\n" {
		t.Fatalf("first event: %q, %v", line, err)
	}

	// Once an instance that was used later has gone, these two would have too.
	site.WantBody("/idle", "idle")
	poll.Until(t, "the idle function has scaled to zero", func() bool { return site.Metric("gitfn_instances", `function="idle"`) == 0 })
	for _, file := range []string{"socket.js", "events.mjs"} {
		repo.Write(file, strings.ReplaceAll(repo.Read(file), "old", "new"))
	}
	site.Wait(repo.CommitAndPush("Second"))

	if err := socket.Write(t.Context(), websocket.MessageText, []byte("friend")); err != nil {
		t.Fatal(err)
	}
	if _, message, err := socket.Read(t.Context()); string(message) != "old friend" {
		t.Errorf("the socket said %q, %v", message, err)
	}
	gate.Open()
	if rest, err := io.ReadAll(events); string(rest) != "\ndata: old\n\n" || err != nil {
		t.Errorf("the stream went on with %q, %v", rest, err)
	}
	site.WantBody("/events", "data: first\n\ndata: new\n\n")
}
