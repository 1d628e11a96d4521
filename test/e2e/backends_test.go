package e2e

import (
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/registry"
)

func TestSourceIsBuiltWithItsDependencies(t *testing.T) {
	repo := newRepo(t, "node", "python")
	need.Tool(t, "npm")
	npm := registry.NPM(t, "", registry.Files(map[string]string{"package.json": `{"name": "word", "version": "1.0.0"}`, "index.js": "module.exports = 'from npm';"}))
	pip := registry.Pip(t, "", registry.Wheel{Name: "word", Version: "1.0", Files: registry.Files(map[string]string{"word.py": "text = 'from pip'\n"})})
	repo.Write("app.yaml", harness.Environment("node", "poolSize: 0")+
		harness.Environment("python", "poolSize: 0", "builder: {env: [{name: PIP_INDEX_URL, value: '"+pip.URL+"'}, {name: PIP_TRUSTED_HOST, value: '"+pip.Host+"'}]}")+
		harness.Function("js", "node", "js")+harness.Function("py", "python", "py"))
	repo.Write("js/package.json", `{"dependencies": {"word": "1.0.0"}}`)
	repo.Write("js/.npmrc", "registry="+npm.URL+"\n")
	repo.Write("js/index.js", "module.exports = async () => ({status: 200, body: require('word')});")
	repo.Write("py/requirements.txt", "word==1.0\n")
	repo.Write("py/main.py", "import word\n\ndef main():\n    return word.text\n")
	site := harness.Deploy(t, repo)
	site.WantBody("/js", "from npm")
	site.WantBody("/py", "from pip")

	npm.FailWith(500) // A change of code alone installs nothing.
	repo.Write("js/index.js", "module.exports = async () => ({status: 200, body: 'still ' + require('word')});")
	site.Wait(repo.CommitAndPush("Second"))
	site.WantBody("/js", "still from npm")
}

func TestTimerFiresAndTheLogShowsIt(t *testing.T) {
	repo := newRepo(t)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Object("Function", "tick", "environment: binary", "path: tick.sh")+
		harness.Object("TimeTrigger", "often", "functionRef: {name: tick}", "cron: '@every 1s'")+
		harness.Object("TimeTrigger", "paused", "functionRef: {name: tick}", "cron: '@every 1s'", "suspend: true"))
	repo.Write("tick.sh", `echo "fired by $HTTP_X_FISSION_TIMER_NAME" >&2`)
	site := harness.Deploy(t, repo)
	fired := func(timer string) int { return strings.Count(site.Run("logs", "tick").Want(t, 0), "fired by "+timer) }
	poll.Until(t, "the timer has fired twice", func() bool { return fired("often") >= 2 })
	site.Kubectl("", "wait", "timetrigger/often", "--for", "jsonpath={.status.lastRun.result}=Succeeded", "--timeout", "2m").Want(t, 0)

	site.Run("timer", "run", "paused").Want(t, 0, "succeeded")
	poll.Until(t, "the suspended timer has fired once", func() bool { return fired("paused") == 1 })
}

func TestRotatedSecretFailsNoRequest(t *testing.T) {
	repo := newRepo(t, "node")
	site := harness.Follow(t, repo)
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("show", "node", "show.js",
		"secrets: [db]", "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]"))
	repo.Write("show.js", `const file = require('fs').readFileSync(process.env.GITFN_SECRETS + '/`+site.Namespace+`/db/password');
		module.exports = async () => ({status: 200, body: process.env.PASSWORD + ',' + file});`)
	site.SetSecret("db", "password", "first")
	site.Wait(repo.CommitAndPush("First"))
	site.WantBody("/show", "first,first")

	stop := harness.SteadyLoad(t, site.URL+"/show", site.URL+"/show")
	site.SetSecret("db", "password", "second")
	site.AwaitBody("/show", "second,second")
	stop()
}
