package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// Each application answers /warm with "hello", and /large with 20 KiB.
// A peer has a worker for each core.
var pythonApplications = []struct {
	name, server string
	// goal is the ratio to the peer.
	goal   float64
	source string
	// peerSource is for a handler that the peer cannot serve as it is.
	peerSource string
}{
	{name: "Flask", server: "gunicorn", goal: 1.5, source: `
from flask import Flask
app = Flask(__name__)
@app.get("/warm")
def warm(): return "hello"
@app.get("/large")
def large(): return "x" * 20480
`},
	{name: "FlaskRequest", server: "gunicorn", goal: 1.5, source: `
from flask import request
def main(): return request.args.get("word", "hello") * (4096 if request.path == "/large" else 1)
`, peerSource: `
from flask import Flask, request
app = Flask(__name__)
@app.get("/<path>")
def warm(path): return request.args.get("word", "hello") * (4096 if request.path == "/large" else 1)
`},
	{name: "Django", server: "gunicorn", goal: 0.75, source: `
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
settings.configure(ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__, MIDDLEWARE=["django.middleware.common.CommonMiddleware"])
urlpatterns = [path("warm", lambda request: HttpResponse("hello")), path("large", lambda request: HttpResponse("x" * 20480))]
app = get_wsgi_application()
`},
	{name: "FastAPI", server: "uvicorn", goal: 0.75, source: `
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
app = FastAPI()
@app.get("/warm", response_class=PlainTextResponse)
async def warm(): return "hello"
@app.get("/large", response_class=PlainTextResponse)
async def large(): return "x" * 20480
`},
}

func BenchmarkPythonFrameworks(b *testing.B) {
	harness.NotOnCluster(b)
	for _, application := range pythonApplications {
		b.Run(application.name, func(b *testing.B) {
			up, peerDir := servePython(b, application.source), b.TempDir()
			check(b, os.WriteFile(filepath.Join(peerDir, "main.py"), []byte(cmp.Or(application.peerSource, application.source)), 0o600))
			nginx := startNginx(b, startPythonServer(b, application.server, peerDir))
			loadFor(b, up.URL+"/warm", 64, 3, "--timeout", "60s")
			loadFor(b, nginx+"/warm", 64, 1, "--timeout", "60s")
			reportSizes(b, application.name, up.URL, nginx, "/warm", "/large", application.goal)
			instances, most := instancesOf(up), 4*runtime.NumCPU()
			report(instances <= most, fmt.Sprint(most, " at most"), "%s has %d instances, with %d MiB in them and the pool",
				application.name, instances, descendantsMemory(b, up))
		})
	}
}

// BenchmarkPythonScaling holds the rule for adding instances to its two sides. Its baseline is the
// most that 64 callers could get.
func BenchmarkPythonScaling(b *testing.B) {
	harness.NotOnCluster(b)
	const callers = 64
	b.Run("sleeps", func(b *testing.B) {
		const limit = callers / 0.05
		up := servePython(b, "import flask, time\napp = flask.Flask(__name__)\n@app.get('/warm')\ndef warm(): time.sleep(0.05); return 'hello'\n")
		var rates []float64
		for len(rates) < 30 && (len(rates) < 3 || rates[len(rates)-3] < 0.8*limit) {
			rates = append(rates, loadFor(b, up.URL+"/warm", callers, 1, "--timeout", "60s").rate)
		}
		rate := rates[len(rates)-1]
		report(rate >= 0.8*limit, "0.8 or more", "a Flask view that sleeps 50 ms, at %d connections: %.0f a second, %.2f of the most possible, from second %d after a cold start; %d instances, %d MiB",
			callers, rate, rate/limit, len(rates)-2, instancesOf(up), descendantsMemory(b, up))
	})
	b.Run("computes", func(b *testing.B) {
		limit := float64(runtime.NumCPU()) / 0.005
		up := servePython(b, "import time\ndef main():\n end = time.thread_time() + 0.005\n while time.thread_time() < end: pass\n return 'hello'\n")
		rate, most := loadFor(b, up.URL+"/warm", callers, 5, "--timeout", "60s").rate, 4*runtime.NumCPU()
		instances := instancesOf(up)
		report(rate >= 0.8*limit && instances <= most, fmt.Sprintf("0.8 or more, with at most %d instances", most),
			"a handler that computes for 5 ms, at %d connections: %.0f a second, %.2f of the most possible; %d instances, %d MiB",
			callers, rate, rate/limit, instances, descendantsMemory(b, up))
	})
}

// servePython serves source at every path, with the Python that has the frameworks.
func servePython(b *testing.B, source string) *harness.Up {
	repo := gitserver.New(b)
	repo.Write("main.py", source)
	repo.Write("app.yaml", harness.Object("Function", "app", "environment: python", "path: main.py", "route: ANY /*"))
	up := harness.New(b, repo.Bare)
	up.Env = []string{"PATH=" + filepath.Dir(need.Tool(b, "gunicorn")) + ":" + os.Getenv("PATH")}
	up.Start().Wait(repo.CommitAndPush("First"))
	awaitQuiet(b, up)
	return up
}

func instancesOf(up *harness.Up) int { return int(up.Metric("gitfn_instances")) }

// descendantsMemory returns the MiB of all the processes that gitfn has started. It counts a page
// that several share only once.
func descendantsMemory(b *testing.B, up *harness.Up) int {
	total := 0
	for _, pid := range up.Descendants("") {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // The process may have ended.
		if _, rest, found := strings.Cut(string(rollup), "\nPss:"); found {
			var kib int
			_, err := fmt.Sscan(rest, &kib)
			check(b, err)
			total += kib
		}
	}
	return total >> 10
}

// startPythonServer runs main:app under gunicorn or uvicorn, with no access log.
func startPythonServer(b *testing.B, server, dir string) protocol.Instance {
	socket := filepath.Join(b.TempDir(), "socket")
	flags := map[string][]string{"gunicorn": {"--bind", "unix:" + socket}, "uvicorn": {"--uds", socket, "--no-access-log"}}[server]
	cmd := exec.CommandContext(b.Context(), need.Tool(b, server), append(flags, "--workers", fmt.Sprint(runtime.NumCPU()), "main:app")...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + b.TempDir()}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	check(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	poll.Until(b, server+" listens", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	return protocol.Instance{Network: "unix", Address: socket}
}
