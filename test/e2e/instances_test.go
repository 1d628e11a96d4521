package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestBurstStartsNoMoreInstancesThanItNeeds(t *testing.T) {
	repo, dir := newRepo(t, "node"), t.TempDir()
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("burst", "node", "burst.js", "requestsPerInstance: 50"))
	repo.Write("burst.js", strings.Replace(gated(dir, "PID"), `"PID"`, "String(process.pid)", 1))
	up := serve(t, repo)

	var mu sync.Mutex
	served := map[string]int{}
	var clients sync.WaitGroup
	for range 120 {
		clients.Go(func() {
			answer, err := harness.Send(http.MethodGet, up.URL+"/burst", "")
			if err != nil || answer.Status != http.StatusOK {
				t.Errorf("%+v, %v", answer, err)
			}
			mu.Lock()
			defer mu.Unlock()
			served[answer.Body]++
		})
	}
	poll.Until(t, "all calls have started", func() bool { return len(readFile(filepath.Join(dir, "started"))) == 120 })
	loaded := up.Metric("gitfn_instances", `function="burst"`)
	writeFile(t, filepath.Join(dir, "gate"), "")
	clients.Wait()
	for pid, requests := range served {
		if requests > 50 {
			t.Errorf("instance %s had %d requests at once", pid, requests)
		}
	}
	if len(served) != 3 || loaded > 3 {
		t.Errorf("%v instances were loaded and %d served, want 3", loaded, len(served))
	}
}

func TestFailuresGetTheirOwnStatusAndTheFunctionRecovers(t *testing.T) {
	repo, database := newRepo(t, "node"), harness.NewGate(t)
	database.Open()
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("moody", "node", "moody.mjs", "timeout: 2s", "maxInstances: 1"))
	repo.Write("moody.mjs", fmt.Sprintf(`if (!(await fetch(%q)).ok) throw new Error('private detail');
		export default async ({request}) => {
			if ('die' in request.query) { console.error('last words'); process.exit(7); }
			while ('hang' in request.query);
			return {status: 200, body: 'fine'};
		};`, database.URL))
	site := harness.Deploy(t, repo)

	for path, want := range map[string]int{"/moody?die": http.StatusBadGateway, "/moody?hang": http.StatusGatewayTimeout} {
		if answer := site.Get(path); answer.Status != want {
			t.Errorf("%s: %d %s, want %d", path, answer.Status, answer.Body, want)
		}
		site.WantBody("/moody", "fine")
	}
	site.AwaitOutput([]string{"logs", "moody"}, "last words", "exit status 7")

	database.Break(true)
	site.Get("/moody?die")
	if answer := site.Get("/moody"); answer.Status != http.StatusServiceUnavailable || strings.Contains(answer.Body, "private detail") {
		t.Errorf("a function that cannot start: %d %s", answer.Status, answer.Body)
	}
	database.Break(false)
	site.AwaitBody("/moody", "fine")
}

func TestMinInstancesMeansNoColdStart(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("warm", "node", "warm.js",
		"minInstances: 2", "secrets: [db]", "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]"))
	write := func(code string) {
		repo.Write("warm.js", `const file = require('fs').readFileSync(process.env.GITFN_SECRETS + '/default/db/password');
			if (file == 'wrong') throw new Error('the database refuses');
			module.exports = async () => ({status: 200, body: ['`+code+`', process.env.PASSWORD, file].join(), headers: {Pid: process.pid}});`)
	}
	write("one")
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, repo.Bare)
	poll.Until(t, "the status names the missing Secret", func() bool {
		status := up.Status()
		return status.State == v1.Pending && len(status.Problems) == 1 && strings.Contains(status.Problems[0].Message, "gitfn secret set")
	})
	up.SetSecret("db", "password", "first\n")
	up.Wait(commit)
	instances := func() float64 { return up.Metric("gitfn_instances", `function="warm"`) }
	if n := instances(); n != 2 {
		t.Errorf("%v instances at the flip, want 2", n)
	}
	up.WantBody("/warm", "one,first,first")

	stop := harness.SteadyLoad(t, up.URL+"/warm", up.URL+"/warm")
	write("two")
	up.Wait(repo.CommitAndPush("Second"))
	up.SetSecret("db", "password", "wrong")
	poll.Until(t, "the failed rotation is logged", func() bool { return strings.Contains(up.Run("logs", "warm").Output, "the database refuses") })
	up.Run("status").Want(t, 0, "Live", "warning: function warm gets no new instance", "the database refuses")
	up.WantBody("/warm", "two,first,first")
	up.SetSecret("db", "password", "second")
	up.AwaitBody("/warm", "two,second,second")
	stop()

	// The push has left instances of the old version, which its own end would also remove.
	victim := ""
	poll.Until(t, "only rotated instances answer", func() bool {
		answer := up.Get("/warm")
		victim = answer.Header.Get("Pid")
		return answer.Body == "two,second,second"
	})
	pid, before := up.ProcessKnownAs(victim), instances()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "the instance has gone", func() bool { return !harness.IsRunning(pid) })
	if answer := up.Get("/warm"); answer.Status != http.StatusOK {
		t.Errorf("after the kill: %d %s", answer.Status, answer.Body)
	}
	poll.Until(t, "the instance is replaced", func() bool {
		return strings.Contains(up.Run("logs", "warm").Output, "killed") && instances() >= min(before, 2)
	})
	if cold := up.Metric("gitfn_cold_starts_total"); cold != 0 {
		t.Errorf("%v cold starts", cold)
	}

	up.Run("secret", "list").Want(t, 0, "db", "password")
	stored := up.Kubectl("", "get", "gitfn", "-A", "-o", "yaml").Want(t, 0)
	if strings.Contains(stored+up.Log()+up.Run("secret", "list", "-o", "json").Output, "second\"") {
		t.Error("the secret's value shows")
	}
	up.Run("secret", "delete", "db").Want(t, 0)
	up.Run("secret", "delete", "db").Want(t, 1, "no Secret")
	up.WantBody("/warm", "two,second,second")
}

func TestLongCallOutlivesPushesAndARotation(t *testing.T) {
	repo, dir := newRepo(t, "node"), t.TempDir()
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("job", "node", "job.js", "timeout: 1h", "maxInstances: 1", "secrets: [db]"))
	farewell := filepath.Join(dir, "farewell")
	repo.Write("job.js", gated(dir, "the long way")+
		fmt.Sprintf("process.on('SIGTERM', () => setTimeout(() => { if (fs.existsSync(%q)) fs.writeFileSync(%q, 'bye'); process.exit(); }, 100));", filepath.Join(dir, "gate"), farewell))
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, repo.Bare).AwaitReady()
	up.SetSecret("db", "password", "first")
	up.Wait(commit)

	finish := begin(t, up.URL+"/job", dir)
	up.SetSecret("db", "password", "second")
	for n := range 5 {
		repo.Write(harness.Handler("node", "job", strconv.Itoa(n)))
		up.Wait(repo.CommitAndPush("Push"))
		up.WantBody("/job", strconv.Itoa(n))
	}
	if answer := finish(); answer.Body != "the long way" || answer.Revision() != commit {
		t.Errorf("the long call got %+v", answer)
	}
	poll.Until(t, "the replaced instance has handled SIGTERM", func() bool { return readFile(farewell) == "bye" })
}

func TestConfigMapInTheCommitFlipsWithIt(t *testing.T) {
	repo := newRepo(t)
	write := func(colour string) {
		repo.Write("app.yaml", harness.Environment("binary")+
			harness.Function("show", "binary", "show.sh", "configMaps: [look, outside]", "envFrom: [{configMapRef: {name: look}}]")+
			"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: look}\ndata: {COLOUR: "+colour+"}\n")
	}
	write("red")
	site := harness.Follow(t, repo)
	repo.Write("show.sh", `printf "$COLOUR "; cd "$GITFN_CONFIGS/`+site.Namespace+`"; cat look/COLOUR outside/mark`)
	commit := repo.CommitAndPush("First")
	site.Kubectl("", "create", "configmap", "outside", "--from-literal", "mark=!").Want(t, 0)
	site.Wait(commit)
	site.WantBody("/show", "red red!")

	write("blue")
	site.Wait(repo.CommitAndPush("Second"))
	site.WantBody("/show", "blue blue!")
	mirrored := func() string {
		return site.Kubectl("", "get", "configmap", "look", "-o", "jsonpath={.data.COLOUR}").Output
	}
	if got := mirrored(); got != "blue" {
		t.Errorf("the mirrored ConfigMap says %q", got)
	}
	site.Kubectl("", "patch", "configmap", "look", "-p", `{"data": {"COLOUR": "green"}, "immutable": true}`).Want(t, 0)
	site.Kubectl("", "patch", "configmap", "outside", "-p", `{"data": {"mark": "?"}}`).Want(t, 0)
	site.AwaitBody("/show", "blue blue?")
	poll.Until(t, "the hand edit is undone", func() bool { return mirrored() == "blue" })

	repo.Write("app.yaml", repo.Read("app.yaml")+"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: outside}\ndata: {mark: .}\n")
	site.Run("wait", repo.CommitAndPush("Claim a ConfigMap that exists")).Want(t, 0, "warning: ", "does not own")
	site.WantBody("/show", "blue blue.")
	site.Kubectl("", "get", "configmap", "outside", "-o", "jsonpath={.data.mark}").Want(t, 0, "?")
}

func TestHandlersKeepTheirStateThroughOddWaysOfAnswering(t *testing.T) {
	repo := newRepo(t, "node", "python")
	repo.Write("app.yaml", harness.Environment("python")+harness.Environment("node", "builder: {command: install}")+
		harness.Function("loop", "python", "loop.py")+harness.Function("late", "node", "late.js", "include: [package.json]"))
	repo.Write("package.json", `{"scripts": {"build": "exit 1"}}`)
	repo.Write("loop.py", "import asyncio\nloops = set()\nasync def main():\n    loops.add(asyncio.get_running_loop())\n    return str(len(loops))\n")
	repo.Write("late.js", `let sent = 0;
		module.exports = async ({request, response}) => {
			setTimeout(() => response.json(++sent));
			return 'wrong' in request.query ? undefined : {headers: {}};
		};`)
	up := serve(t, repo)
	up.WantBody("/loop", "1")
	up.WantBody("/loop", "1")
	if status := up.Get("/late?wrong").Status; status != http.StatusInternalServerError {
		t.Errorf("a handler with no answer gives %d", status)
	}
	up.WantBody("/late", "2")
}
